"""Bodies in known poses."""

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.angles import SPINE_LEAN_DEGREES
from ego_pose_ros.geometry.skeleton import BONES, JOINT, JOINT_COUNT

_LEFT_BONES = {
    "shoulder": (0, 0.18, 0.08),
    "elbow": (0, 0, -0.28),
    "wrist": (0, 0, -0.25),
    "fingertip": (0, 0, -0.17),
    "hip": (0, 0.1, -0.02),
    "knee": (0, 0, -0.42),
    "ankle": (0, 0, -0.41),
    "toe": (0.14, 0, -0.05),
}


def posed(**turns):
    """An upright body below a helmet, with joints turned by degrees about y, x' and z''."""
    bones = np.zeros((JOINT_COUNT, 3))
    leans = np.radians(SPINE_LEAN_DEGREES)[[0, 0, 1, 1, 2]]
    lengths = np.array([0.09, 0.14, 0.13, 0.18, 0.1])[:, None]
    bones[1:6] = lengths * np.stack([np.sin(leans), 0 * leans, np.cos(leans)], axis=1)
    for part, bone in _LEFT_BONES.items():
        bones[JOINT[f"left_{part}"]] = bone
        bones[JOINT[f"right_{part}"]] = np.multiply(bone, (1, -1, 1))
    axes = np.tile(np.eye(3), (JOINT_COUNT, 1, 1))
    for name, degrees in turns.items():
        axes[JOINT[name]] = Rotation.from_euler("YXZ", degrees, degrees=True).as_matrix()
    positions = np.zeros((JOINT_COUNT, 3))
    for parent, child in BONES:
        positions[child] = positions[parent] + axes[parent] @ bones[child]
        axes[child] = axes[parent] @ axes[child]
    return positions - positions[JOINT["head"]] - (0.15, 0, 0.08)
