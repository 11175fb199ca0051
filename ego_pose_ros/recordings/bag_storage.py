"""The files of a rosbag2: one or many, compressed or not, closed properly or cut short."""

import re
import shutil
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

import yaml
from rosbags.highlevel import AnyReader

from ego_pose_ros.messages.fields import Message
from ego_pose_ros.messages.typestore import typestore
from ego_pose_ros.recordings.salvage import CutShortError, Stored, has_log, is_mcap, scan, zstd

_STORAGE = re.compile(r"[^.].*\.(mcap|db3)(\.zstd)?", re.IGNORECASE)
_ZSTD_START = b"\x28\xb5\x2f\xfd"


def storage_files(path: Path) -> tuple[list[Path], bool]:
    """A bag's files in recorded order, and whether its recorder got to write the metadata."""
    if not path.is_dir():
        return [path] if _STORAGE.fullmatch(path.name) else [], True
    with suppress(OSError, yaml.YAMLError, ValueError, LookupError, TypeError):
        listing = yaml.safe_load((path / "metadata.yaml").read_bytes())
        names = listing["rosbag2_bagfile_information"]["relative_file_paths"]
        return [path / Path(name).name for name in names], True
    found = {file for file in path.iterdir() if _STORAGE.fullmatch(file.name)}
    # While a file is being compressed, both forms of it are there.
    files = [file for file in found if file.with_suffix("") not in found]
    return sorted(files, key=_natural_order), False


def _natural_order(file: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name)


class Storage:
    """One file of a bag. `suspect` says that its recorder may not have closed it.

    Attributes:
        counts: The number of messages of each topic and type.
        times_ns: When the first and the last message were recorded; empty without messages.
        damaged: Whether it was cut short.
    """

    def __init__(self, path: Path, suspect: bool) -> None:
        self._path = self._unpacked(path) if path.suffix.lower() == ".zstd" else path
        self.counts: Counter[tuple[str, str]] = Counter()
        self.times_ns: list[int] = []
        # A database has no end mark, so only its circumstances tell that it was not closed.
        self.damaged = not is_mcap(self._path) and (suspect or has_log(self._path))
        self._indexed = False
        if not self.damaged:
            with suppress(Exception):  # a damaged file fails in its storage library, in many ways
                self._read_index()
        if not self._indexed:
            self.counts, self.times_ns = Counter(), []
            for stored in self._scan():
                self.counts[stored.topic, stored.kind] += 1
                self.times_ns = [*(self.times_ns[:1] or [stored.time_ns]), stored.time_ns]

    def messages(self, topics: Collection[str | None]) -> Iterator[tuple[str, Message]]:
        """The messages of some topics, with their topic."""
        if not any(topic in topics for topic, _ in self.counts):
            return
        if not self._indexed:
            for topic, kind, _, data in self._scan():
                if topic in topics:
                    yield topic, typestore().deserialize_cdr(_plain(data), kind)
            return
        with self._reader() as reader:
            connections = [c for c in reader.connections if c.topic in topics]
            for connection, _, data in reader.messages(connections):
                yield connection.topic, reader.deserialize(_plain(data), connection.msgtype)

    def _scan(self) -> Iterator[Stored]:
        try:
            yield from scan(self._path)
        except CutShortError:
            self.damaged = True

    def _reader(self) -> AnyReader:
        return AnyReader([self._path], default_typestore=typestore())

    def _read_index(self) -> None:
        with self._reader() as reader:
            for connection in reader.connections:
                self.counts[connection.topic, connection.msgtype] += connection.msgcount
            if reader.message_count:
                self.times_ns = [reader.start_time, reader.end_time]
            # Without an index, the library refuses messages that were recorded out of order.
            storage = getattr(reader.readers[0], "storage", None)
            indexed = bool(getattr(storage, "chunks", True))
        self._indexed = indexed

    def _unpacked(self, path: Path) -> Path:
        folder = Path(mkdtemp(prefix="ego_pose_bag_"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        plain = folder / f"storage{Path(path.stem).suffix.lower()}"
        cut_short = suppress(EOFError, zstd.ZstdError)
        with zstd.open(path) as packed, plain.open("wb") as file, cut_short:
            shutil.copyfileobj(packed, file)
        return plain


def _plain(data: bytes) -> bytes:
    """A message as CDR, also when its recorder compressed each one."""
    return zstd.decompress(data) if data.startswith(_ZSTD_START) else data
