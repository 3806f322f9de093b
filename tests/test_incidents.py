"""What an operator sees in an outage, a deploy, a slowdown and a daily job."""

import copy
import datetime
import functools
import json
import random
from pathlib import Path

import naive_alarms
import numpy as np
import pytest

import streamctx as sc
from bench import live as bench
from bench import outages
from bench.outages import Service, cut_short, deployed, failed, reordered, retried

every_service = pytest.mark.parametrize(
    "source, keyed", [(s, k) for s in (outages.shop, outages.search) for k in (True, False)]
)


@functools.cache
def _settled(source, keyed):
    service = Service(source, keyed, seed=3)
    service.run(20_000)
    return service


def settled(source=outages.shop, keyed=True):
    return copy.deepcopy(_settled(source, keyed))


def incidents_of(service):
    ids = {alarm.incident for alarm in service.alarms}
    return [each for each in service.detector.incidents if each.id in ids]


def state_of(service, incident):
    return next(each.state for each in service.detector.incidents if each.id == incident.id)


@every_service
@pytest.mark.parametrize("outage", [failed, cut_short, retried])
def test_an_outage_alarms_to_its_end_and_blinds_nobody(source, keyed, outage):
    service = settled(source, keyed)
    alarmed = service.run(2000, outage)
    assert sum(alarmed) >= 1980 and alarmed.index(True) < 50
    found = incidents_of(service)
    assert 1 <= len(found) <= 2 and sum(each.count for each in found) >= 1980
    assert sum(service.run(300)) <= 10
    assert service.caught(failed) >= 39 and service.caught(cut_short) >= 39
    service.run(3000)
    assert {state_of(service, each) for each in found} == {"resolved"}


def test_one_failure_over_and_over_alarms_each_time():
    for symbol in "error", "retry":
        service = settled(keyed=False)
        assert len(service.detector.update_many([symbol] * 200)) >= 199


def test_garbage_is_one_incident():
    service = settled()
    assert all(service.run(500, lambda steps: [*steps[:2], str(random.random())]))
    assert len(incidents_of(service)) == 1


@every_service
def test_a_deploy_is_accepted_and_teaches_nothing_else(source, keyed):
    service = settled(source, keyed)
    assert all(service.run(20, deployed))
    [deploy] = incidents_of(service)
    assert (deploy.symbol, deploy.state) == ("cache", "open")

    def skipped(steps):  # straight after the new step
        return [*steps[:2], *steps[3:]]

    assert service.caught(reordered, deployed) == 40
    service.caught(skipped, deployed)
    assert sum(alarm.incident != deploy.id for alarm in service.alarms) >= 38
    service.run(12_000, deployed)
    assert state_of(service, deploy) == "accepted"
    service.run(10_000, deployed)
    assert len(service.alarms) <= 2 * 0.001 * service.n_events
    assert service.caught(reordered, deployed) >= 38 and service.caught(skipped, deployed) >= 38


def test_a_fault_that_recurs_is_not_learned():
    assert settled().caught(cut_short, n=200, every=40) == 200


@pytest.mark.parametrize("keyed", [True, False])
def test_a_daily_job_is_quiet_from_its_third_day(keyed):
    service, nights = Service(keyed=keyed), []
    for _ in range(5):
        service.run(3000)
        nights.append(sum(service.run(200, outages.backup)))
    assert nights[0] == 200 and max(nights[2:]) <= 2


def test_a_daily_job_is_known_by_its_hour_after_a_long_history():
    detector, start = sc.SurpriseDetector(), datetime.datetime(2030, 1, 1)
    nights = []
    for day in range(14):
        steps = ["open", "work", "done"] * 1000 + ["backup"] * (day >= 9) * 30
        times = [start + datetime.timedelta(days=day + n / len(steps)) for n in range(len(steps))]
        nights.append(len(detector.update_many(steps, times=times)))
    assert nights[9:] == [30, 30, 0, 0, 0]


def test_outages_at_even_intervals_are_no_pattern():
    service = settled()
    for _ in range(4):
        assert all(service.run(100, failed))
        service.run(2000)


def test_the_operator_can_accept_one_incident_and_keep_another():
    service = settled()
    service.run(50, deployed)
    [deploy] = incidents_of(service)
    service.detector.accept(deploy.id)
    assert sum(service.run(2000, deployed)) <= 20 and state_of(service, deploy) == "accepted"
    service.run(10, lambda steps: failed(deployed(steps)))
    [outage] = incidents_of(service)
    service.detector.keep(outage.id)
    service.detector = sc.from_bytes(service.detector.to_bytes())
    assert all(service.run(15_000, lambda steps: failed(deployed(steps))))
    assert state_of(service, outage) == "open" and "error" not in service.detector.model.symbols
    with pytest.raises(ValueError, match="no incident 99"):
        service.detector.accept(99)


