"""Finds and reads the files of a folder that a user downloaded."""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from ego_pose_ros.errors import InputError

_Content = TypeVar("_Content")
_log = logging.getLogger(__name__)


def find_files(folder: Path, *suffixes: str) -> list[Path]:
    """The files with these suffixes in any letter case, at any depth, except hidden ones."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give one with {suffixes[0]} files.")
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and path.is_file()
    )
    if not paths:
        raise InputError(f"{folder} has no {' or '.join(suffixes)} file. Unpack archives first.")
    return paths


def read_each(
    paths: Iterable[Path], read: Callable[[Path], _Content]
) -> Iterator[tuple[Path, _Content]]:
    """What `read` accepts. Large collections have a few bad files, so those only get a warning."""
    for path in paths:
        try:
            yield path, read(path)
        except InputError as error:
            _log.warning("Skipped %s: %s", path, error)


def nothing_usable(folder: Path, what: str) -> InputError:
    """The error for a folder whose files were all skipped."""
    return InputError(f"{folder} has no usable {what}. Mend the skipped files, or add others.")


def read_text(path: Path) -> str:
    """A text file whose keywords and numbers are ASCII, whatever its comments are."""
    return path.read_text(encoding="utf-8-sig", errors="replace")
