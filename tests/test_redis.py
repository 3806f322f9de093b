"""Following a Redis stream, on servers that the tests start."""

import threading

import pytest
from following import PASSWORD, Follower, Server, wait_for

from streamctx.live import RedisSource, redis_stream


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def server(running, monkeypatch):
    monkeypatch.setattr(redis_stream, "BATCH", 20)
    monkeypatch.setattr(redis_stream, "WAIT", 0.01)
    running.client.flushall()
    return running


@pytest.fixture(params=[False, True], ids=["running", "restarting"])
def follower(request, server):
    follower = follow(server.url, request.param)
    yield follower
    follower.close()


def follow(url, restarts=True, positions=None):
    return Follower(lambda: RedisSource(url, symbol="n"), restarts, positions)


def numbers(start, stop):
    return [str(number) for number in range(start, stop)]


def add(server, start, stop, first_id=None):
    ids = [f"{first_id + at}-0" if first_id else "*" for at in range(stop - start)]
    return [
        server.client.xadd("events", {"n": n}, each) for n, each in zip(range(start, stop), ids)
    ]


@pytest.mark.parametrize("kept", [0, 3, 50])
def test_trimming_what_was_read_is_no_loss(server, follower, kept):
    add(server, 0, 50)
    follower.read()
    add(server, 50, 50 + kept)
    server.client.xtrim("events", kept, approximate=False)
    follower.read()
    add(server, 50 + kept, 110)
    follower.read()
    assert follower.symbols == numbers(0, 110) and not follower.problems


def test_deleting_what_was_read_is_no_loss(server, follower):
    ids = add(server, 0, 50)
    follower.read()
    server.client.xdel("events", ids[0], *ids[2:])
    add(server, 50, 55)
    assert follower.read() == numbers(50, 55) and not follower.problems


def test_unread_entries_that_are_trimmed_or_deleted_are_counted(server, follower):
    add(server, 0, 5)
    follower.read()
    add(server, 5, 100)
    server.client.xtrim("events", 60, approximate=False)
    assert follower.read() == numbers(40, 100)
    ids = add(server, 100, 150)
    server.client.xdel("events", ids[3], ids[-1])
    assert follower.read() == numbers(100, 103) + numbers(104, 149)
    add(server, 150, 151)
    assert follower.read() == ["150"]
    trimmed, deleted = follower.problems
    assert "35 entries lost" in trimmed and "2 entries lost" in deleted


@pytest.mark.parametrize("first_id, n", [(1, 5), (1, 2000), (1010, 5), (1000, 90), (5000, 5)])
def test_a_stream_that_is_made_again_is_read_from_its_start(server, follower, first_id, n):
    add(server, 0, 50, first_id=1000)
    follower.read()
    server.client.delete("events")
    add(server, 50, 50 + n, first_id)
    assert follower.read() == numbers(50, 50 + n) and follower.read() == []
    assert len(follower.problems) == 1 and "was made again" in follower.problems[0]


def test_a_replica_that_is_behind_repeats_nothing(server, follower):
    add(server, 0, 40, first_id=1)
    behind = server.client.dump("events")
    add(server, 40, 70, first_id=41)
    follower.read()
    server.client.restore("events", 0, behind, replace=True)
    assert follower.read() == []
    add(server, 70, 75, first_id=41)
    assert follower.read() == numbers(70, 75)
    assert len(follower.problems) == 1 and "failover" in follower.problems[0]


def test_one_name_in_two_databases(server):
    saved = {}
    add(server, 0, 350, first_id=1)
    server.client.move("events", 1)
    add(server, 1000, 1300, first_id=1)
    first = follow(server.url, positions=saved)
    second = follow(server.url.replace("/events", "/1/events"), positions=saved)
    assert first.read() == numbers(1000, 1300) and second.read() == numbers(0, 350)
    assert first.read() == second.read() == first.problems == second.problems == []


def test_another_server_goes_on_only_if_it_holds_the_same_stream(server, tmp_path):
    saved = {}
    add(server, 0, 30, first_id=1)
    follow(server.url, positions=saved).read()
    with Server(tmp_path) as other:
        add(other, 100, 140, first_id=1)
        assert follow(other.url, positions=saved.copy()).read() == numbers(100, 140)
        add(server, 30, 35, first_id=31)
        other.client.restore("events", 0, server.client.dump("events"), replace=True)
        assert follow(other.url, positions=saved).read() == numbers(30, 35)
    assert follow(server.url, positions=saved).read() == []


def test_a_position_of_format_1_goes_on(server):
    add(server, 0, 30, first_id=1)
    table = {"header": [], "delimiter": ",", "held": [], "next_line": 1, "last_label": ""}
    parser = {"decimal": None, "format": "jsonl", "csv": table, "times": [None, None]}
    follower = follow(server.url, positions={"redis events": {"id": "20-0", "parser": parser}})
    assert follower.read() == numbers(20, 30) and follower.read() == follower.problems == []


def test_a_failover_unblocks_the_read(server, tmp_path, monkeypatch):
    monkeypatch.setattr(redis_stream, "WAIT", 2)

    def demote():
        wait_for(lambda: old.client.info("clients")["blocked_clients"])
        old.client.replicaof("127.0.0.1", server.port)

    server.client.config_set("repl-diskless-sync-delay", 0)
    with Server(tmp_path) as old:
        old.client.config_set("masterauth", PASSWORD)
        add(old, 0, 5, first_id=1)
        add(server, 0, 9, first_id=1)
        follower = follow(old.url, restarts=False)
        follower.read()
        demoting = threading.Thread(target=demote)
        demoting.start()
        follower.until(lambda: len(follower.symbols) >= 9)
        demoting.join()
        follower.close()
    assert follower.symbols == numbers(0, 9) and "UNBLOCKED" in follower.problems[0]


def test_the_address_may_ask_for_protocol_3(server):
    add(server, 0, 3)
    assert follow(server.url + "?protocol=3").read() == numbers(0, 3)


def test_lag_is_the_entries_not_yet_read(server):
    add(server, 0, 50)
    follower = follow(server.url, restarts=False)
    follower.step()
    assert follower.source.lag == 30
    follower.read()
    assert follower.source.lag == 0
