"""Where the sets keep their files."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ego_pose_ros.errors import InputError

IMAGES, LABELS = "fisheye_final_image", "json"
_ROOT = re.compile(r"(UnrealEgoData\w*?)(?:_(rgb|pose|sfm))?", re.IGNORECASE)
_SPLITS = ("train.txt", "validation.txt", "test.txt")
_MAX_TEXT_MB = 16


def is_sequence(path: Path) -> bool:
    """Whether a folder holds one motion's images, its labels, or both."""
    return (path / IMAGES).is_dir() or any((path / LABELS).glob("frame_*.json"))


def root_of(folder: Path) -> Path | None:
    """The folder that an archive unpacked into, known by its name or else by its split files."""
    named = (above for above in folder.parents if _ROOT.fullmatch(above.name))
    split = (above for above in folder.parents if any((above / n).is_file() for n in _SPLITS))
    return next(named, None) or next(split, None)


def twins(folder: Path, kind: str) -> list[Path]:
    """Where a sequence may keep its `rgb`, `pose` or `sfm` data: with itself or in another root."""
    root = root_of(folder)
    if root is None or not (match := _ROOT.fullmatch(root.name)) or not match[2]:
        return [folder]
    other = _outermost(root).with_name(f"{match[1]}_{kind}")
    name = folder.relative_to(root)
    return [folder, other / name, other / other.name / name]


def listed(split: Path) -> Iterator[tuple[Path, PurePosixPath]]:
    """The folder of each sequence that a split file lists, and its name below the root."""
    home = absolute(split).parent
    nearby = _roots_near(home)
    seen = set()
    for number, line in enumerate(read_text(split).splitlines(), 1):
        parts = PurePosixPath(line.strip().strip('"').replace("\\", "/")).parts
        if not parts or parts[0].startswith("#"):
            continue
        first = max((i + 1 for i, part in enumerate(parts) if _ROOT.fullmatch(part)), default=0)
        name = PurePosixPath(*parts[first:])
        # Two sets may have a sequence of one name. The split's own root and the line's come first.
        stated = _set_name(parts[first - 1]) if first else None
        roots = [home, home / home.name, *sorted(nearby, key=lambda r: _set_name(r.name) != stated)]
        inside = not name.is_absolute() and ".." not in name.parts and line.strip().isprintable()
        folder = next((r / name for r in roots if inside and _holds_sequence(r / name)), None)
        if folder is None:
            raise InputError(
                f"Line {number} of {split} lists {str(name)[:200]!r}, which is not a sequence "
                "below the data's root. Unpack it, and keep the split file in or beside that root."
            )
        if name not in seen:
            seen.add(name)
            yield folder, name
    if not seen:
        raise InputError(f"{split} lists no sequence. Give a split file such as test.txt.")


def frame_numbers(folder: Path, stem: str, suffix: str) -> set[int]:
    """The numbers of a folder's files `<stem>_<number><suffix>`."""
    pattern = re.compile(rf"{stem}_(0|[1-9][0-9]{{0,8}}){re.escape(suffix)}")
    names = (path.name for path in folder.glob("*"))
    return {int(match[1]) for name in names if (match := pattern.fullmatch(name))}


def absolute(path: Path) -> Path:
    """Links stay as they are, since each root may be a link to another disk."""
    return Path(os.path.normpath(path.absolute()))


def read_text(path: Path) -> str:
    """A split, label or calibration file, in UTF-8 or UTF-16."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            data = file.read(min(size, _MAX_TEXT_MB << 20))
    except OSError as error:
        raise unreadable(path, error.strerror) from error
    if size > len(data):
        raise InputError(f"{path} is over {_MAX_TEXT_MB} MB. Give the data set's own file.")
    return data.decode(json.detect_encoding(data), "replace")


def unreadable(path: Path, reason: object) -> InputError:
    """The error for a file of a set that is missing or damaged."""
    return InputError(f"Cannot read {path} ({reason}). Unpack it again from its archive.")


def _holds_sequence(folder: Path) -> bool:
    try:
        return is_sequence(folder)
    except OSError:  # such as a line too long to be a path
        return False


def _set_name(root: str) -> str:
    return re.sub(r"_(train|val|test|rgb|pose|sfm).*", "", root.lower())


def _outermost(root: Path) -> Path:
    """Unpacking an archive into a folder of its own name nests the root twice."""
    return root.parent if root.parent.name == root.name else root


def _roots_near(folder: Path) -> list[Path]:
    """The roots in a folder or beside it, the images' before the labels'."""
    paths = [path for place in (folder, _outermost(folder).parent) for path in place.glob("*")]
    roots = sorted((path for path in paths if _ROOT.fullmatch(path.name)), reverse=True)
    return [path for root in roots for path in (root, root / root.name) if path.is_dir()]
