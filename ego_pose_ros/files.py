"""Atomic outputs, and array files that never unpickle."""

import os
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ego_pose_ros.errors import InputError


def check_new(path: Path, *suffixes: str) -> None:
    """Refuse a path that is taken, or that has none of the suffixes."""
    if path.exists():
        raise InputError(f"{path} exists, and is never overwritten. Choose another name.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}. Give NAME{suffixes[0]}.")


def check_empty(path: Path) -> None:
    """Refuse a path that is a folder with content."""
    if path.is_dir() and any(path.iterdir()):
        raise InputError(f"{path} exists and is not empty. Remove it or choose another name.")


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield a place for a file or folder that takes the name `path` only if the block succeeds.

    A file replaces an older one. A folder with content is never replaced.
    """
    check_empty(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        draft = Path(folder) / path.name
        yield draft
        if draft.is_file():
            # Or a power cut could leave the new name on no content, and the older file gone.
            with draft.open("rb+") as file:
                os.fsync(file)
        draft.replace(path)


@contextmanager
def write_lines(path: Path) -> Iterator[Callable[[str], object]]:
    """Yield a function that appends ASCII text to a file, which is written atomically."""
    with staged(path) as draft, draft.open("w", encoding="ascii", newline="") as file:
        yield file.write


def write_new(path: Path, content: bytes) -> None:
    """Write a file atomically, and never in place of another."""
    check_new(path)
    with staged(path) as draft:
        draft.write_bytes(content)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an .npz file atomically."""
    with staged(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, **arrays)


def read_arrays(
    path: Path, keys: Iterable[str], optional: Iterable[str] = ()
) -> dict[str, np.ndarray]:
    """Read the named arrays of an .npz file, and those of `optional` that it has."""
    keys = list(keys)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            if missing := [key for key in keys if key not in archive]:
                raise InputError(f"{path} lacks {', '.join(missing)}. Is it the right file?")
            return {key: archive[key] for key in [*keys, *optional] if key in archive}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path} as an .npz file of plain arrays ({error}). Check the path."
        ) from error


def check_version(path: Path, found: int, supported: int) -> None:
    """Refuse a file whose format is newer than this release."""
    if found > supported:
        raise InputError(
            f"{path} has format version {found}, and this release reads up to {supported}. "
            "Upgrade ego_pose_ros."
        )
