"""A Redis stream."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from time import monotonic, sleep
from typing import Any
from urllib.parse import unquote, urlsplit

from streamctx.events import Batch, Problem
from streamctx.live.lines import ParsedSource

BATCH = 2000  # entries
WAIT = 0.2  # seconds
LONGEST_RETRY = 5.0  # seconds

_FORM = (
    "A Redis stream's address is redis://[[USER]:PASSWORD@]HOST[:PORT][/DB]/STREAM, or rediss:// "
    "for TLS. Characters such as / ? # @ in a password must be percent-encoded."
)


class RedisSource(ParsedSource):
    """Follows a stream from its first entry, and reconnects for as long as it takes.

    An entry's fields are the columns, and its ID is its position. The password is in `url` or in
    the variable REDISCLI_AUTH. For the other arguments see `FileSource`.
    """

    def __init__(
        self, url: str, *, follow: bool = True, time: str | None = None, **options: Any
    ) -> None:
        self._server, self._stream, title = _split(url)
        if not options.get("symbol"):
            raise ValueError(f"Name the field of {title} to learn, with --symbol.")
        super().__init__(title, time, options | {"format": "jsonl"})
        self.follow, self.name = follow, f"redis {self._stream}"  # its server may move

    def __call__(self, resume: Any) -> Iterator[Batch | Problem | None]:
        redis, parser = _library(), self.parser()
        last = resume["id"] if resume else "0-0"
        if resume:
            parser.restore(resume["parser"])
        delay, is_checked = 0.0, False
        with self._client() as client:
            while True:
                try:
                    entries, doubt = self._read(client, last, is_checked)
                except redis.RedisError as error:
                    yield from self._wait_out(error, delay)
                    delay, is_checked = min(2 * delay or WAIT / 2, LONGEST_RETRY), False
                    continue
                if delay:
                    yield Problem(None, f"Connected to {self.title}.")
                if doubt:
                    yield Problem(None, doubt)
                delay, is_checked = 0.0, True
                if entries:
                    last = entries[-1][0]
                    yield _events(parser, entries)
                elif self.follow:
                    yield None
                else:
                    return

    def _client(self) -> Any:
        return _library().Redis.from_url(
            self._server,
            password=os.environ.get("REDISCLI_AUTH"),  # one in the address comes first
            protocol=2,
            decode_responses=True,
            encoding=self.recipe.encoding,
            encoding_errors="backslashreplace",
            socket_timeout=LONGEST_RETRY,
            socket_connect_timeout=LONGEST_RETRY,
        )

    def _read(self, client: Any, last: str, is_checked: bool) -> tuple[list[Any], str | None]:
        """The entries after `last`, and a message if some may have been missed."""
        block = int(WAIT * 1000) if self.follow else None
        reply = client.xread({self._stream: last}, BATCH, block)
        entries, doubt = reply[0][1] if reply else [], None
        if entries and last != "0-0" and not client.xrange(self._stream, "-", last, 1):
            doubt = (
                f"{self.title} was trimmed past {last}, the last entry taken. "
                f"Any between that and {entries[0][0]} are lost."
            )
        elif not entries and not is_checked:
            if not client.exists(self._stream):
                doubt = f"There is no {self.title} yet."
            elif last != "0-0" and not client.xrange(self._stream, last, "+", 1):
                doubt = (
                    f"{self.title} no longer holds {last}, the last entry taken, or any later. "
                    "Only later ones will be read, unless you use --rewind."
                )
        return entries, doubt

    def _wait_out(self, error: Exception, delay: float) -> Iterator[Problem | None]:
        kinds = _library().exceptions
        is_passing = isinstance(error, kinds.ConnectionError | kinds.TimeoutError)
        is_refusal = isinstance(error, kinds.AuthenticationError | kinds.AuthorizationError)
        message = f"Cannot read {self.title}: {str(error).rstrip('.')}."
        if is_refusal or not is_passing or not self.follow:
            raise OSError(message) from None
        if not delay:
            yield Problem(None, f"{message} Trying again.")
        until = monotonic() + delay
        while (left := until - monotonic()) > 0:
            yield None
            sleep(min(left, WAIT))


def _events(parser: Any, entries: list[Any]) -> Batch:
    ids, records = zip(*entries)
    batch = parser.parse_records(records, ids)
    batch.resume = {"id": ids[-1], "parser": parser.state()}
    return batch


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
