"""A Redis stream."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from time import monotonic, sleep
from typing import Any
from urllib.parse import unquote, urlsplit

from streamctx.events import Batch, Problem
from streamctx.live.lines import ParsedSource, empty
from streamctx.live.redis_place import START, Entry, Place, count_removed

BATCH = 2000  # entries
WAIT = 0.2  # seconds
LONGEST_RETRY = 5.0  # seconds

_FORM = (
    "A Redis stream's address is redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]/STREAM, or rediss:// "
    "for TLS. Characters such as / ? # @ in a password must be percent-encoded."
)
# What a server says while it changes its role or is busy. redis-py drops some of the codes.
_PASSING = re.compile("UNBLOCKED|BUSY |MASTERDOWN|Link with MASTER|read only replica|no such key")


class RedisSource(ParsedSource):
    """Follows a stream from its first entry, and reconnects for as long as it takes.

    An entry's fields are the columns, and its ID is its position. The password is in `url` or in
    the variable REDISCLI_AUTH. For the other arguments see `FileSource`.
    """

    lag_unit = "messages"

    def __init__(self, url: str, *, follow: bool = True, **options: Any) -> None:
        server, self._stream, title = _split(url)
        if not options.get("symbol"):
            raise ValueError(f"Name the field of {title} to learn, with --symbol.")
        super().__init__([title], follow, options | {"format": "jsonl"})
        self._settings = _library().connection.parse_url(server)
        host, port = self._settings["host"], self._settings.get("port", 6379)
        self.name = f"redis://{host}:{port}/{self._settings.get('db', 0)}/{self._stream}"

    def find(self, positions: Mapping[str, Any]) -> dict[str, Any] | None:
        """Its own position; and any saved since at another server, which may hold its stream."""
        own = None
        others: list[dict[str, Any]] = []
        for name, resume in positions.items():
            if resume and name == f"redis {self._stream}":  # format 1 kept no server or digest
                own = resume | {"trail": [[1, resume["id"], None]]}
            elif resume and name == self.name:
                own = resume
                others.clear()
            elif resume and name.startswith("redis://") and _path(name) == _path(self.name):
                others.insert(0, _own(resume))
        return (own or {}) | {"others": others} if others else own

    def __call__(self, resume: Any) -> Iterator[Batch | Problem | None]:
        resume = dict(resume or {})
        others = [Place(**each) for each in resume.get("others", ())]
        place = Place(**_own(resume))
        delay = 0.0
        with self._client() as client:
            while True:
                try:
                    known = (each for each in others if each.is_in(client, self._stream))
                    place = next(known, place)
                    others = []
                    for item in self._items(client, place):
                        if delay:
                            yield Problem(None, f"Connected to {self.title}.")
                        delay = 0.0
                        yield item
                    return
                except _library().RedisError as error:
                    client.connection_pool.disconnect()  # the name may lead to a new master now
                    yield from self._wait_out(error, delay, resume if others else asdict(place))
                    delay = min(2 * delay or WAIT / 2, LONGEST_RETRY)

    def _client(self) -> Any:
        fixed = {
            "protocol": 2,
            "decode_responses": True,
            "encoding": self.recipe.encoding,
            "encoding_errors": "backslashreplace",
        }
        defaults = {
            "password": os.environ.get("REDISCLI_AUTH"),
            "socket_timeout": LONGEST_RETRY,
            "socket_connect_timeout": LONGEST_RETRY,
        }
        redis = _library()
        return redis.Redis.from_pool(redis.ConnectionPool(**defaults | self._settings | fixed))

    def _items(self, client: Any, place: Place) -> Iterator[Batch | Problem | None]:
        parser: Any = self.parser(self.title, place.parser)
        said = None
        while True:
            before = asdict(place)
            entries, troubles = self._read(client, place)
            if troubles and (troubles, before) != said:
                yield from (Problem(None, trouble) for trouble in troubles)
            said = troubles, before
            if entries:
                ids, records = zip(*entries)
                batch = parser.parse_records(records, ids)
                place.parser = parser.state()
                batch.resume = asdict(place)
                yield batch
            elif asdict(place) != before:
                yield empty(self.title, asdict(place))
            elif not self.follow:
                return
            else:
                yield None
                client.xread({self._stream: place.id}, 1, int(WAIT * 1000))

    def _read(self, client: Any, place: Place) -> tuple[list[Entry], list[str]]:
        """Move the place past the next entries. Return them, and what has gone wrong."""
        if not client.exists(self._stream):
            return [], [f"There is no {self.title} {'yet' if place.id == START else 'any more'}."]
        info = client.xinfo_stream(self._stream)
        # Later entries are left for next time, so that the counts in `info` hold for these.
        entries = client.xrange(self._stream, place.id, info["last-generated-id"], BATCH)
        is_last = len(entries) < BATCH
        troubles = []
        if place.id == START and place.n_passed is None:
            place.n_passed = count_removed(info)
        elif entries and place.trail and place.is_at(entries[0]):
            del entries[0]
        elif place.id != START:
            asked = place.id
            troubles.append(place.reconcile(client, self._stream, info))
            if place.id != asked:
                entries, is_last = [], False
            entries = [entry for entry in entries if entry[0] != asked]
        if entries:
            place.advance(entries)
        n_added = info.get("entries-added")
        if is_last and n_added is not None:
            troubles.append(place.pass_over(n_added - (place.n_passed or 0)))
            place.n_passed = n_added
        self.lag = 0 if n_added is None else n_added - (place.n_passed or n_added)
        return entries, [f"{self.title} {trouble}" for trouble in troubles if trouble]

    def _wait_out(self, error: Exception, delay: float, resume: Any) -> Iterator[Batch | Problem]:
        kinds = _library().exceptions
        is_cut_off = isinstance(error, kinds.ConnectionError | kinds.TimeoutError)
        is_refusal = isinstance(error, kinds.AuthenticationError | kinds.AuthorizationError)
        message = f"Cannot read {self.title}: {str(error).rstrip('.')}."
        if is_refusal or not (is_cut_off or _PASSING.search(str(error))) or not self.follow:
            raise OSError(message) from None
        if not delay:
            yield Problem(None, f"{message} Trying again.")
        until = monotonic() + delay
        while (left := until - monotonic()) > 0:
            yield empty(self.title, resume)  # not None, which would say that all is quiet
            sleep(min(left, WAIT))


def _own(resume: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in resume.items() if name != "others"}


def _path(name: str) -> str:
    """The database and the stream."""
    return name.split("/", 3)[3]


def _split(url: str) -> tuple[str, str, str]:
    """The server's address, the stream's name, and both without any secret.

    No error quotes the address: where it is malformed, any part of it may be the password.
    """
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("redis", "rediss") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    path = is_valid and re.fullmatch(r"(/\d+)?/([^@]+)", parts.path)
    if not path or path[0][1:].rstrip("/").isdecimal() or "#" in url or "@" in parts.query:
        raise ValueError(_FORM)
    title = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return parts._replace(path=path[1] or "").geturl(), unquote(path[2]), title


def _library() -> Any:
    try:
        import redis
    except ImportError:
        raise ImportError("Reading Redis needs redis-py: pip install 'streamctx[redis]'") from None
    return redis
