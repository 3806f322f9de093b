"""All the partitions of a topic, with their offsets in the watcher's own snapshot."""

from __future__ import annotations

import contextlib
import math
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from time import monotonic
from typing import Any

from streamctx.events import Batch, LineParser, Problem
from streamctx.live.kafka.client import Client, Unreachable, library, read_properties
from streamctx.live.lines import ParsedSource, empty, numbered

BATCH = 8000  # messages, or fewer where they are large
BATCH_BYTES = 1 << 22
WAIT = 0.1  # seconds
SURVEY = 5.0  # seconds between looks for new partitions
RETRY = 0.5  # and between tries, after any trouble
REACH = 10.0  # seconds that a source which does not follow waits for the cluster

_SERVER = r"(?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d{1,5})?"
_ADDRESS = re.compile(rf"kafka://({_SERVER}(?:,{_SERVER})*)/([\w.-]+)", re.ASCII)
_FORM = (
    "A Kafka topic's address is kafka://HOST:PORT[,HOST:PORT...]/TOPIC. "
    "Credentials go in a properties file: see --kafka-config."
)


class KafkaSource(ParsedSource):
    """Follows every partition of a topic from its first message, and any that are added.

    A message's value is read as one line, and its position is "partition:offset". `config` is a
    file of librdkafka's properties, such as those for security. After each save the offsets are
    committed to `group`, for monitoring; they are never read from there. For the other arguments
    see `FileSource`.
    """

    lag_unit = "messages"

    def __init__(
        self,
        url: str,
        *,
        follow: bool = True,
        config: str | os.PathLike[str] | None = None,
        group: str | None = None,
        **options: Any,
    ) -> None:
        if not (address := _ADDRESS.fullmatch(url)):
            raise ValueError(_FORM)  # the address is not quoted, since it may hold a password
        self._servers, self._topic = address.groups()
        if options.get("symbol") and options.get("format") in (None, "table", "csv"):
            options["format"] = "jsonl"  # a message has no header
        super().__init__(["-"], follow, options)  # a topic's name says nothing of its format
        self.name = self.title = url
        self._properties = read_properties(config) if config else {}
        if group:
            self._properties["group.id"] = group
        self._reading: _Reading | None = None
        library()

    def find(self, positions: Mapping[str, Any]) -> dict[str, Any] | None:
        """The topic's latest offsets in each cluster, by whichever address that was reached."""
        clusters: dict[str, Any] = {}
        for name, resume in positions.items():
            if resume and name.startswith("kafka://") and name.endswith(f"/{self._topic}"):
                clusters |= resume
        return clusters or None

    def __call__(self, resume: Any) -> Iterator[Batch | Problem | None]:
        with self._connection() as client:
            self._reading = reading = _Reading(self, client, resume or {})
            try:
                yield from reading.items()
            except PermissionError as error:
                raise OSError(f"Cannot read {self.title}: {error}.") from None
            finally:
                reading.is_open = False

    def saved(self, resume: Any) -> None:
        """Commit the offsets that a snapshot now holds."""
        reading = self._reading
        if not reading or reading.down_since or reading.cluster not in (resume or ()):
            return
        offsets = {partition: offset for partition, offset, _ in resume[reading.cluster]}
        if reading.is_open:
            reading.client.commit(offsets)
            return
        with self._connection() as client:
            client.commit(offsets)

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Client]:
        with contextlib.closing(Client(self._servers, self._topic, self._properties)) as client:
            yield client
        if client.commit_error:
            warnings.warn(_not_committed(self.title, client.commit_error), stacklevel=1)


