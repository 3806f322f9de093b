"""The frame around a snapshot's contents: name, version, length and checksum.

It is one msgpack map, written and read in pieces so that no array is ever copied whole.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import msgpack
import numpy as np
import xxhash

from streamctx.kernels import memory
from streamctx.snapshot import values

VERSION = 2
PIECE = 1 << 20

# Every number has a fixed width, so that the frame can be read without a parser.
_NAME = b"\x85" + b"".join(map(msgpack.packb, ("format", "streamctx", "version"))) + b"\xce"
_LENGTH = msgpack.packb("length") + b"\xcf"
_PARTS = msgpack.packb("parts")
_CHECKSUM = msgpack.packb("checksum") + b"\xcf"
_HEAD = struct.Struct(f">{len(_NAME)}sI{len(_LENGTH)}sQ{len(_PARTS)}s")
_TAIL = struct.Struct(f">{len(_CHECKSUM)}sQ")
_SIZED = struct.Struct(">BI")
_LIST, _BIN = 0xDD, 0xC6


class SnapshotError(ValueError):
    """The data is not a snapshot, is damaged, or comes from a newer version."""


def require(condition: Any, fault: str) -> None:
    """For checks of loaded state. `restore` reports the fault as damage."""
    if not condition:
        raise ValueError(fault)


def pieces(contents: Any) -> Iterator[Any]:
    """The bytes of a snapshot, as buffers."""
    packed, buffers = values.pack(contents)
    parts = [np.frombuffer(packed, np.uint8), *buffers]
    body: list[Any] = [_SIZED.pack(_LIST, len(parts))]
    for part in parts:
        starts = range(0, len(part), PIECE)
        body.append(_SIZED.pack(_LIST, len(starts)))
        for start in starts:
            piece = part[start : start + PIECE].data
            body += [_SIZED.pack(_BIN, len(piece)), piece]
    length = _HEAD.size + sum(map(len, body)) + _TAIL.size
    digest = xxhash.xxh3_64()
    for buffer in (_HEAD.pack(_NAME, VERSION, _LENGTH, length, _PARTS), *body):
        digest.update(buffer)
        yield buffer
    yield _TAIL.pack(_CHECKSUM, digest.intdigest())


def read(file: BinaryIO, name: str) -> tuple[int, Any]:
    """The version and the contents of a seekable file, once its frame has proved whole."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(_HEAD.size)
    if not head or not _NAME.startswith(head[: len(_NAME)]):
        raise SnapshotError(f"{name} is not a streamctx snapshot{'' if head else ': it is empty'}.")
    if len(head) < _HEAD.size:
        raise damaged(name, "it is cut short")
    _, version, _, length, _ = _HEAD.unpack(head)
    if version > VERSION:
        raise SnapshotError(
            f"{name} is from a newer version of streamctx (format {version}; this one reads "
            f"{VERSION}). Upgrade streamctx to open it."
        )
    try:
        require(version > 0, "its version is 0")
        require(length == size, f"it has {size:,} bytes where {length:,} were written")
        packed, *buffers = _read_parts(file, xxhash.xxh3_64(head), size)
        return version, values.unpack(packed.tobytes(), buffers)
    except (ValueError, TypeError, LookupError, RecursionError, struct.error) as error:
        raise damaged(name, error) from error


def damaged(name: str, cause: object) -> SnapshotError:
    return SnapshotError(f"{name} is damaged: {str(cause).rstrip('.')}. Use an earlier copy.")


def _read_parts(file: Any, digest: Any, size: int) -> list[np.ndarray]:
    def sized(kind: int, most: int) -> int:
        data = file.read(_SIZED.size)
        digest.update(data)
        found, count = _SIZED.unpack(data)
        require(found == kind and count <= most, "its parts do not match its length")
        return count

    parts = []
    for _ in range(sized(_LIST, min(size, 1 << 16))):
        n_pieces = sized(_LIST, (size - file.tell()) // PIECE + 1)
        part, filled = np.zeros(0, np.uint8), 0
        for index in range(n_pieces):
            count = sized(_BIN, min(PIECE, size))
            if not index:  # twice the size costs nothing, and lets a loaded model grow in place
                part = memory.allocate(count * n_pieces * (2 if n_pieces > 1 else 1), np.uint8)
            piece = part[filled : filled + count]
            require(file.readinto(piece) == count, "it is cut short")
            digest.update(piece)
            filled += count
        parts.append(part[:filled])
    require(file.read() == _TAIL.pack(_CHECKSUM, digest.intdigest()), "its checksum is wrong")
    return parts
