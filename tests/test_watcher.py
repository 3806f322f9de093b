"""The watcher as a Python API, and its file source."""

import contextlib
import json
import math
import random

import naive_alarms
import pytest
from models import every_model

import streamctx as sc
from streamctx.live import Event, Events, FileSource, Problem, Timeout, Watcher, watch
from streamctx.locking import lock_state


def listed(pairs, size=50, stop=None):
    """A source of (symbol, key) pairs, whose positions and times are their indices."""

    def source(after):
        for start in range(after or 0, stop or len(pairs), size):
            end = min(start + size, stop or len(pairs))
            yield Events(end, range(start, end), *zip(*pairs[start:end]), range(start, end))

    return source


def reports(source, state=None, **options):
    found = []
    return found, watch(source, found.append, state, **options)


def requests(n):
    return [(symbol, number) for number in range(n) for symbol in ("open", "work", "close")]


def busy(n):
    rng = random.Random(0)
    names = rng.choices(["a", "b", "c", "close", "rare"], [40, 20, 20, 10, 1], k=n)
    return [(name, index // 40 + rng.randrange(8)) for index, name in enumerate(names)]


@every_model
@pytest.mark.parametrize(
    "options",
    [{}, {"end": "close", "idle": 30, "midway": 700, "per": "stream"}, {"idle_time": 25}],
    ids=["plain", "streams", "times"],
)
def test_restarts_and_batches_change_nothing(make, options, tmp_path):
    pairs, options = busy(3000), options | {"alarm_rate": 0.02, "warm_up": 50}
    expected, _ = reports(listed(pairs, 3000), tmp_path / "whole", model=make(), **options)
    found, _ = reports(listed(pairs, 1, 100), tmp_path / "cut", model=make(), **options)
    for size, stop in (7, 650), (300, 1999), (64, 3000), (64, 3000):
        found += reports(listed(pairs, size, stop), tmp_path / "cut")[0]
    assert found == expected and any(isinstance(each, sc.Alarm) for each in found)
    assert (tmp_path / "cut").read_bytes() == (tmp_path / "whole").read_bytes()


def test_an_end_symbol_is_learned_as_a_complete_stream_is():
    _, watcher = reports(listed(requests(50)), end=["close"])
    model = sc.Predictor()
    model.update_many(["open", "work", "close", sc.END] * 50)
    probe = ["open", "work", "close", sc.END, "work"]
    assert watcher.model.score(probe).tolist() == model.score(probe).tolist()
    assert watcher.model.open_keys == []


@pytest.mark.parametrize("options, position", [({"idle": 9}, 1510), ({"idle_time": 9.5}, 1510)])
def test_an_idle_stream_is_a_timeout_and_no_surprise(options, position):
    pairs = [*requests(500), ("open", "hung"), *requests(20)]
    found, watcher = reports(listed(pairs), end="close", **options)
    assert [each[:3] for each in found] == [(position, "hung", "open")]
    assert type(found[0]) is Timeout and found[0].expected[0][0] == "work"
    assert watcher.model.open_keys == [] and watcher.counts["timeouts"] == 1


def test_streams_that_the_model_had_open_time_out_too():
    model = sc.Predictor()
    model.update("open", "old")
    found, _ = reports(listed(requests(5)), model=model, end="close", idle_time=5)
    assert [each[:2] for each in found] == [(6, "old")]


def test_endless_keys_take_fixed_memory():
    pairs = [("open", f"key {number}") for number in range(20_000)]
    found, watcher = reports(listed(pairs, 999), model=sc.Predictor(max_size=1), idle=10**9)
    assert len(found) > 19_000 and watcher.detector.scanner.n_bytes < 2**19


@pytest.mark.parametrize("midway, keys", [(0, ["x", "y"]), (2, ["y"]), (math.inf, [])])
def test_joining_midway(midway, keys, tmp_path):
    reports(listed(requests(1000)), tmp_path / "state", end="close")
    source = listed([("work", "x"), ("close", "x"), ("work", "y"), ("close", "y")])
    source.name = "another"
    found, _ = reports(source, tmp_path / "state", midway=midway, per="event")
    assert list(dict.fromkeys(alarm.key for alarm in found)) == keys


def test_an_alarm_that_was_not_delivered_comes_again(tmp_path):
    source, state = listed([*requests(500), ("close", "odd"), *requests(30)]), tmp_path / "state"

    def fail(alarm):
        raise ConnectionError

    watcher = Watcher(state=state, save_every=0, end="close")
    with pytest.raises(ConnectionError):
        watcher.run(source, fail)
    with pytest.raises(ValueError, match="Load its state"):
        watcher.run(source, print)
    found, watcher = reports(source, state)
    assert [alarm.position for alarm in found] == [1500]
    assert watcher.counts["events"] == 1591


def test_a_source_that_fails_keeps_what_it_gave(tmp_path):
    def source(after):
        yield from (Event(index, "a") for index in range(5))
        raise ConnectionError

    with pytest.raises(ConnectionError):
        watch(source, print, tmp_path / "state")
    assert sc.load(tmp_path / "state").n_seen == 5


def test_a_refused_event_is_reported_and_skipped():
    pairs = [("a", 1), ("z", 1), ("b", [1]), ("b", 1)]
    found, watcher = reports(listed(pairs), model=sc.Predictor(alphabet="ab"))
    assert [(type(each), each.position) for each in found] == [(Problem, 1), (Problem, 2)]
    assert "'z' is not in" in found[0].message
    assert (watcher.model.n_seen, watcher.counts["skipped"]) == (2, 2)


def test_mistakes_are_named(tmp_path):
    with lock_state(tmp_path / "state"), pytest.raises(OSError, match="Another process"):
        watch(listed([]), print, tmp_path / "state")
    with pytest.raises(ValueError, match="learned nothing"):
        Watcher(learn="none")
    with pytest.raises(ValueError, match="does not list END"):
        Watcher(sc.Predictor(alphabet="ab"), end="b")
    with pytest.raises(ValueError, match="needs the events' times"):
        watch(lambda after: [Event(0, "a")], print, idle_time=5)
    with pytest.raises(TypeError, match="must yield Event"):
        watch(lambda after: ["a"], print)


def test_a_table_resumes_with_its_header_and_its_quantizer(tmp_path):
    rng = random.Random(0)
    rows = ["Prices\n", "note;price\n"]
    rows += [f'"two\nlines";{rng.random():.2f}\n'.replace(".", ",") for _ in range(300)]
    text, models = "".join(rows), []
    for name, cuts in ("whole", [len(text)]), ("cut", [3, 25, 40, 1234, 1240, len(text)]):
        path, start = tmp_path / f"{name}.csv", 0
        for stop in cuts:
            with open(path, "a") as file:
                file.write(text[start:stop])
            source, start = FileSource(path, follow=False, symbol="price", quantize=4), stop
            _, watcher = reports(source, tmp_path / name)
        assert watcher.counts["events"] == 300 and sorted(watcher.model.symbols) == [0, 1, 2, 3]
        del watcher.model.attachments["positions"]
        models.append(watcher.model.to_bytes())
    assert models[0] == models[1]


def test_each_source_keeps_its_own_position(tmp_path):
    state = tmp_path / "state"
    for name, n_events in ("a", 2), ("b", 4), ("a", 4):
        path = tmp_path / f"{name}.jsonl"
        path.write_text(f"{json.dumps({'e': name, 'k': 1})}\n" * 2)
        _, watcher = reports(FileSource(path, follow=False, symbol="e"), state)
        assert watcher.counts["events"] == n_events
    with pytest.raises(ValueError, match="has learned with symbol"):
        reports(FileSource(path, follow=False, symbol="k"), state)


def timed(events, part=""):
    """A source of (time, symbol, key), whose positions are their indices."""
    times, symbols, keys = zip(*events)
    return lambda after: [Events(1, range(len(keys)), symbols, keys, times, source=part)]


def traffic(n, hung=(), seed=0):
    """Overlapping requests, some of which stop after their first step."""
    rng, events = random.Random(seed), []
    for number in range(n):
        now = 1.7e9 + number / 10
        for step in ["open", "work", "close"][: 1 if number in hung else 3]:
            events.append((now, step, number))
            now += rng.expovariate(1)
    return sorted(events)


def timeouts_of(found):
    return [each for each in found if isinstance(each, Timeout)]


def test_timeouts_are_those_of_a_plain_loop():
    rng = random.Random(0)
    events = [(n // 3, rng.choice("aaab"), rng.randrange(60)) for n in range(3000)]
    found, _ = reports(timed(events), end="b", idle_time=20)
    expected = naive_alarms.timeouts([(k, t, s == "b") for t, s, k in events], 20)
    assert [each[:2] for each in timeouts_of(found)] == expected and len(expected) > 100


@pytest.mark.parametrize("end", [None, "close"])
def test_with_times_alone_every_hung_request_is_reported(end):
    hung, changes = {*range(3000, 3300), *range(5000, 19_000, 100)}, []
    found, _ = reports(timed(traffic(20_000, hung)), end=end, on_incident=changes.append)
    timeouts = timeouts_of(found)
    assert {each.key for each in timeouts} == hung
    assert {(each.symbol, each.expected[0][0], each.incident) for each in timeouts} == {
        ("open", "work", changes[0].id)
    }
    assert all(10 < each.age < 200 for each in timeouts)
    assert [each.state for each in changes[:3]] == ["open", "resolved", "open"]


def test_streams_that_often_stop_are_soon_normal():
    changes = []
    found, _ = reports(timed(traffic(20_000, range(0, 20_000, 3))), on_incident=changes.append)
    assert [each.state for each in changes if each.cause == "timeout"] == ["open", "accepted"]
    assert max(each.key for each in timeouts_of(found)) < 5000


@pytest.mark.parametrize("wild", [1.7e12, 0, 1.7e9 + 7200])
@pytest.mark.parametrize("options", [{}, {"idle_time": 30}])
def test_a_wild_time_is_reported_and_changes_no_later_report(wild, options):
    events = traffic(6000, range(4000, 5000, 50))
    expected, _ = reports(timed(events), end="close", **options)
    events[9000] = wild, *events[9000][1:]
    found, _ = reports(timed(events), end="close", **options)
    [problem] = [each for each in found if isinstance(each, Problem)]
    assert f"{wild:.15g}" in problem.message and len(timeouts_of(found)) == 20
    assert [each[:3] for each in found if each is not problem and each.position != 9000] == [
        each[:3] for each in expected
    ]


def test_time_that_really_jumps_is_believed():
    days = [
        (now + day * 86_400, s, (day, k)) for day in (0, 3, 1) for now, s, k in traffic(900, [5])
    ]
    found, _ = reports(timed(days), end="close", idle_time=30)
    assert [each.key for each in timeouts_of(found)] == [(0, 5), (3, 5), (1, 5)]


def test_a_frozen_source_reports_its_hangs(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])

    def source(after):
        yield from timed([*traffic(3000), (1.7e9 + 310, "open", "stuck")])(after)
        for _ in range(30):
            clock[0] += 10
            yield None

    found, _ = reports(source, end="close")
    assert [(each.position, each.key) for each in timeouts_of(found)] == [(None, "stuck")]


def test_a_part_that_is_ahead_times_out_no_other():
    def source(after):
        yield from timed([(0, "open", "behind")], "one")(after)
        yield from timed([(n, "open", "ahead") for n in range(50)], "two")(after)
        yield from timed([(1, "close", "behind")], "one")(after)

    assert reports(source, end="close", idle_time=5)[0] == []


def test_a_stream_that_goes_on_after_its_timeout_raises_no_alarm():
    pairs = [*requests(500), ("open", "late"), *requests(20), ("work", "late"), ("close", "late")]
    found, _ = reports(listed(pairs), end="close", idle=9)
    assert [type(each) for each in found] == [Timeout]


@pytest.mark.parametrize("is_replayable, n_saves", [(True, 5), (False, 30)])
def test_saving_takes_a_small_share_of_the_time(is_replayable, n_saves, monkeypatch, tmp_path):
    clock, saves = [0.0], []
    monkeypatch.setattr("time.monotonic", lambda: clock[0])

    def slow_save(model, path):
        saves.append(path)
        clock[0] += 5

    def source(after):
        for second in range(900):
            clock[0] += 1
            yield Event(second, "a")

    monkeypatch.setattr(sc.Predictor, "save", slow_save)
    source.is_replayable = is_replayable
    watch(source, print, tmp_path / "state")
    assert abs(len(saves) - n_saves) <= 1


def test_a_writer_that_buffers_is_soon_not_taken_for_hung(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])

    def source(after):
        for lump in range(40):
            yield from timed([(5 * lump + n / 20, "ab"[n % 2], None) for n in range(100)])(after)
            for _ in range(5):
                clock[0] += 1
                yield None

    assert reports(source)[0] == []


def noisy(start, stop):
    rng, span = random.Random(start), range(start, stop)
    symbols = [rng.choice("aabbcz" if n < 900 else "abcxyz") for n in span]
    keys = [n // 20 + rng.randrange(3) for n in span]
    return lambda after: [Events(stop, span, symbols, keys, [n + rng.random() for n in span])]


def damage(value, rng):
    """Change one leaf of a nest of dicts, lists and arrays."""
    place = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    is_nest = hasattr(value[place], "__len__") and not isinstance(value[place], str)
    if is_nest and len(value[place]) and rng.random() < 0.97:
        return damage(value[place], rng)
    numbers = [0, 1, 2, -1, 100, 10**6, 2**31 - 1, float("nan"), float("inf"), 1e300]
    value[place] = rng.choice([*numbers, None, "x", []])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("options", [{}, {"idle_time": 9, "per": "stream"}])
def test_a_damaged_detector_is_refused_or_runs(options):
    watcher, rng = (
        Watcher(sc.MarkovChain(max_size=1), end="z", warm_up=20, **options),
        random.Random(0),
    )
    watcher.run(noisy(0, 1000), id)
    data, n_refused = watcher.model.to_bytes(), 0
    for _ in range(200):
        model = sc.from_bytes(data)
        with contextlib.suppress(TypeError, ValueError, OverflowError):  # an array refuses it
            damage(model.attachments["watch"]["detector"]["scanner"], rng)
        try:
            watcher = Watcher(model)
        except sc.SnapshotError:
            n_refused += 1
        else:
            watcher.run(noisy(1000, 1200), id)
    assert 20 < n_refused < 180
