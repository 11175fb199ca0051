"""Rigid transforms as (..., 4, 4) arrays, named `target_from_source`."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])


def rigid(rotation: ArrayLike, translation: ArrayLike = (0.0, 0.0, 0.0)) -> np.ndarray:
    """Build transforms from (..., 3, 3) rotations and (..., 3) translations."""
    transform = np.zeros((*np.shape(rotation)[:-2], 4, 4))
    transform[..., :3, :3] = rotation
    transform[..., :3, 3] = translation
    transform[..., 3, 3] = 1.0
    return transform


def invert(transform: np.ndarray) -> np.ndarray:
    """Turn `a_from_b` into `b_from_a`."""
    rotation = np.swapaxes(transform[..., :3, :3], -1, -2)
    return rigid(rotation, -(rotation @ transform[..., :3, 3:])[..., 0])


def apply(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Move (..., N, 3) points by (..., 4, 4) transforms."""
    return points @ np.swapaxes(transform[..., :3, :3], -1, -2) + transform[..., None, :3, 3]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale the last axis to length one. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`np.cross`, several times faster on the small arrays of a skeleton."""
    return a.take(_NEXT, -1) * b.take(_LAST, -1) - a.take(_LAST, -1) * b.take(_NEXT, -1)


def axes_from(z: np.ndarray, y_hint: np.ndarray) -> np.ndarray:
    """Rotations (..., 3, 3) whose z axis is along `z` and whose y axis is nearest `y_hint`."""
    z = unit(z)
    x = unit(cross(y_hint, z))
    return np.stack([x, cross(z, x), z], axis=-1)


def twist_between(before: np.ndarray, after: np.ndarray, seconds: float) -> np.ndarray:
    """Linear (m/s) then angular (rad/s) velocity, (..., 6), in the moving frame.

    The two poses must be less than half a turn apart.
    """
    step = invert(before) @ after
    skew = (step[..., [2, 0, 1], [1, 2, 0]] - step[..., [1, 2, 0], [2, 0, 1]]) / 2
    cosine = (np.trace(step, axis1=-2, axis2=-1) - 2) / 2
    turn = unit(skew) * np.arctan2(np.linalg.norm(skew, axis=-1), cosine)[..., None]
    return np.concatenate([step[..., :3, 3], turn], axis=-1) / seconds


def advance(twist: np.ndarray, seconds: float) -> np.ndarray:
    """`now_from_later` for a frame that keeps the velocity `twist`."""
    step = twist * seconds
    return rigid(Rotation.from_rotvec(step[..., 3:]).as_matrix(), step[..., :3])


def plane_in_source(plane: np.ndarray, target_from_source: np.ndarray) -> np.ndarray:
    """Express planes (..., 4) of the target frame, with n . p + d = 0, in the source frame."""
    return np.einsum("...i,...ij->...j", plane, target_from_source)


def best_fit(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The `target_from_source` that brings points (N, 3) nearest to their targets."""
    start, end = source.mean(axis=0), target.mean(axis=0)
    u, _, vt = np.linalg.svd((target - end).T @ (source - start))
    rotation = u * (1, 1, np.linalg.det(u @ vt)) @ vt
    return rigid(rotation, end - rotation @ start)
