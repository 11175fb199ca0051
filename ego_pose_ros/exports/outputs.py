"""Which files to write for which input, what they may replace, and the writing of them."""

import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ego_pose_ros.errors import InputError
from ego_pose_ros.exports import bvh, table, trc
from ego_pose_ros.exports.movie import write_movie
from ego_pose_ros.files import check_empty, check_new
from ego_pose_ros.recordings.columns import Result
from ego_pose_ros.recordings.inputs import Recording
from ego_pose_ros.recordings.results import is_result, write_result
from ego_pose_ros.recordings.unrealego import read_split

BAG, MESH = "", ".ply"
_NAME = "{name}"
_HEADERS = {".csv": table.HEADER, ".trc": trc.HEADER, ".bvh": bvh.HEADER}


@dataclass(frozen=True)
class Job:
    """One input, and its outputs by suffix."""

    source: Path
    outputs: dict[str, Path]

    def check(self) -> None:
        """Refuse, before any work, an output that cannot be written or would replace a stranger."""
        for kind, path in self.outputs.items():
            if kind == BAG and path.is_dir():
                check_empty(path)
            elif kind not in (".npz", *_HEADERS):
                check_new(path, kind)
            elif path.exists() and not _is_ours(kind, path):
                raise InputError(f"{path} exists and is not a result. Choose another name.")
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()

    def write(self, result: Result, recording: Recording | None) -> None:
        """Write all but the bag and the mesh, which need more than a result."""
        for kind, writer in writers(recording).items():
            if kind in self.outputs:
                writer(self.outputs[kind], result)


def plan(inputs: Sequence[Path], patterns: Sequence[Path], mesh: Path | None) -> list[Job]:
    """A job for each input or listed sequence. `{name}` in a pattern stands for its name."""
    kinds: dict[str, Path] = {}
    for pattern in patterns:
        if (kind := pattern.suffix.lower()) not in (BAG, *writers(None)):
            raise InputError(
                f"Cannot write {kind} files. Give --out NAME with one of "
                f"{' '.join(writers(None))}, or with no suffix for a bag."
            )
        if kinds.setdefault(kind, pattern) != pattern:
            raise InputError(f"{kinds[kind]} and {pattern} are of one format. Give only one.")
    kinds |= {MESH: mesh} if mesh else {}
    jobs = [
        Job(source, {kind: Path(str(path).replace(_NAME, name)) for kind, path in kinds.items()})
        for given in inputs
        for source, name in _named(given)
    ]
    if len(jobs) > 1 and (fixed := [path for path in kinds.values() if _NAME not in str(path)]):
        raise InputError(
            f"Several inputs cannot all go to {fixed[0]}. Put {_NAME} in it, as in out/{_NAME}.csv."
        )
    _check_apart(jobs)
    return jobs


def writers(recording: Recording | None) -> dict[str, Callable[[Path, Result], None]]:
    """In the order of writing: first the result, from which the others can be made again."""
    return {
        ".npz": write_result,
        ".csv": table.write_csv,
        ".mp4": partial(write_movie, recording=recording),
        ".trc": trc.write_trc,
        ".bvh": bvh.write_bvh,
    }


def _named(path: Path) -> list[tuple[Path, str]]:
    if path.suffix.lower() == ".txt" and path.is_file():
        return [(sequence.path, str(sequence.name)) for sequence in read_split(path)]
    whole = Path(os.path.normpath(path.absolute()))
    return [(path, whole.name if path.is_dir() else whole.stem)]


def _check_apart(jobs: list[Job]) -> None:
    def identity(path: Path) -> str:
        return os.path.realpath(path).casefold()  # memory cards ignore letter case

    sources = {identity(job.source) for job in jobs if job.source.is_file()}
    makers: dict[str, Job] = {}
    for job in jobs:
        for path in job.outputs.values():
            if identity(path) in sources:
                raise InputError(f"{path} is an input too. Choose another name for the output.")
            if (first := makers.setdefault(identity(path), job)) is not job:
                raise InputError(
                    f"{first.source} and {job.source} would both be written to {path}. "
                    "Rename one, or track them into different folders."
                )


def _is_ours(kind: str, path: Path) -> bool:
    """Whether a file is empty, or begins as our outputs of its kind do."""
    if not path.is_file() or not path.stat().st_size:
        return path.is_file()
    if kind == ".npz":
        return is_result(path)
    header = _HEADERS[kind].encode()
    with path.open("rb") as file:
        return file.read(len(header)) == header
