"""The label files: their joint names, and the frames that follow from their points."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.skeleton import JOINT_COUNT, JOINT_NAMES
from ego_pose_ros.geometry.transforms import apply, best_fit
from ego_pose_ros.recordings.unrealego.layout import read_text, unreadable

METRES_PER_UNIT = 0.01
# Our name, the synthetic sets' and UnrealEgo-RW's.
_LIMBS = (
    ("shoulder", "upperarm", "Arm"),
    ("elbow", "lowerarm", "ForeArm"),
    ("wrist", "hand", "Hand"),
    ("hip", "thigh", "UpLeg"),
    ("knee", "calf", "Leg"),
    ("ankle", "foot", "Foot"),
    ("toe", "ball", "ToeBase"),
)
_SCORED = {"head": ("head", "Head"), "neck": ("neck_01", "Neck")} | {
    f"{side}_{ours}": (f"{synthetic}_{side[0]}", f"{side.title()}{real}")
    for ours, synthetic, real in _LIMBS
    for side in ("left", "right")
}
# What UnrealEgo-RW calls its spine and fingers is not documented.
_THEIRS = _SCORED | {
    "pelvis": ("pelvis", "Hips"),
    "spine_low": ("spine_01", ""),
    "spine_mid": ("spine_02", ""),
    "spine_upper": ("spine_03", ""),
    "left_fingertip": ("middle_end_l", ""),
    "right_fingertip": ("middle_end_r", ""),
}
BENCHMARK_JOINTS = tuple(_SCORED)
# Points that a rigid transform brings no nearer than this (RMS metres) are not the same points.
_MAX_MISFIT = 0.03


@dataclass(frozen=True)
class Labels:
    """The truth of T frames."""

    stamps: np.ndarray  # (T,) seconds
    positions: np.ndarray  # (T, 22, 3) helmet frame; NaN for a joint that the set lacks
    # (T, 4, 4) z up and the floor at z = 0, so row 2 is the floor; NaN where the labels give none
    map_from_helmet: np.ndarray


@dataclass(frozen=True)
class LabelFile:
    """One frame's joints in several frames, each (22, 3) in metres and NaN where not given."""

    real: bool  # it has UnrealEgo-RW's joint names
    left: np.ndarray
    right: np.ndarray
    device: np.ndarray
    world: np.ndarray  # z is the height above the floor; it may be mirrored

    def map_from_device(self) -> np.ndarray:
        """Fitted to the joints, which needs no convention for angles or handedness."""
        fits = [fit_rigid(self.device, self.world * (1, mirror, 1)) for mirror in (-1, 1)]
        return min(fits, key=lambda fit: fit[1])[0]


def their_names(real: bool) -> list[str]:
    """`BENCHMARK_JOINTS` as the synthetic sets or UnrealEgo-RW spell them."""
    return [names[real] for names in _SCORED.values()]


def read_label_file(path: Path) -> LabelFile:
    """Read `frame_<i>.json`. It must have the benchmark's 16 joints in both cameras' frames."""
    file = read_object(path)
    joints = _entries(file.get("joints"))
    if not joints:
        raise InputError(f"{path} has no `joints`. Give the data set's labels, not predictions.")
    real = "lefthand" in joints
    names = [_THEIRS[name][real] for name in JOINT_NAMES]
    entries = [_entries(joints.get(name.lower())) for name in names]
    needed = their_names(real)

    def points(key: str, required: bool) -> np.ndarray:
        found = np.full((JOINT_COUNT, 3), np.nan)
        for index, (name, entry) in enumerate(zip(names, entries, strict=True)):
            if key in entry or (required and name in needed):
                found[index] = metres(entry.get(key), 3, path, f"joints.{name}.{key}")
        return found

    left, right = points("camera_left_pts3d", True), points("camera_right_pts3d", True)
    has_device = any("device_pts3d" in entry for entry in entries)
    device = points("device_pts3d", True) if has_device else (left + right) / 2
    world = points("trans", False)[:, [0, 2, 1] if real else [0, 1, 2]]  # RW's y is up
    if (ground := file.get("ground_z_value")) is None:
        world[:] = np.nan
    else:
        world[:, 2] -= metres(ground, 1, path, "ground_z_value")
    return LabelFile(real, left, right, device, world)


def read_object(path: Path) -> dict[str, Any]:
    """A JSON file's entries, with keys in lower case."""
    try:
        return _entries(json.loads(read_text(path)))
    except (ValueError, RecursionError) as error:
        raise unreadable(path, f"it is not JSON: {error}") from error


def metres(value: Any, count: int, path: Path, key: str) -> np.ndarray:
    """`count` numbers of a file, which gives them in centimetres. NaN stays NaN."""
    try:
        numbers = np.array([float(item) for item in np.ravel(value).tolist()])
    except (TypeError, ValueError, OverflowError):
        numbers = np.zeros(0)
    if len(numbers) != count or (np.abs(numbers) > 1e9).any():
        raise unreadable(path, f"`{key}` is missing, or is not {count} number{'s' * (count > 1)}")
    return numbers * METRES_PER_UNIT


def fit_rigid(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
    """`target_from_source` of points (N, 3) and its RMS error, or NaN and infinity if none fits."""
    known = np.isfinite(source + target).all(axis=1)
    if known.sum() >= 4:
        source, target = source[known], target[known]
        transform = best_fit(source, target)
        misfit = float(np.linalg.norm(apply(transform, source) - target) / len(source) ** 0.5)
        if misfit <= _MAX_MISFIT and np.linalg.matrix_rank(source - source[0], 1e-3) > 1:
            return transform, misfit
    return np.full((4, 4), np.nan), np.inf


def _entries(content: Any) -> dict[str, Any]:
    pairs = content.items() if isinstance(content, dict) else ()
    return {key.strip().lower(): value for key, value in pairs}