def test_what_was_accepted_can_be_a_fault_again():
    service = Service()
    service.run(500)
    service.play(([retried] + [list] * 30) * 10)
    service.play(([failed] + [list] * 49) * 200)
    assert any(i.symbol == "error" and i.state == "accepted" for i in service.detector.incidents)
    service.play(([failed] + [list] * 49) * 200)
    assert sum(service.run(500, failed)) >= 480


def test_a_new_symbol_is_an_alarm_only_where_those_are_rare():
    rng = np.random.default_rng(0)
    rich, open_ended = sc.SurpriseDetector(), sc.SurpriseDetector()
    rich.update_many(rng.integers(0, 30, 50_000))
    open_ended.update_many(rng.zipf(1.3, 50_000))
    assert rich.update("stranger").cause == "new" and open_ended.update("stranger") is None


@pytest.mark.parametrize("delay", outages.DELAYS.values(), ids=outages.DELAYS)
@pytest.mark.parametrize("keyed", [True, False])
def test_slow_requests_alarm_and_ordinary_ones_keep_the_rate(delay, keyed):
    service = Service(keyed=keyed, delay=delay)
    service.run(20_000)
    assert len(service.alarms) <= 2 * 0.001 * service.n_events
    assert len(service.detector.incidents) <= 3
    singles = []
    for _ in range(100):
        singles += service.run(1, slowness=20)
        service.run(50)
    assert sum(singles) >= 92
    assert sum(service.run(2000, slowness=20)) >= 1900
    assert {each.cause for each in incidents_of(service)} == {"slow"}
    assert sum(service.run(300)) <= 10


def test_a_lasting_slowdown_is_accepted():
    service = Service(delay=outages.DELAYS["lognormal"])
    service.run(2000)
    assert all(service.run(500, slowness=20))
    service.run(2000, slowness=20)
    assert sum(service.run(2000, slowness=20)) <= 20
    assert sum(service.run(100, slowness=400)) >= 95


def test_steps_that_were_still_under_way_at_first_are_not_slow():
    rng = np.random.default_rng(0)
    starts = np.cumsum(rng.exponential(0.01, 60_000))
    times = np.concatenate([starts, starts + rng.exponential(10, len(starts))])
    order = np.argsort(times)
    symbols, keys = order // len(starts), order % len(starts)
    alarms = sc.SurpriseDetector().update_many(symbols, keys, times[order])
    assert len(alarms) <= 2 * 0.001 * len(order)


def test_times_to_the_second_make_no_step_slow():
    service = Service(delay=lambda rng: float(rng.random() < 0.0002))
    service.run(20_000)
    assert not any(alarm.cause == "slow" for alarm in service.alarms)


def test_a_stream_in_a_noisy_order_is_judged_by_its_counts():
    rng = random.Random(0)

    def whole(acks=3):
        steps = ["send"] * 3 + ["ack"] * acks + ["read"] * rng.randrange(6)
        return rng.sample(steps, len(steps))

    detector = sc.SurpriseDetector(per="stream")
    assert bench.alarmed(detector, [whole() for _ in range(5000)]).mean() <= 0.002
    detector.learn = "none"
    assert bench.alarmed(detector, [whole(acks=2) for _ in range(100)]).all()
    alarms = detector.update_many([step for _ in range(20) for step in (*whole(acks=4), sc.END)])
    assert len(alarms) == 20 and ("ack", 4) in [alarm.counted for alarm in alarms]


def test_the_surprise_of_counts_is_the_plain_formula():
    rng = random.Random(0)
    streams = [rng.choices("abcd", [8, 4, 2, 0.2], k=rng.randrange(1, 20)) for _ in range(150)]
    detector = sc.SurpriseDetector(warm_up=1000)
    for index, stream in enumerate(streams):
        detector.update_many([*stream, sc.END])
        expected = naive_alarms.counts_surprise(streams[:index], stream)
        assert detector.scanner._judge.tallies.totals.bits == pytest.approx(expected)


@pytest.mark.parametrize("per", ["event", "stream"])
def test_a_released_detector_goes_on(per):
    path = Path(__file__).parent / "snapshots" / "parts" / f"v1-detector-{per}"
    detector, then = sc.load(f"{path}.snapshot"), json.loads(Path(f"{path}.json").read_text())
    assert (detector.threshold, detector.per, detector.patience) == (then["threshold"], per, 40)
    symbols = [sc.END if each is None else each for each in then["symbols, with null for END"]]
    alarms = sc.from_bytes(detector.to_bytes()).update_many(symbols, then["keys"])
    assert [[alarm.position, alarm.event] for alarm in alarms] == then["alarms"]


def test_hdfs(shared):
    train, normal, abnormal = bench.hdfs()
    method = bench.frozen(train)
    assert bench.estimated_f1(method(normal), method(abnormal)) >= 0.968
    detector = bench.trained(train)
    for seed in range(20):
        recall, false_alarms = bench.on_a_mix(detector, normal, abnormal, seed)
        assert recall >= 0.99 and false_alarms <= 0.01
