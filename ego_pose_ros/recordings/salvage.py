"""Reads a bag's storage file from its start, without its index, as far as it is whole."""

import io
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import BinaryIO, NamedTuple

from lz4.frame import LZ4FrameDecompressor
from rosbags.rosbag2.storage_mcap import zstd  # the standard library's, or its backport

_MAGIC = b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = 2, 3, 4, 5, 6
_DECOMPRESSORS = {"zstd": zstd.ZstdDecompressor, "lz4": LZ4FrameDecompressor}
_BLOCK = 2**16
# lz4 raises RuntimeError.
_DAMAGE = (
    struct.error,
    KeyError,
    UnicodeError,
    RuntimeError,
    zstd.ZstdError,
    sqlite3.DatabaseError,
)


class CutShortError(Exception):
    """A file has no more whole messages, though it should."""


class Stored(NamedTuple):
    """A message as it lies in a bag."""

    topic: str
    kind: str
    time_ns: int  # when it was recorded
    data: bytes


def scan(path: Path) -> Iterator[Stored]:
    """The messages of an .mcap or .db3 file in the order written.

    Raises `CutShortError` at the first damage, after all that came before it.
    """
    try:
        yield from _scan_mcap(path) if is_mcap(path) else _scan_sqlite(path)
    except _DAMAGE as error:
        raise CutShortError from error


def is_mcap(path: Path) -> bool:
    """Whether a storage file is MCAP, and not SQLite."""
    return path.suffix.lower() == ".mcap"


def _scan_mcap(path: Path) -> Iterator[Stored]:
    kinds: dict[int, str] = {}
    channels: dict[int, tuple[str, str]] = {}
    with path.open("rb") as file:
        end = _written_length(file)
        file.seek(0)
        if file.read(len(_MAGIC)) != _MAGIC:
            raise CutShortError
        for code, body in _records(file, end):
            if code == _FOOTER:
                return
            if code == _SCHEMA:
                kinds[struct.unpack_from("<H", body)[0]] = _text(body, 2)
            elif code == _CHANNEL:
                number, schema = struct.unpack_from("<HH", body)
                channels[number] = _text(body, 4), kinds.get(schema, "")
            elif code == _MESSAGE:
                number, _, time_ns, _ = struct.unpack_from("<HIQQ", body)
                yield Stored(*channels[number], time_ns, body[22:])
    raise CutShortError


def _records(file: BinaryIO, end: int, in_chunk: bool = False) -> Iterator[tuple[int, bytes]]:
    """Whole records, those of a chunk that is cut off among them."""
    while file.tell() < end:
        code, length = struct.unpack("<BQ", file.read(9))
        body = file.read(max(0, min(length, end - file.tell())))
        if code == _CHUNK and not in_chunk:
            size, compression = struct.unpack_from("<Q", body, 16)[0], _text(body, 28)
            content = body[40 + len(compression) :]
            if compression:
                content = _DECOMPRESSORS[compression]().decompress(content, min(size, 2**31 - 1))
            yield from _records(io.BytesIO(content), len(content), in_chunk=True)
        elif code == 0 or len(body) < length:
            raise CutShortError
        else:
            yield code, body


def _text(body: bytes, offset: int) -> str:
    (length,) = struct.unpack_from("<I", body, offset)
    return body[offset + 4 : offset + 4 + length].decode()


def _written_length(file: BinaryIO) -> int:
    """After a power loss, a file may end in zeros that stand for data that never arrived."""
    end = file.seek(0, io.SEEK_END)
    while end:
        start = file.seek(max(0, end - _BLOCK))
        end = start + len(file.read(end - start).rstrip(b"\0"))
        if end > start:
            break
    return end


def _scan_sqlite(path: Path) -> Iterator[Stored]:
    # The newest messages may be in a write-ahead log, which an immutable database ignores.
    mode = "mode=ro" if has_log(path) else "immutable=1"
    address = f"{path.absolute().as_uri()}?{mode}"
    held = None
    with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
        # This makes SQLite accept a file that is shorter than its header says.
        database.execute("PRAGMA writable_schema = ON")
        topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        rows = database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY id")
        # The row before the damage may end in zeros, so each waits for the next.
        for topic, time_ns, data in rows:
            if held:
                yield held
            name, kind = topics[topic]
            held = Stored(name, kind, time_ns, data)
        if path.stat().st_size % database.execute("PRAGMA page_size").fetchone()[0]:
            raise CutShortError
        if held:
            yield held


def has_log(path: Path) -> bool:
    """Whether a database's writer left a write-ahead log behind."""
    log = path.with_name(f"{path.name}-wal")
    return log.is_file() and log.stat().st_size > 0
