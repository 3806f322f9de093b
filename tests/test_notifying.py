"""The webhook and the metrics, against receivers on loopback."""

import itertools
from collections import deque

import pytest
from following import PASSWORD, Receiver, free_port, wait_for

from streamctx.live import webhook
from streamctx.live.webhook import Webhook


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT", 0.3)
    monkeypatch.setattr(webhook, "LONGEST_RETRY", 0.02)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def ids(receiver):
    """A notice whose answer came too late is posted again."""
    return [each for each, _ in itertools.groupby(notice["id"] for notice in receiver.accepted)]


def test_every_notice_arrives_in_order_through_all_kinds_of_failure():
    port, notes = free_port(), []
    hook = Webhook(f"http://me:p%40ss@127.0.0.1:{port}/{PASSWORD}", deque(), notes.append)
    for number in range(5):
        hook.post({"id": number}, "text")
    wait_for(lambda: notes)
    with Receiver([500, "hang", 200, 302, "hang up", 429, 200, 404], port) as receiver:
        hook.close(300)
    assert ids(receiver) == list(range(5)) and not hook.unsent
    assert receiver.logins == {"Basic bWU6cEBzcw=="}
    assert "refused" in notes[0] and "again" in notes[-1] and PASSWORD not in "".join(notes)


def test_log_text_stays_text():
    text = "<!channel> <@U1> @here <https://x.example|a> [b](c) www.x.example & " + "x" * 10**6
    with Receiver() as receiver:
        hook = Webhook(receiver.url, deque(), print)
        hook.post({"id": 1, "symbol": text}, text)
        hook.close(300)
    notice = receiver.accepted[0]
    assert not any(each in notice["text"] for each in ["<", ">", "@h", "://", "](", "www."])
    assert notice["mrkdwn"] is False and notice["symbol"] == text[:1000] + "..."


def test_the_backlog_is_bounded_aloud(monkeypatch):
    monkeypatch.setattr(webhook, "MAX_UNSENT", 10)
    notes = []
    with Receiver(itertools.repeat(503)) as receiver:
        hook = Webhook(receiver.url, deque(), notes.append)
        for number in range(15):
            hook.post({"id": number}, "text")
        hook.close(0)
    assert (len(hook.unsent), hook.n_dropped) == (10, 5) and "oldest are lost" in "".join(notes)


@pytest.mark.parametrize(
    "url",
    ["", "hidden", "file:///hidden", "http:///hidden", "http://x:hidden/", "http://x/hidden a"],
)
def test_a_bad_url_is_refused_and_not_quoted(url):
    with pytest.raises(ValueError, match="webhook's URL is") as caught:
        Webhook(url, deque(), print)
    assert "hidden" not in str(caught.value)
