"""The joints that the UnrealEgo benchmark's 16 lack, from those that it has."""

import numpy as np

from ego_pose_ros.geometry.skeleton import JOINT
from ego_pose_ros.geometry.transforms import axes_from

# Medians of the simulator's bodies. The trunk's joints are forward, left and up from between the
# hips, in lengths of the line from there to the neck. A hand's length is in forearms.
_TRUNK = {
    "pelvis": (0.013, 0, 0.037),
    "spine_low": (-0.08, 0, 0.171),
    "spine_mid": (-0.05, 0, 0.442),
    "spine_upper": (-0.062, 0, 0.678),
}
_HAND = 0.74


def complete(positions: np.ndarray) -> np.ndarray:
    """Joints (T, 22, 3) with any NaN pelvis, spine or fingertip derived from the other joints."""
    at = {name: positions[:, index] for name, index in JOINT.items()}
    hips = (at["left_hip"] + at["right_hip"]) / 2
    up = at["neck"] - hips
    left = at["left_hip"] - at["right_hip"] + at["left_shoulder"] - at["right_shoulder"]
    axes = axes_from(up, left) * np.linalg.norm(up, axis=1)[:, None, None]
    derived = positions.copy()
    for name, offset in _TRUNK.items():
        derived[:, JOINT[name]] = hips + axes @ np.array(offset)
    for side in ("left", "right"):
        wrist, elbow = at[f"{side}_wrist"], at[f"{side}_elbow"]
        derived[:, JOINT[f"{side}_fingertip"]] = wrist + _HAND * (wrist - elbow)
    return np.where(np.isnan(positions), derived, positions)
