"""Faults that show before any image does: those of the calibration, and of the computer."""

import shutil
from pathlib import Path

import numpy as np

from ego_pose_ros.diagnosis.findings import Finding
from ego_pose_ros.geometry.rig import SIDES, Rig
from ego_pose_ros.geometry.virtual import virtual_lens

# What the shipped model was trained on: this baseline, and lenses of 150 degrees or more.
_BASELINES, _BASELINE_SLACK = (0.06, 0.16), 0.005
_LENS_DEGREES = 150
# A sensor may crop the top and bottom of the image circle.
_MIN_COVERED = 0.8
_MAX_SPLAY_DEGREES = 40
_MIN_PIXELS_PER_DEGREE = 1.0
SHARED_MEMORY, SHARED_MEMORY_BYTES = Path("/dev/shm"), 256 * 2**20


def rig_findings(rig: Rig) -> list[Finding]:
    """Where a calibration is unlike any helmet that the model knows."""
    found = []
    if not _BASELINES[0] - _BASELINE_SLACK <= rig.baseline <= _BASELINES[1] + _BASELINE_SLACK:
        fault = (
            f"The cameras are {100 * rig.baseline:.1f} cm apart, outside the model's "
            f"{100 * _BASELINES[0]:g} to {100 * _BASELINES[1]:g} cm."
        )
        found.append(Finding("baseline_out_of_range", fault))
    splay = np.degrees(np.arccos(np.clip(rig.right_from_left[2, 2], -1, 1)))
    if splay > _MAX_SPLAY_DEGREES:
        fault = f"The cameras' axes are {splay:.0f} degrees apart, over {_MAX_SPLAY_DEGREES}."
        found.append(Finding("cameras_not_parallel", fault))
    rays = virtual_lens(64).rays(np.radians(_LENS_DEGREES / 2))
    rays = rays[np.isfinite(rays[..., 0])]
    for side, lens in zip(SIDES, rig.lenses, strict=True):
        if (covered := lens.contains(lens.project(rays)).mean()) < _MIN_COVERED:
            fault = f"The {side} image holds only {covered:.0%} of a {_LENS_DEGREES}-degree view."
            found.append(Finding("narrow_lens", fault))
    return found


def size_findings(rig: Rig, left: np.ndarray, right: np.ndarray) -> list[Finding]:
    """Whether the images, which may be scaled from the calibrated size, are too coarse."""
    found = []
    for side, lens, image in zip(SIDES, rig.lenses, (left, right), strict=True):
        height, width = image.shape[:2]
        if (detail := np.radians(lens.resized(width, height).fx)) < _MIN_PIXELS_PER_DEGREE:
            fault = f"The {side} image, {width}x{height}, has only {detail:.1f} pixels a degree."
            found.append(Finding("low_resolution", fault))
    return found


def shared_memory_findings(needed: int = SHARED_MEMORY_BYTES) -> list[Finding]:
    """Whether the nodes' shared memory has room for whole images."""
    if not SHARED_MEMORY.is_dir() or (free := shutil.disk_usage(SHARED_MEMORY).free) >= needed:
        return []
    fault = f"{SHARED_MEMORY} has {free // 2**20} MB free, and images need {needed // 2**20} MB."
    return [Finding("small_shm", fault)]
