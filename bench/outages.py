"""Outages, deploys, daily jobs and slowdowns of a made-up service. Run: python -m bench.outages"""

from __future__ import annotations

import collections
import copy
import itertools
import random
from collections.abc import Callable, Iterable
from typing import Any

import streamctx as sc
from bench import common

Steps = list[str]
Change = Callable[[Steps], Steps]

DELAYS: dict[str, Callable[[random.Random], float]] = {
    "exponential": lambda rng: rng.expovariate(10),
    "lognormal": lambda rng: rng.lognormvariate(-2, 0.5),
    "constant": lambda rng: 0.25,
}


def shop(rng: random.Random) -> Steps:
    """Mostly one path, with a retry in 3% of requests."""
    retries = ["retry"] * (rng.random() < 0.03)
    return ["open", "auth", *retries, rng.choice(["read", "read", "write"]), "done"]


def search(rng: random.Random) -> Steps:
    """A loop of random length, and several ways out."""
    steps = ["open", "auth", *["retry"] * (rng.random() < 0.03)]
    while rng.random() < 0.5:
        steps += [rng.choice(["query", "query", "page", "sort"])]
    return [*steps, rng.choice(["read", "write", "share"]), "done"]


def failed(steps: Steps) -> Steps:
    return [*steps[:2], "error", "abort", "done"]


def cut_short(steps: Steps) -> Steps:
    return [*steps[:2], "done"]


def retried(steps: Steps) -> Steps:
    return steps if "retry" in steps else [*steps[:2], "retry", *steps[2:]]


def deployed(steps: Steps) -> Steps:
    return [steps[0], "cache", *steps[1:]]


def reordered(steps: Steps) -> Steps:
    return [*steps[:-2], steps[-1], steps[-2]]


class Service:
    """Feeds requests to a detector, one after another. Without keys they form one stream."""

    def __init__(
        self,
        source: Callable[[random.Random], Steps] = shop,
        keyed: bool = True,
        seed: int = 0,
        delay: Callable[[random.Random], float] | None = None,
        **settings: Any,
    ) -> None:
        self.detector = sc.SurpriseDetector(**settings)
        self.alarms: list[sc.Alarm] = []  # those of the last call
        self.n_events = 0  # in the last call
        self.now = 1.7e9
        self._source = source
        self._keyed = keyed
        self._rng = random.Random(seed)
        self._delay = delay
        self._n_requests = 0

    def run(self, n: int, change: Change = list, slowness: float = 1) -> list[bool]:
        """Whether each of `n` requests raised an alarm."""
        return self.play([change] * n, slowness)

    def play(self, changes: Iterable[Change], slowness: float = 1) -> list[bool]:
        ends = [sc.END] * self._keyed
        requests = [[*change(self._source(self._rng)), *ends] for change in changes]
        symbols = [symbol for steps in requests for symbol in steps]
        owners = [index for index, steps in enumerate(requests) for _ in steps]
        keys = [self._n_requests + owner for owner in owners] if self._keyed else None
        times = self._delay and [self._tick(slowness) for _ in symbols]
        self.alarms = self.detector.update_many(symbols, keys, times)
        self.n_events = len(symbols)
        self._n_requests += len(requests)
        alarmed = {owners[alarm.position] for alarm in self.alarms}
        return [index in alarmed for index in range(len(requests))]

    def _tick(self, slowness: float) -> float:
        self.now += slowness * self._delay(self._rng)  # type: ignore[misc]
        return self.now

    def caught(self, fault: Change, usual: Change = list, n: int = 40, every: int = 50) -> int:
        """How many of `n` single faults among usual requests raise an alarm."""
        changes = [*[usual] * (every - 1), lambda steps: fault(usual(steps))] * n
        return sum(self.play(changes)[every - 1 :: every])


def backup(steps: Steps) -> Steps:
    return ["backup", "copy", "copy", "done"]


def trials(source: Any, keyed: bool, seed: int) -> Iterable[tuple[str, float]]:
    """Each trouble begins after 20,000 good requests."""
    good = Service(source, keyed, seed)
    good.run(20_000)
    for outage in failed, cut_short, retried:
        service = copy.deepcopy(good)
        yield "Requests that alarm in an outage of 2,000", sum(service.run(2000, outage))
        yield "Its incidents", len({alarm.incident for alarm in service.alarms} - {None})
        yield "Of the first 300 good requests after it", sum(service.run(300))
        yield "Of 40 later single faults", service.caught(cut_short)
    service = copy.deepcopy(good)
    yield "Of 40 faults during a deploy", service.caught(reordered, deployed)
    service.run(12_000, deployed)
    service.run(10_000, deployed)
    yield "Alarms in 1,000 events after it", 1000 * len(service.alarms) / service.n_events
    service = Service(source, keyed, seed)
    for day in range(1, 6):
        service.run(3000)
        n_alarmed = sum(service.run(200, backup))
        if day >= 3:
            yield "Of a daily job's 200 requests, from its third day", n_alarmed
    for delay in DELAYS.values():
        service = Service(source, keyed, seed, delay)
        service.run(20_000)
        yield (
            "Alarms in 1,000 good events with times",
            1000 * len(service.alarms) / service.n_events,
        )
        yield "Of 1,000 requests that are 20 times slower", sum(service.run(1000, slowness=20))


def main() -> None:
    results = collections.defaultdict(list)
    for setting in itertools.product([shop, search], [True, False], range(2)):
        for name, figure in trials(*setting):
            results[name].append(round(figure, 2))
    rows = [[name, f"{min(each):,}", f"{max(each):,}"] for name, each in results.items()]
    common.print_table("Incidents", ["Measure", "Least", "Most"], rows)


if __name__ == "__main__":
    main()
