"""Notices posted to a URL, in order and at least once, by a thread of their own."""

from __future__ import annotations

import base64
import html
import http.client
import json
import re
import threading
import urllib.error
import urllib.request
from collections import deque
from collections.abc import Callable, Mapping
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

TIMEOUT = 5.0  # seconds for the receiver to answer
FIRST_RETRY = 0.1  # seconds
LONGEST_RETRY = 10.0
REFUSALS = 3  # of one notice, after which the fault is sought in it
MAX_UNSENT = 20_000  # notices
MAX_TEXT = 1000  # characters in any one string
MAX_ITEMS = 16  # in any one list

_FORM = "A webhook's URL is http[s]://[USER:PASSWORD@]HOST[:PORT]/PATH, in ASCII, with no spaces."


class _Trouble(NamedTuple):
    what: str
    is_refusal: bool = False  # the receiver works, and says that the request is at fault


class Webhook:
    """Posts each notice as JSON, and keeps it in `unsent` until the receiver has accepted it.

    `unsent` is the watcher's, so that its snapshot holds them. `note` is told of any trouble,
    from either thread. No message quotes the URL, which is often the only credential.

    A notice that is refused again and again, both before and after a later one is accepted, is
    itself at fault. It goes to `note` instead, so that it holds up no others.
    """

    def __init__(self, url: str, unsent: deque[Any], note: Callable[[str], Any]) -> None:
        self._url, self._headers = _split(url)
        self.unsent = unsent
        self.n_sent = 0
        self.n_dropped = 0
        self._n_crowded_out = 0
        self._note = note
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._changed = threading.Condition()
        self._is_closed = False
        self._early: Any = None  # a notice that was accepted before its turn
        threading.Thread(target=self._deliver, name="webhook", daemon=True).start()

    def post(self, record: Mapping[str, Any], text: str) -> None:
        """Queue a notice. `record` holds JSON's types only.

        Chat programs show `text`, so the record's own, which is raw, goes as `log_text`.
        """
        fields = {("log_text" if name == "text" else name): record[name] for name in record}
        slack = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}
        body = json.dumps(_clipped(fields) | slack | {"text": inert(_clipped(text))})
        with self._changed:
            if len(self.unsent) >= MAX_UNSENT:
                if self.unsent.popleft() is self._early:
                    self._early = None
                self.n_dropped += 1
                self._n_crowded_out += 1
                if self._n_crowded_out % MAX_UNSENT == 1:
                    self._note(f"{MAX_UNSENT:,} notices wait for the webhook. The oldest are lost.")
            self.unsent.append({"body": body})
            self._changed.notify_all()

    def close(self, patience: float) -> None:
        """Go on delivering for so many seconds at most. What is left stays in `unsent`."""
        with self._changed:
            try:
                self._changed.wait_for(lambda: not self.unsent, patience)
            finally:
                self._is_closed = True
                self._changed.notify_all()

    def _deliver(self) -> None:
        delay = 0.0
        n_refusals = 0
        while notice := self._next(monotonic() + delay):
            trouble = None if notice is self._early else self._send(notice["body"])
            n_refusals = n_refusals + 1 if trouble and trouble.is_refusal else 0
            if not trouble or (n_refusals >= REFUSALS and self._early):
                self._settle(notice, trouble, was_late=bool(delay))
                delay = 0.0
                n_refusals = 0
            elif n_refusals >= REFUSALS and self._try_later(n_refusals - REFUSALS):
                delay = FIRST_RETRY
                n_refusals = 0
            else:
                if not delay and not self._is_closed:
                    self._note(f"The webhook {trouble.what}. Its notices are kept and tried again.")
                delay = min(2 * delay or FIRST_RETRY, LONGEST_RETRY)

    def _try_later(self, attempt: int) -> bool:
        """Post the notices behind the first, one at each attempt. Returns whether it was taken."""
        with self._changed:
            if self._is_closed or len(self.unsent) < 2:
                return False
            notice = self.unsent[1 + attempt % (len(self.unsent) - 1)]
        self._early = None if self._send(notice["body"]) else notice
        return bool(self._early)

    def _settle(self, notice: Any, trouble: _Trouble | None, was_late: bool) -> None:
        """The first notice has been accepted, or else is given up."""
        with self._changed:
            if not self._is_closed and self.unsent and self.unsent[0] is notice:
                if trouble:
                    self.n_dropped += 1
                    self._note(
                        f"The webhook takes other notices, but always {trouble.what} to this one, "
                        f"which is dropped: {notice['body']}"
                    )
                else:
                    self.n_sent += 1
                    if was_late:
                        self._note("The webhook takes notices again.")
                self.unsent.popleft()
            if not trouble:  # so one that came early is posted again, to have the last word
                self._early = None
            self._changed.notify_all()

    def _next(self, due: float) -> Any:
        with self._changed:
            self._changed.wait_for(lambda: self._is_closed, due - monotonic())
            self._changed.wait_for(lambda: self._is_closed or self.unsent)
            return None if self._is_closed else self.unsent[0]

    def _send(self, body: str) -> _Trouble | None:
        request = urllib.request.Request(self._url, body.encode(), self._headers)
        try:
            self._opener.open(request, timeout=TIMEOUT).close()
        except urllib.error.HTTPError as error:
            error.close()
            is_refusal = error.code // 100 == 4 and error.code not in (408, 429)
            return _Trouble(f"answers with status {error.code}", is_refusal)
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            reason = getattr(cause, "strerror", None) or type(cause).__name__
            return _Trouble(f"does not answer ({reason})")
        return None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST loses its body, yet would seem to succeed."""

    def redirect_request(self, *_: Any) -> None:
        return None


def inert(text: str) -> str:
    """Text in which a chat program finds no mention, link or markup.

    Slack's three control characters are escaped. For programs that only imitate Slack, an
    invisible space breaks up mentions and addresses.

    >>> inert("<!channel> see http://x")
    '&lt;!channel&gt; see http:\\u200b//x'
    """
    text = re.sub(r"(?i)(@|:(?=//)|\](?=\()|\bwww(?=\.))", "\\1\u200b", text)
    return html.escape(text, quote=False)


def _clipped(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _clipped(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_clipped(each) for each in value[-MAX_ITEMS:]]
    if isinstance(value, str) and len(value) > MAX_TEXT:
        return value[:MAX_TEXT] + "..."
    return value


def _split(url: str) -> tuple[str, dict[str, str]]:
    """The URL without its user, and the headers."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch("[!-~]+", url):
        raise ValueError(_FORM)
    headers = {"Content-Type": "application/json", "User-Agent": "streamctx"}
    if parts.username is not None:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), headers
