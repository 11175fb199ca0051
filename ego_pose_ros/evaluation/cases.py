"""Pairs results with their truths: one of each, or a folder of results with a split or a folder."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.evaluation.metrics import Errors, compare
from ego_pose_ros.files import read_arrays
from ego_pose_ros.geometry.skeleton import JOINT_NAMES
from ego_pose_ros.recordings import unrealego
from ego_pose_ros.recordings.bag_reader import is_bag
from ego_pose_ros.recordings.results import JointTrack, read_joints
from ego_pose_ros.recordings.unrealego.layout import LABELS

_TRUTH_FILE = "truth.npz"
_Truth = Path | unrealego.Sequence


@dataclass(frozen=True)
class Case:
    """Where one result and its truth are."""

    name: str
    category: str | None
    result: Path
    truth: _Truth

    def errors(self) -> Errors:
        """Read and compare them. An UnrealEgo sequence is scored on the benchmark's 16 joints."""
        scored = None
        if isinstance(self.truth, Path):
            truth = read_joints(self.truth)
            result, floor = read_joints(self.result), _floor(self.truth, len(truth.stamps))
        else:
            sequence = self.truth
            labels, scored = sequence.labels(), unrealego.BENCHMARK_JOINTS
            # A joint that the set lacks cannot be the root of the pelvis-relative figures.
            kept = np.flatnonzero(np.isfinite(labels.positions).any(axis=(0, 2)))
            names = [JOINT_NAMES[joint] for joint in kept]
            truth = JointTrack(names, labels.stamps, labels.positions[:, kept])
            floor = labels.map_from_helmet[:, 2]
            if unrealego.is_sequence(self.result):
                positions = unrealego.read_predictions(self.result / LABELS, sequence)
                result = JointTrack(list(scored), labels.stamps, positions)
            else:
                result = read_joints(self.result)
        try:
            return compare(result, truth, floor, scored)
        except InputError as error:
            raise InputError(f"{self.result}: {error}") from error


def find_cases(result: Path, truth: Path) -> list[Case]:
    """Every truth with its result. A truth that has none is refused before any is scored."""
    if truth.suffix.lower() == ".txt":
        truths: dict[str, _Truth] = {str(s.name): s for s in unrealego.read_split(truth)}
    elif (only := _truth_in(truth)) is None and truth.is_dir() and not is_bag(truth):
        truths = dict(_truths_below(truth, PurePosixPath(), {result.resolve()}))
    elif isinstance(only, unrealego.Sequence):
        name = str(only.name)
        return [Case(name, only.category, _result_in(result, name, only) or result, only)]
    else:
        return [Case(truth.name, None, result, only or truth)]

    if not truths:
        raise InputError(
            f"{truth} holds no {_TRUTH_FILE} and no UnrealEgo sequence. Check the path."
        )
    cases, missing = [], []
    endings = Counter(PurePosixPath(name).name for name in truths)
    for name, one in truths.items():
        # `track` names a folder's result after the last part of its path.
        ending = PurePosixPath(name).name
        short = ending if endings[ending] == 1 else name
        if found := _result_in(result, name, one) or _result_in(result, short, one):
            cases.append(Case(name, _category(name, one), found, one))
        else:
            missing.append(name)
    if missing:
        raise InputError(
            f"{result} has no result for {len(missing)} of the {len(truths)} truths in {truth}, "
            f"such as {result / missing[0]}.npz. Give a folder with a result for each."
        )
    return cases


def _truth_in(folder: Path) -> _Truth | None:
    if (folder / _TRUTH_FILE).exists():
        return folder / _TRUTH_FILE
    return unrealego.open_sequence(folder) if unrealego.is_sequence(folder) else None


def _truths_below(
    folder: Path, prefix: PurePosixPath, visited: set[Path]
) -> Iterator[tuple[str, _Truth]]:
    visited.add(folder.resolve())  # links may lead in a circle
    for child in sorted(folder.iterdir()):
        if child.name.startswith(".") or not child.is_dir() or child.resolve() in visited:
            continue
        name, truth = prefix / child.name, _truth_in(child)
        if truth is None:
            yield from _truths_below(child, name, visited)
        elif isinstance(truth, unrealego.Sequence) and truth.name.parent.name:
            yield str(truth.name), truth  # the same under the images' root and the labels'
        else:
            yield str(name), truth


def _result_in(folder: Path, name: str, truth: _Truth) -> Path | None:
    """`name` as an .npz file, a bag, or prediction files with or without their root."""
    if (path := folder / f"{name}.npz").is_file() or is_bag(path := folder / name):
        return path
    if isinstance(truth, Path):
        return None
    roots = (folder, *(folder / root for root in unrealego.PREDICTION_ROOTS))
    places = (root / below for root in roots for below in (truth.name, name))
    return next((place for place in places if unrealego.is_sequence(place)), None)


def _category(name: str, truth: _Truth) -> str | None:
    """A recording's category is the first folder of its name."""
    return PurePosixPath(name).parts[0] if isinstance(truth, Path) else truth.category


def _floor(path: Path, frames: int) -> np.ndarray | None:
    poses = {} if is_bag(path) else read_arrays(path, [], ["map_from_helmet"])
    found = poses.get("map_from_helmet", np.zeros(0))
    return found[:, 2] if found.shape == (frames, 4, 4) and found.dtype.kind in "fiu" else None
