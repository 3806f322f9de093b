"""Following a Kafka topic, on librdkafka's mock cluster."""

import pytest
from following import PASSWORD, Cluster, Follower

from streamctx.live import KafkaSource
from streamctx.live.kafka import client, source


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(source, "SURVEY", 0.05)
    monkeypatch.setattr(source, "WAIT", 0.02)
    with Cluster() as cluster:
        yield cluster


def follow(url, restarts=True, positions=None, **options):
    options = options or {"format": "lines"}
    return Follower(lambda: KafkaSource(url, follow=not restarts, **options), restarts, positions)


def numbers(start, stop):
    return [str(number) for number in range(start, stop)]


def test_each_partition_goes_on_from_its_own_offset(cluster):
    follower = follow(cluster.url)
    cluster.add(numbers(0, 10))
    follower.read()
    cluster.add(numbers(10, 13), partition=2)
    assert follower.read() == numbers(10, 13) and follower.positions[-3:] == ["2:2", "2:3", "2:4"]
    assert sorted(follower.symbols, key=int) == numbers(0, 13) and not follower.problems
    by_name = follow(cluster.url.replace("127.0.0.1", "localhost"), positions=follower.saved)
    assert by_name.read() == []


def test_a_batch_is_of_one_partition_so_that_each_has_a_clock(cluster):
    cluster.add(numbers(0, 40))
    items = KafkaSource(cluster.url, follow=False, format="lines")(None)
    pairs = {(each.source, int(n) % 4) for each in items if each for n in each.symbols}
    assert pairs == {(f"{cluster.url} partition {n}", n) for n in range(4)}


def test_a_message_is_one_event_whatever_it_holds(cluster):
    cluster.add([b'{\n"e": "a"\n}\n', None, b"oops", b"\xff", b'{"e": "b"}'], partition=0)
    follower = follow(cluster.url, symbol="e")
    assert follower.read() == ["a", "b"] and follower.positions == ["0:0", "0:4"]
    assert "partition 0, entry 2 is not one whole JSON" in follower.problems[0]
    assert len(follower.problems) == 2


@pytest.mark.parametrize("restarts", [False, True])
def test_a_new_partition_is_read_from_its_start(cluster, restarts, monkeypatch):
    cluster.add(numbers(0, 8))
    follower, survey = follow(cluster.url, restarts), client.Client.survey
    with monkeypatch.context() as patch:  # the mock cannot add partitions, so two are hidden
        patch.setattr(client.Client, "survey", lambda self: (survey(self)[0], [0, 1]))
        assert sorted(follower.read()) == ["0", "1", "4", "5"]
    follower.read()
    follower.until(lambda: len(follower.symbols) >= 8)
    follower.close()
    assert sorted(follower.symbols) == numbers(0, 8) and not follower.problems


def test_retention_that_overtakes_the_watcher_is_reported(cluster):
    follower = follow(cluster.url)
    cluster.add(["first"], partition=1)
    follower.read()
    for number in range(70):  # the mock keeps 5 MB of a partition
        cluster.add([f"{number} {'x' * 100_000}"], partition=1)
    kept = [int(symbol.split()[0]) for symbol in follower.read()]
    assert kept[0] > 0 and kept == list(range(kept[0], 70)) and follower.read() == []
    (problem,) = follower.problems
    assert f"partition 1: up to {kept[0]} unread messages are lost" in problem


def test_offsets_past_the_end_and_another_cluster_are_reported(cluster):
    cluster.add(numbers(0, 4), partition=0)
    follower = follow(cluster.url)
    follower.read()
    next(iter(follower.saved[cluster.url].values()))[0][1] = 99
    assert follower.read() == numbers(0, 4) and "made again" in follower.problems[0]
    with Cluster() as other:
        other.add(numbers(10, 20), partition=0)
        second = follow(other.url, positions=follower.saved)
        assert second.read() == numbers(10, 20) and "has not read" in second.problems[0]
    assert follower.read() == []


def test_a_cluster_that_is_gone_is_not_taken_for_a_quiet_one(cluster, monkeypatch):
    cluster.add(numbers(0, 4))
    follower = follow(cluster.url, restarts=False)
    follower.read()
    monkeypatch.setattr(client, "ANSWER", 0.1)
    cluster.stop()
    follower.until(lambda: follower.problems)
    assert "Trying again" in follower.problems[0] and all(follower.step() for _ in range(5))
    follower.close()
    monkeypatch.setattr(source, "REACH", 0)
    with pytest.raises(OSError, match="Cannot read kafka://"):
        follow(cluster.url).read()


@pytest.mark.parametrize(
    "text, message",
    [
        (f"# a comment\nsasl.password {PASSWORD}", "line 2 is not of the form"),
        (f"sasl.password={PASSWORD}\nsecurity.protocol={PASSWORD}", "security.protocol"),
        (f"sasl.jaas.config=Module required password={PASSWORD};", "JAAS"),
    ],
)
def test_bad_properties_are_named_without_their_secrets(cluster, text, message, tmp_path, capfd):
    (tmp_path / "properties").write_text(text)
    with pytest.raises(ValueError, match=message) as caught:
        follow(cluster.url, config=tmp_path / "properties").read()
    assert PASSWORD not in str(caught.value) + "".join(capfd.readouterr())


@pytest.mark.parametrize(
    "rest", ["user:hidden@127.0.0.1:1/t", "127.0.0.1:1", "127.0.0.1:1/t?hidden"]
)
def test_a_bad_address_is_not_quoted(rest):
    with pytest.raises(ValueError, match="address is") as caught:
        KafkaSource(f"kafka://{rest}")
    assert "hidden" not in str(caught.value)
