"""A connection to one topic, which keeps its credentials to itself."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

ANSWER = 3.0  # seconds for the cluster to answer

_SECRET = re.compile("password|passphrase|secret|key|username|principal|config|token|pem")
_DEFAULTS = {
    "client.id": "streamctx",
    "group.id": "streamctx",
    "queued.max.messages.kbytes": 16_384,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 100,
    "reconnect.backoff.max.ms": 3000,
    "session.timeout.ms": 6000,  # we join no group, but closing waits this long for a commit
}
_FIXED = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",  # so that a loss is never silent
    "allow.auto.create.topics": False,
}


class Unreachable(Exception):
    """The cluster does not answer, or has no such topic, for now."""


class Client:
    """Reads the partitions that it is given, from the offsets that it is given."""

    def __init__(self, servers: str, topic: str, properties: Mapping[str, str]) -> None:
        self._kafka = library()
        self._topic = topic
        self._secrets = [value for name, value in properties.items() if _SECRET.search(name)]
        self.last_error: Any = None  # of the connection; the caller may clear it
        self.commit_error: str | None = None
        own = {
            "bootstrap.servers": servers,
            "error_cb": self._note_error,
            "on_commit": self._note_commit,
            "logger": logging.Logger("librdkafka", logging.CRITICAL + 1),  # it may quote secrets
        }
        try:
            self._consumer = self._kafka.Consumer({**_DEFAULTS, **properties, **_FIXED, **own})
        except self._kafka.KafkaException as error:
            raise ValueError(
                f"Kafka's properties are refused: {self.text(error.args[0])}."
            ) from None

    def _note_error(self, error: Any) -> None:
        if error.code() != self._kafka.KafkaError._ALL_BROKERS_DOWN or not self.last_error:
            self.last_error = error

    def _note_commit(self, error: Any, partitions: list[Any]) -> None:
        error = error or next((each.error for each in partitions if each.error), None)
        self.commit_error = self.text(error) if error else None

    def text(self, error: Any) -> str:
        """librdkafka's words, without any secret that they quote."""
        message = error.str()
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
        return message.rstrip(". ")

    def failure(self, error: Any) -> Exception:
        """A refusal is a `PermissionError`, as waiting will not mend it."""
        is_refusal = "AUTH" in error.name() or error.fatal()
        return (PermissionError if is_refusal else Unreachable)(self.text(error))

    def survey(self) -> tuple[str, list[int]]:
        """The cluster's ID, and the topic's partitions."""
        try:
            cluster = self._consumer.list_topics(self._topic, timeout=ANSWER)
        except self._kafka.KafkaException as error:
            raise self.failure(error.args[0]) from None
        topic = cluster.topics[self._topic]
        if topic.error:
            raise self.failure(topic.error)
        return cluster.cluster_id or "", sorted(topic.partitions)

    def bounds(self, partition: int) -> tuple[int, int]:
        """The first offset that is still kept, and the next to be written."""
        try:
            bounds = self._consumer.get_watermark_offsets(self._at(partition), timeout=ANSWER)
        except self._kafka.KafkaException as error:
            raise self.failure(error.args[0]) from None
        if bounds is None:
            raise Unreachable(f"Partition {partition} does not answer")
        return bounds

    def end(self, partition: int) -> int:
        """As of the last fetch; negative before the first."""
        return self._consumer.get_watermark_offsets(self._at(partition), cached=True)[1]

    def read_from(self, offsets: Mapping[int, int]) -> None:
        self._consumer.incremental_assign([self._at(*each) for each in offsets.items()])

    def drop(self, partition: int) -> None:
        self._consumer.incremental_unassign([self._at(partition)])

    def consume(self, n: int, wait: float) -> list[Any]:
        return self._consumer.consume(n, wait)

    def commit(self, offsets: Mapping[int, int]) -> None:
        """It does not wait for the answer, but `close` does."""
        self._consumer.commit(offsets=[self._at(*each) for each in offsets.items()])

    def close(self) -> None:
        self._consumer.close()

    def _at(self, *place: int) -> Any:
        return self._kafka.TopicPartition(self._topic, *place)


def read_properties(path: str | os.PathLike[str]) -> dict[str, str]:
    properties = {}
    text = Path(path).read_text("utf-8-sig", "replace")
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and not line.startswith(("#", "!")):
            if not (setting := re.fullmatch(r"([a-z\d_]+(?:\.[a-z\d_]+)+|debug)\s*=\s*(.*)", line)):
                raise ValueError(f"{path}, line {number} is not of the form name=value.")
            properties[setting[1]] = setting[2]
    return properties


def library() -> Any:
    try:
        import confluent_kafka
    except ImportError:
        message = "Reading Kafka needs confluent-kafka: pip install 'streamctx[kafka]'"
        raise ImportError(message) from None
    return confluent_kafka
