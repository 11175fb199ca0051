"""Anatomical joint angles from joint positions. docs/exports.md defines each one."""

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.skeleton import JOINT, joint_axes
from ego_pose_ros.geometry.transforms import axes_from

_SPINE = ("flexion", "bend", "rotation")
_BALL = ("flexion", "abduction", "rotation")
_LIMBS = (("shoulder", _BALL), ("elbow", _BALL[:1]), ("hip", _BALL), ("knee", _BALL[:1]))
ANGLE_NAMES = tuple(f"{joint}_{motion}" for joint in ("trunk", "neck") for motion in _SPINE) + (
    tuple(
        f"{side}_{joint}_{motion}"
        for side in ("left", "right")
        for joint, motions in _LIMBS
        for motion in motions
    )
)

# A spine is curved. In the simulator's mean body standing upright, the lines from the pelvis to
# spine_mid, from there to the neck and from there to the head lean forward by this much.
SPINE_LEAN_DEGREES = (-6.9, 5.6, 18.7)
_UPRIGHT = Rotation.from_rotvec(np.outer(SPINE_LEAN_DEGREES, (0, -1, 0)), degrees=True).as_matrix()
# Turns a rotation into its image in the body's middle plane.
_MIRROR = np.outer([1, -1, 1], [1, -1, 1])


def joint_angles(positions: np.ndarray) -> np.ndarray:
    """Radians (..., 22), as `ANGLE_NAMES`, for helmet-frame positions (..., 22, 3); NaN gives NaN.

    All are zero standing upright with vertical arms and legs. Positive are flexion, abduction, a
    limb's internal rotation, and the spine's bend and turn to the left.
    """
    axes = np.moveaxis(joint_axes(positions), -3, 0)
    pelvis, chest, neck = np.moveaxis(spine_axes(positions), -3, 0)
    angles = []
    for lower, upper in ((pelvis, chest), (chest, neck)):
        forward, rightward, turn = _cardan(_relative(lower, upper))
        angles += [forward, -rightward, turn]
    for side, mirror in (("left", 1), ("right", _MIRROR)):
        arm, forearm, thigh, shin = (axes[JOINT[f"{side}_{joint}"]] for joint, _ in _LIMBS)
        angles += _swing_and_twist(_relative(chest, arm) * mirror)
        elbow = _relative(arm, forearm)
        angles.append(np.arctan2(np.hypot(elbow[..., 0, 2], elbow[..., 1, 2]), elbow[..., 2, 2]))
        backward, outward, turn = _cardan(_relative(pelvis, thigh) * mirror)
        angles += [-backward, outward, -turn, _cardan(_relative(thigh, shin))[0]]
    return np.stack(angles, axis=-1)


def spine_axes(positions: np.ndarray) -> np.ndarray:
    """Rotations (..., 3, 3, 3) of the pelvis, the chest and the neck, all level when upright."""
    spine = positions[..., [JOINT[name] for name in ("pelvis", "spine_mid", "neck", "head")], :]
    # Of the helmet's axes only y is the head's: the others depend on the cameras' tilt.
    across = np.broadcast_to((0.0, 1.0, 0.0), spine[..., 1:, :].shape).copy()
    for row, part in enumerate(("hip", "shoulder")):
        left, right = (positions[..., JOINT[f"{side}_{part}"], :] for side in ("left", "right"))
        across[..., row, :] = left - right
    return axes_from(np.diff(spine, axis=-2), across) @ _UPRIGHT


def _relative(parent: np.ndarray, child: np.ndarray) -> np.ndarray:
    return parent.swapaxes(-1, -2) @ child


def _cardan(turn: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Angles about y, the new x and the new z. Unlike SciPy's, this lets NaN through."""
    x, y, z = np.moveaxis(turn[..., 2], -1, 0)
    return (
        np.arctan2(x, z),
        np.arctan2(-y, np.hypot(x, z)),
        np.arctan2(turn[..., 1, 0], turn[..., 1, 1]),
    )


def _swing_and_twist(turn: np.ndarray) -> list[np.ndarray]:
    """Flexion, abduction and internal rotation of a left arm, singular only straight overhead.

    Cardan angles would lock with the arm held sideways, and the ISB's with the arm hanging.
    """
    forward, outward, up = np.moveaxis(-turn[..., 2], -1, 0)
    elevation = np.arctan2(np.hypot(forward, outward), -up)
    plane = np.arctan2(outward, forward)
    twist = np.arctan2(turn[..., 0, 1] - turn[..., 1, 0], turn[..., 0, 0] + turn[..., 1, 1])
    return [elevation * np.cos(plane), elevation * np.sin(plane), twist]
