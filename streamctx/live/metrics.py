"""A watcher's figures, served to Prometheus."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamctx.live.webhook import Webhook


class Metrics(Collector):
    """It only reads, when it is asked, so it costs the watcher nothing in between."""

    def __init__(self, watcher: Any, source: Any, webhook: Webhook | None = None) -> None:
        self._watcher = watcher
        self._source = source
        self._webhook = webhook

    def collect(self) -> Iterator[Metric]:
        watcher = self._watcher
        for name, count in watcher.counts.copy().items():
            yield CounterMetricFamily(f"streamctx_{name}", f"All {name} so far.", count)
        n_open = sum(incident.state == "open" for incident in watcher.detector.incidents)
        yield _gauge("open_incidents", "Incidents that are open.", n_open)
        if unit := getattr(self._source, "lag_unit", None):
            yield _gauge(f"lag_{unit}", "What the source has yet to give.", self._source.lag)
        yield _gauge("model_memory_bytes", "The model's memory in use.", watcher.model.n_bytes)
        yield _gauge(
            "last_save_timestamp_seconds", "When this run last saved, or 0.", watcher.saved_at or 0
        )
        if webhook := self._webhook:
            yield _gauge(
                "unsent_notices", "Notices that wait for the webhook.", len(webhook.unsent)
            )
            yield CounterMetricFamily(
                "streamctx_dropped_notices", "Notices refused or crowded out.", webhook.n_dropped
            )

    @contextlib.contextmanager
    def served(self, port: int, host: str = "127.0.0.1") -> Iterator[None]:
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        try:
            server, _ = start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
            raise OSError(f"Cannot serve metrics on {host}:{port}: {reason}.") from None
        with server:
            try:
                yield
            finally:
                server.shutdown()


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"streamctx_{name}", meaning, value)
