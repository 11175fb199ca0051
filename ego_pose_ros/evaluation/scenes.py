"""How far the mapper's path and depth are from a recording's truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.files import read_arrays
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import apply, best_fit
from ego_pose_ros.geometry.virtual import depth_rays
from ego_pose_ros.records import SceneDepth

_TRUTH_KEYS = ("map_from_helmet", "range_frames", "scene_range")
_NEAR_METRES = 3.0
_WRONG = 0.1


@dataclass(frozen=True)
class SceneScores:
    """Errors are over valid frames. Depth is the left camera's, where the truth is within 3 m."""

    valid_percent: float
    maps: int  # more than one when tracking was lost and the place not recognised
    distance_m: float
    path_mm: float  # RMS after a rigid alignment of each map, with no scaling
    height_mm: float  # mean absolute
    range_percent: float  # median relative error
    covered_percent: float  # of the pixels, those behind the body included
    measured_range_percent: float
    filled_percent: float  # of the pixels, from the floor plane
    filled_range_percent: float
    wrong_frames_percent: float  # whose median error is above 10%


def read_truth(folder: Path) -> dict[str, np.ndarray]:
    """A recording's true path and depth. Empty without them, as when only joints were captured."""
    path = folder / "truth.npz"
    truth = read_arrays(path, [], _TRUTH_KEYS) if path.is_file() else {}
    return truth if len(truth) == len(_TRUTH_KEYS) else {}


def score_scenes(
    scenes: Sequence[SceneDepth], rig: Rig, truth: dict[str, np.ndarray]
) -> SceneScores:
    """Score one record for each frame of a recording. A figure is NaN without frames for it."""
    if len(scenes) != len(truth["map_from_helmet"]):
        raise InputError("truth.npz is not of this recording's length. Give its own truth.")
    valid = np.array([scene.valid for scene in scenes])
    found = np.array([scene.map_from_helmet[:3, 3] for scene in scenes])[valid]
    numbers = np.array([scene.map_number for scene in scenes])[valid]
    path = truth["map_from_helmet"][:, :3, 3]
    true = path[valid]
    misses = np.zeros(len(found))
    for number in set(numbers):
        misses[numbers == number] = misfit(found[numbers == number], true[numbers == number])

    pixels = rig.lenses[0].scaled(0.25).project(depth_rays() @ rig.helmet_from_camera[0, :3, :3])
    pixels = np.nan_to_num(pixels, nan=-9).astype(np.float32)
    errors, filled = [np.empty(0)], [np.empty(0, bool)]
    for frame, ranges in zip(truth["range_frames"], truth["scene_range"], strict=True):
        if valid[frame]:
            ranges = cv2.remap(ranges.astype(np.float32), pixels, None, 1, borderValue=np.nan)
            near = ranges < _NEAR_METRES
            errors.append(np.abs(scenes[frame].range[0][near] / ranges[near] - 1))
            filled.append(scenes[frame].filled[0][near])
    error, from_floor = np.concatenate(errors), np.concatenate(filled)
    return SceneScores(
        valid_percent=100 * _mean(valid),
        maps=len(set(numbers)),
        distance_m=float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum()),
        path_mm=1000 * _mean(misses**2) ** 0.5,
        height_mm=1000 * _mean(np.abs(found - true)[:, 2]),
        range_percent=100 * _median(error),
        covered_percent=100 * _mean(np.isfinite(error)),
        measured_range_percent=100 * _median(error[~from_floor]),
        filled_percent=100 * _mean(from_floor),
        filled_range_percent=100 * _median(error[from_floor]),
        wrong_frames_percent=100 * _mean(np.array([_median(e) > _WRONG for e in errors[1:]])),
    )


def misfit(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """The distances between two paths (N, 3) after the best turn and shift."""
    return np.linalg.norm(apply(best_fit(found, true), found) - true, axis=1)


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def _median(values: np.ndarray) -> float:
    values = values[np.isfinite(values)]
    return float(np.median(values)) if len(values) else np.nan
