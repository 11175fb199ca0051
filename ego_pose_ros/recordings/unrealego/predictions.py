"""The benchmark's prediction files: 16 joints a frame, in centimetres in the device frame."""

import json
import logging
from pathlib import Path

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.files import staged
from ego_pose_ros.geometry.skeleton import JOINT
from ego_pose_ros.recordings.columns import last_known
from ego_pose_ros.recordings.unrealego import labels, layout
from ego_pose_ros.recordings.unrealego.sequence import Sequence

PREDICTION_ROOTS = ("UnrealEgoData2_test_pose", "UnrealEgoData_rw_test_pose")
_SCORED = [JOINT[name] for name in labels.BENCHMARK_JOINTS]
log = logging.getLogger(__name__)


def prediction_folder(out: Path, sequence: Sequence) -> Path:
    """Where a sequence's predictions go below `out`. Their root has the labels' root's name."""
    root = PREDICTION_ROOTS[sequence.real]
    folder = out / root / sequence.name
    if folder.resolve() in [twin.resolve() for twin in layout.twins(sequence.path, "pose")]:
        raise InputError(f"{out / root} is the place of the set's labels. Choose another folder.")
    return folder / layout.LABELS


def write_predictions(out: Path, sequence: Sequence, positions: np.ndarray) -> Path:
    """Write helmet-frame joints (T, 22, 3), one row for each frame. Returns the files' folder.

    Other sequences below `out` stay, and files that are there, such as labels, are never replaced.
    The format cannot say "unknown", so a frame without a pose repeats the one before it.
    """
    if len(positions) != len(sequence.numbers):
        raise InputError(
            f"{sequence.path} has {len(sequence.numbers)} frames, but there are {len(positions)} "
            "poses. The benchmark needs every frame: track the whole sequence."
        )
    points = sequence.to_device(positions[:, _SCORED]) / labels.METRES_PER_UNIT
    known = np.isfinite(points).all(axis=(1, 2))
    if not known.any():
        raise InputError(f"No frame of {sequence.path} has a pose. Run `ego-pose check` on it.")
    if not known.all():
        log.warning("%d frames of %s repeat another's pose", (~known).sum(), sequence.name)
    names, folder = labels.their_names(sequence.real), prediction_folder(out, sequence)
    with staged(folder) as draft:
        draft.mkdir()
        for number, row in zip(sequence.numbers, last_known(known), strict=True):
            joints = dict(zip(names, points[row].round(4).tolist(), strict=True))
            (draft / f"frame_{number}.json").write_text(json.dumps(joints) + "\n")
    return folder


def read_predictions(folder: Path, sequence: Sequence) -> np.ndarray:
    """`BENCHMARK_JOINTS` (T, 16, 3) in the helmet frame, from a folder of prediction files."""
    names, points = labels.their_names(sequence.real), []
    for number in sequence.numbers:
        path = folder / f"frame_{number}.json"
        if not path.exists():
            raise InputError(f"{path} is missing. Predict every frame of the sequence.")
        joints = labels.read_object(path)
        if "joints" in joints:
            raise InputError(f"{path} holds labels, not a prediction. Give the result first.")
        points.append([labels.metres(joints.get(name.lower()), 3, path, name) for name in names])
    return sequence.from_device(np.array(points))
