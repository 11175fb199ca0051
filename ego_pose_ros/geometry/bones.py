"""Bone lengths: measuring them, and giving them to joints."""

import numpy as np

from ego_pose_ros.geometry.skeleton import BONES, JOINT_COUNT, MIRRORED
from ego_pose_ros.geometry.transforms import unit

# Bones from joints, and joints relative to the pelvis from bones.
TO_BONES = np.eye(JOINT_COUNT)[BONES[:, 1]] - np.eye(JOINT_COUNT)[BONES[:, 0]]
TO_JOINTS = np.vstack([np.zeros(len(BONES)), np.linalg.inv(TO_BONES[:, 1:])])
# For each bone, its twin on the other side.
TWINS = np.array([BONES[:, 1].tolist().index(child) for child in MIRRORED[BONES[:, 1]]])


def typical_lengths(positions: np.ndarray) -> np.ndarray:
    """The median metres of each of `BONES` in frames (T, 22, 3), the same on both sides."""
    lengths = np.array(
        [np.nanmedian(np.linalg.norm(positions[:, a] - positions[:, b], axis=1)) for a, b in BONES]
    )
    return (lengths + lengths[TWINS]) / 2


def with_lengths(positions: np.ndarray, variances: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The nearest joints (..., 22, 3), by weighted least squares, whose bones have `lengths`."""
    variances = variances[..., None]
    bones = TO_BONES @ positions
    directions = unit(bones)
    excess = np.linalg.norm(bones, axis=-1, keepdims=True) - lengths[:, None]
    # The small ridge keeps a straight limb, whose bones cannot all be met, from buckling wildly.
    alignment = directions @ directions.swapaxes(-1, -2) + 0.02 * np.eye(len(BONES))
    pulls = np.linalg.solve(TO_BONES @ (variances * TO_BONES.T) * alignment, excess) * directions
    positions = positions - variances * (TO_BONES.T @ pulls)
    exact = TO_JOINTS @ (unit(TO_BONES @ positions) * lengths[:, None])
    weights = 1 / variances / (1 / variances).sum(axis=-2, keepdims=True)
    return exact + (weights * (positions - exact)).sum(axis=-2, keepdims=True)
