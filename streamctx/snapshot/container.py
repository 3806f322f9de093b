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


def write(contents: Any, file: BinaryIO) -> None:
    """To a new, seekable file. The length is filled in last, so the checksum takes it as 0."""
    packed, buffers = values.pack(contents)
    digest = xxhash.xxh3_64()
    for buffer in (
        _HEAD.pack(_NAME, VERSION, _LENGTH, 0, _PARTS),
        _SIZED.pack(_LIST, 1 + len(buffers)),
    ):
        digest.update(buffer)
        file.write(buffer)
    for part in np.frombuffer(packed, np.uint8), *buffers:
        for buffer in _pieces(np.asarray(part)):
            digest.update(buffer)
            file.write(buffer)
    file.write(_TAIL.pack(_CHECKSUM, digest.intdigest()))
    length = file.tell()
    file.seek(0)
    file.write(_HEAD.pack(_NAME, VERSION, _LENGTH, length, _PARTS))


def _pieces(part: np.ndarray) -> Iterator[Any]:
    starts = range(0, len(part), PIECE)
    yield _SIZED.pack(_LIST, len(starts))
    for start in starts:
        piece = part[start : start + PIECE].data
        yield _SIZED.pack(_BIN, len(piece))
        yield piece


def read(file: BinaryIO, name: str) -> tuple[int, Any]:
    """The version and the contents of a seekable file, once its frame has proved whole."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(_HEAD.size)
    if not head or not _NAME.startswith(head[: len(_NAME)]):
        raise SnapshotError(f"{name} is not a streamctx snapshot{'' if head else ': it is empty'}.")
    if len(head) < _HEAD.size:
        raise damaged(name, "it is cut short")
    _, version, length_key, length, parts_key = _HEAD.unpack(head)
    if version > VERSION:
        raise SnapshotError(
            f"{name} is from a newer version of streamctx (format {version}; this one reads "
            f"{VERSION}). Upgrade streamctx to open it."
        )
    try:
        require(version > 0, "its version is 0")
        require(length == size, f"it has {size:,} bytes where {length:,} were written")
        summed = head if version == 1 else _HEAD.pack(_NAME, version, length_key, 0, parts_key)
        packed, *buffers = _read_parts(file, xxhash.xxh3_64(summed), size)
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
    for _ in range(sized(_LIST, min(size, 1 << 20))):
        n_pieces = sized(_LIST, (size - file.tell()) // PIECE + 1)
        part, filled = np.zeros(0, np.uint8), 0
        for index in range(n_pieces):
            count = sized(_BIN, min(PIECE, size))
            if not index:
                part = np.empty(count * n_pieces, np.uint8)
            piece = part[filled : filled + count]
            require(file.readinto(piece) == count, "it is cut short")
            digest.update(piece)
            filled += count
        parts.append(part[:filled])
    require(file.read() == _TAIL.pack(_CHECKSUM, digest.intdigest()), "its checksum is wrong")
    return parts