class _Reading:
    """One run over a topic. A resume holds each cluster's partitions, offsets and parsers."""

    def __init__(self, source: KafkaSource, client: Client, resume: Mapping[str, Any]) -> None:
        self.client = client
        self.is_open = True
        self.cluster: str | None = None
        self.down_since: float | None = None
        self._source = source
        self._clusters = dict(resume)
        self._places: dict[int, list[Any]] = {}  # a partition, its next offset, its parser's state
        self._parsers: dict[int, LineParser] = {}  # of the partitions that are assigned
        self._behind: set[int] = set()  # those whose end has not been reached since a message
        self._unreached: set[int] = set()  # and those whose end never has been
        self._strayed: set[int] = set()  # those whose offset the cluster does not have
        self._surveyed = -math.inf
        self._size = 64  # of the next batch
        self._said: dict[str, str | None] = {}

    def items(self) -> Iterator[Batch | Problem | None]:
        while True:
            messages = self.client.consume(
                self._size, WAIT if self._parsers or self.down_since else 0
            )
            yield from self._taken(messages)
            is_troubled = self.client.last_error or self.down_since
            if self._strayed or monotonic() > self._surveyed + (RETRY if is_troubled else SURVEY):
                yield from self._survey()
            if error := self.client.commit_error:
                yield from self._once("commit", _not_committed(self._source.title, error))
            self._source.lag = sum(
                max(self.client.end(each) - self._places[each][1], 0) for each in self._behind
            )
            if self.down_since or self._behind:
                yield self._resumable(empty(self._source.title))  # we cannot say that all is quiet
            elif not messages:
                yield None
            if not (self._source.follow or self.down_since or self._unreached):
                return

    def _survey(self) -> Iterator[Batch | Problem]:
        """Look for new partitions, and notice when the cluster goes and comes back."""
        title = self._source.title
        cause, self.client.last_error = self.client.last_error, None
        self._surveyed = monotonic()
        try:
            yield from self._assign()
        except Unreachable as error:
            self.client.last_error = None
            yield from self._taken(self.client.consume(1, 0))  # it brings the reason
            cause = self.client.last_error or cause
            reason = self.client.failure(cause) if cause else error
            if isinstance(reason, PermissionError):
                raise reason from None
            self.down_since = self.down_since or monotonic()
            if not self._source.follow and monotonic() > self.down_since + REACH:
                raise OSError(f"Cannot read {title}: {reason}.") from None
            if not self._said.get("down"):
                yield from self._once("down", f"Cannot read {title}: {reason}. Trying again.")
            return
        if self.down_since:
            self.down_since = self._said["down"] = None
            yield Problem(None, f"Connected to {title}.")

    def _assign(self) -> Iterator[Problem]:
        cluster, partitions = self.client.survey()
        if cluster != self.cluster:
            yield from self._join(cluster, partitions)
        new = [each for each in partitions if each not in self._parsers]
        for partition in new:
            place = self._places.setdefault(partition, [partition, 0, None])
            title = f"{self._source.title} partition {partition}"
            self._parsers[partition] = self._source.parser(title, place[2])
        if new:
            self.client.read_from({each: self._places[each][1] for each in new})
        self._behind.update(new)
        self._unreached.update(new)
        for partition in sorted(self._strayed):
            yield from self._reset(partition)

    def _join(self, cluster: str, partitions: list[int]) -> Iterator[Problem]:
        """Offsets mean nothing in another cluster, so each has its own."""
        saved = self._clusters.get(cluster)
        places = saved or [[each, self.client.bounds(each)[0], None] for each in partitions]
        for partition in self._parsers:
            self.client.drop(partition)
        for table in self._parsers, self._behind, self._unreached, self._strayed:
            table.clear()
        self.cluster = cluster
        self._places = {place[0]: list(place) for place in places}
        if self._clusters and not saved:
            message = "is in a cluster that this state has not read, so it is read from its start."
            yield Problem(None, f"{self._source.title} {message}")

    def _reset(self, partition: int) -> Iterator[Problem]:
        first, end = self.client.bounds(partition)
        _, offset, state = self._places[partition]
        start = offset if first <= offset <= end else first
        self._places[partition] = [partition, start, state]
        self._strayed.remove(partition)
        self.client.drop(partition)
        self.client.read_from({partition: start})
        name = self._parsers[partition].name
        if offset < first:
            lost = f"{first - offset:,} unread messages are lost, offsets {offset} to {first - 1}"
            yield Problem(None, f"Retention has overtaken the watcher in {name}: up to {lost}.")
        elif offset > end:
            message = "It was made again or cut short, so it is read from its start."
            yield Problem(None, f"{name} ends before offset {offset}, the next due. {message}")

    def _taken(self, messages: list[Any]) -> Iterator[Batch | Problem]:
        by_partition = defaultdict(list)
        events = []
        for message in messages:
            if message.error() is None:
                by_partition[message.partition()].append(message)
            else:
                events.append(message)
        n_bytes = sum(map(len, messages))
        if messages:
            self._size = max(min(BATCH_BYTES * len(messages) // (n_bytes + 1), BATCH), 1)
        for partition, own in by_partition.items():
            self._behind.add(partition)
            yield self._batch(partition, own)
        for event in events:
            yield from self._heed(event)

    def _batch(self, partition: int, messages: list[Any]) -> Batch:
        parser = self._parsers[partition]
        offsets = [message.offset() for message in messages]
        values = [message.value() or b"" for message in messages]
        data = b"\n".join(values)
        if data.count(b"\n") >= len(values):
            data = b"\n".join(map(self._one_line, values))
        batch = parser.parse_bytes(data + b"\n", 0)
        self._places[partition] = [partition, offsets[-1] + 1, parser.state()]
        return self._resumable(numbered(parser.placed(batch, offsets), label=str(partition)))

    def _one_line(self, value: bytes) -> bytes:
        """A log message's further lines are its stack trace."""
        if self._source.recipe.format == "log":
            return value.strip().partition(b"\n")[0]
        return b" ".join(value.splitlines())

    def _heed(self, event: Any) -> Iterator[Batch | Problem]:
        partition, error = event.partition(), event.error()
        if error.name() == "_PARTITION_EOF":
            _, offset, state = self._places[partition]
            self._unreached.discard(partition)
            if event.offset() >= offset:
                self._behind.discard(partition)
            if event.offset() > offset:  # a transaction's markers take offsets too
                self._places[partition] = [partition, event.offset(), state]
                yield self._resumable(empty(self._source.title))
        elif error.name() in ("_AUTO_OFFSET_RESET", "_LOG_TRUNCATION"):
            self._strayed.add(partition)
        elif isinstance(failure := self.client.failure(error), PermissionError):
            raise failure
        else:
            yield from self._once("error", f"Trouble with {self._source.title}: {failure}.")

    def _resumable(self, batch: Batch) -> Batch:
        if self.cluster is not None:
            self._clusters[self.cluster] = list(self._places.values())
        batch.resume = self._clusters.copy() or None
        return batch

    def _once(self, subject: str, message: str) -> Iterator[Problem]:
        if self._said.get(subject) != message:
            self._said[subject] = message
            yield Problem(None, message)


def _not_committed(title: str, reason: str) -> str:
    return f"The offsets in {title} were not committed: {reason}. The state file has them."
