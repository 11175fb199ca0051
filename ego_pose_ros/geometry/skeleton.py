"""The 22-joint skeleton: names, bones, and orientations that follow from positions."""

from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.transforms import axes_from, cross, unit

_TRUNK = ("pelvis", "spine_low", "spine_mid", "spine_upper", "neck", "head")
_ARM = ("shoulder", "elbow", "wrist", "fingertip")
_LEG = ("hip", "knee", "ankle", "toe")

JOINT_NAMES = _TRUNK + tuple(f"{side}_{part}" for part in _ARM + _LEG for side in ("left", "right"))
JOINT_COUNT = len(JOINT_NAMES)
JOINT = {name: index for index, name in enumerate(JOINT_NAMES)}

_CHAINS = [_TRUNK] + [
    (root, *(f"{side}_{part}" for part in limb))
    for root, limb in (("spine_upper", _ARM), ("pelvis", _LEG))
    for side in ("left", "right")
]
# (parent, child) indices
BONES = np.array([(JOINT[a], JOINT[b]) for chain in _CHAINS for a, b in pairwise(chain)])
# For each joint, its twin on the other side.
MIRRORED = np.array([index if index < len(_TRUNK) else index ^ 1 for index in range(JOINT_COUNT)])
WRISTS = slice(JOINT["left_wrist"], JOINT["right_wrist"] + 1)
# RGB: blue on the wearer's left, orange on the right.
_COLOURS = {"left": (70, 170, 255), "right": (255, 150, 50)}
JOINT_COLOURS = np.array(
    [_COLOURS.get(name.split("_")[0], (235, 235, 235)) for name in JOINT_NAMES]
)

# The line from a standing foot's ankle to its toe joint slopes down by this much.
_FOOT_SLOPE = Rotation.from_euler("y", -20, degrees=True).as_matrix()
# A limb bent by less than this (the sine of the angle) says little about its hinge axis.
_STRAIGHT = 0.25


def orientations(positions: np.ndarray) -> np.ndarray:
    """Quaternions (..., 22, 4), x y z w, of `joint_axes` for finite positions (..., 22, 3)."""
    turns = Rotation.from_matrix(joint_axes(positions).reshape(-1, 3, 3))
    return turns.as_quat().reshape(*positions.shape[:-1], 4)


def joint_axes(positions: np.ndarray) -> np.ndarray:
    """Rotations (..., 22, 3, 3) for helmet-frame joint positions (..., 22, 3); NaN gives NaN.

    Upright with hanging arms, every joint has x forward, y left and z up. Only bone directions and
    the planes of bent limbs are observed: hands and feet take their twist from the limb, and the
    head takes the helmet's axes.
    """
    joints = positions.astype(float).reshape(-1, JOINT_COUNT, 3).swapaxes(0, 1)  # joint, frame
    pairs = joints[len(_TRUNK) :].reshape(2, 4, 2, -1, 3)  # arm or leg, part, side, frame
    girdles = unit(pairs[:, 0, 0] - pairs[:, 0, 1])  # across the shoulders and the hips

    upward = joints[[2, 2, 3, 4, 5]] - joints[[0, 1, 2, 3, 4]]
    share = np.array([0.0, 0.2, 0.6, 1.0, 1.0])[:, None, None]
    trunk_axes = axes_from(upward, share * girdles[0] + (1 - share) * girdles[1])

    bones = unit(pairs[:, :-1] - pairs[:, 1:])  # each points up the limb
    # Elbows bend forward and knees backward.
    hinge = cross(bones[:, 1], bones[:, 0]) * np.array([1, -1])[:, None, None, None]
    carried = carry(girdles[:, None], trunk_axes[[3, 0], None, :, :, 2], bones[:, 0])
    trust = np.minimum(np.linalg.norm(hinge, axis=-1, keepdims=True) / _STRAIGHT, 1) ** 2
    # A knee that seems bent forward is noise, not a leg turned round.
    trust[1] *= (hinge[1] * carried[1]).sum(axis=-1, keepdims=True) > -0.05
    hinge = trust * unit(hinge) + (1 - trust) * carried
    limb_axes = axes_from(bones, hinge[:, None])
    limb_axes[0, 2] = axes_from(bones[0, 2], carry(hinge[0], bones[0, 1], bones[0, 2]))
    limb_axes[1, 2] = axes_from(cross(hinge[1], bones[1, 2]), hinge[1]) @ _FOOT_SLOPE

    head_axes = np.where(np.isnan(trunk_axes[-1:]), np.nan, np.eye(3))
    limb_axes = limb_axes[:, [0, 1, 2, 2]].reshape(-1, *head_axes.shape[1:])
    axes = np.concatenate([trunk_axes, head_axes, limb_axes])
    return axes.swapaxes(0, 1).reshape(*positions.shape, 3)


def carry(vector: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Turn `vector` by the shortest rotation that takes the unit vector `start` to `end`."""
    axis = cross(start, end)
    cosine = (start * end).sum(axis=-1, keepdims=True)
    swept = cross(axis, vector)
    return vector + swept + cross(axis, swept) / np.maximum(1 + cosine, 1e-6)
