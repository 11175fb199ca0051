"""The aimed view: a camera's virtual view, turned to face the trunk and magnified at the limbs.

However the head turns and the rig tilts, the body then lies in the same place, which leaves the
detector less to learn. An aim is a rotation, `helmet_from_aim`. The identity suits a level head.
"""

from functools import cache
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.skeleton import JOINT
from ego_pose_ros.geometry.transforms import axes_from
from ego_pose_ros.geometry.virtual import HELMET_FROM_VIEW, from_view, sample, to_view, virtual_lens

# The aimed view is drawn from a virtual view that has about the detail of its middle.
AIMED_SIZE, VIRTUAL_SIZE = 192, 256
GRID = AIMED_SIZE // 4  # cells square, of the detector's heatmaps and masks
# The papers' lifters take heatmaps of the virtual view. A sure joint is a Gaussian of peak 1.
HEATMAP_SIZE, _BLOB_CELLS = GRID // 2, 0.8
_PARTS = 12  # of the cells, each small enough for BLAS to multiply on one thread
# Along each axis the angle from the middle grows as a tangent, to `_REACH` radians at the edge.
_REACH, BULGE = 1.7, 1.2
RADIANS = _REACH / np.tan(BULGE)
# Hands and feet gather this far in front of the trunk.
AHEAD = Rotation.from_euler("y", -20, degrees=True).as_matrix()
# No neck turns further. Without a limit, one wrong frame could lead the next astray.
MAX_TURN = np.radians(80)


def aim_at(joints: np.ndarray) -> np.ndarray:
    """The aims (..., 3, 3) for the joints' helmet-frame unit rays (..., 22, 3) from a camera."""
    down = joints[..., JOINT["pelvis"], :] + joints[..., JOINT["spine_mid"], :]
    across = joints[..., JOINT["left_shoulder"], :] - joints[..., JOINT["right_shoulder"], :]
    aims = axes_from(-down, across) @ AHEAD
    turns = np.array([cv2.Rodrigues(aim)[0] for aim in aims.reshape(-1, 3, 3)])
    turns *= MAX_TURN / np.linalg.norm(turns, axis=1, keepdims=True).clip(MAX_TURN)
    return np.reshape([cv2.Rodrigues(turn)[0] for turn in turns], aims.shape)


def from_aimed(coordinates: np.ndarray) -> np.ndarray:
    """Aim-frame unit rays (..., 3) of coordinates (..., 2) that run from -1 to 1."""
    angles = RADIANS * np.tan(BULGE * coordinates)
    angle = np.linalg.norm(angles, axis=-1, keepdims=True)
    return np.concatenate([angles * np.sinc(angle / np.pi), np.cos(angle)], -1) @ HELMET_FROM_VIEW.T


def to_aimed(directions: np.ndarray) -> np.ndarray:
    """The coordinates (..., 2) of aim-frame directions (..., 3). Those outside land on the edge."""
    x, y, z = np.moveaxis(_turned(directions, HELMET_FROM_VIEW), -1, 0)
    sideways = np.sqrt(x * x + y * y) + 1e-12
    scale = np.arctan2(sideways, z) / sideways
    angles = np.stack([x * scale, y * scale], -1)
    return (np.arctan(angles / float(RADIANS)) / BULGE).clip(-1, 1)


def cell_centres(size: int) -> np.ndarray:
    """The coordinates (size, size, 2) of a square map's cells."""
    steps = (np.arange(size, dtype=np.float32) + 0.5) * 2 / size - 1
    return np.stack(np.meshgrid(steps, steps), -1)


@cache
def cell_rays() -> np.ndarray:
    """The aim-frame unit rays (GRID, GRID, 3) of the aimed view's cells."""
    return from_aimed(cell_centres(GRID)).astype(np.float32)


class Aimed:
    """Takes pictures between a virtual view of `VIRTUAL_SIZE` pixels and the view along one aim."""

    def __init__(self, aim: np.ndarray, mirror: bool = False) -> None:
        self._aim = (aim * (1, -1 if mirror else 1, 1)).astype(np.float32)
        self.rays = _turned(cell_rays(), self._aim.T)  # (GRID, GRID, 3) in the helmet frame
        pixels = virtual_lens(VIRTUAL_SIZE).project(_turned(self.rays, HELMET_FROM_VIEW))
        self._pixels = cv2.resize(pixels.astype(np.float32), (AIMED_SIZE, AIMED_SIZE))
        cv2.patchNaNs(self._pixels, -9)

    def __call__(self, view: np.ndarray) -> np.ndarray:
        """The aimed view, `AIMED_SIZE` pixels square. It is 0 where the virtual view ends."""
        return sample(view, self._pixels)

    def blobs(self) -> np.ndarray:
        """Each cell's Gaussian in the virtual view, across and down: (2, HEATMAP_SIZE, GRID**2)."""
        centres = (to_view(self.rays).reshape(-1, 2).T + 1) * HEATMAP_SIZE / 2 - 0.5
        gaps = centres.astype("f4", "C")[:, None] - np.arange(HEATMAP_SIZE, dtype="f4")[:, None]
        return np.exp(-np.minimum((gaps / _BLOB_CELLS) ** 2 / 2, 20))  # smaller floats are slow

    def unaimed(self, logits: np.ndarray) -> np.ndarray:
        """A map (GRID, GRID) back in the virtual view. Its edges stand for what is beyond them."""
        cells = (to_aimed(_turned(_virtual_rays(), self._aim)) + 1) * (GRID / 2) - 0.5
        found = cv2.remap(logits, cells, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return np.where(_within_rim(), found, np.float32(-10))


def virtual_heatmaps(weights: Any, blobs: Any) -> Any:
    """Aimed heatmaps (..., 22, GRID**2) as `Aimed.blobs` put them in the virtual view.

    They may be arrays or tensors. The result is (..., 22, HEATMAP_SIZE, HEATMAP_SIZE).
    """
    # In one product, BLAS would start threads that then spin, and stall the detector's.
    parts = blobs.reshape(*blobs.shape[:-3], 1, 2, HEATMAP_SIZE, _PARTS, -1)
    across, down = (parts[..., axis, :, :, :].swapaxes(-2, -3) for axis in range(2))
    rows = weights.reshape(*weights.shape[:-1], _PARTS, 1, -1) * down
    return (rows @ across.swapaxes(-1, -2)).sum(-3)


def _turned(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`rows @ matrix`, as one product and at the rows' precision, which is faster."""
    return (rows.reshape(-1, 3) @ matrix.astype(rows.dtype)).reshape(rows.shape)


@cache
def _virtual_rays() -> np.ndarray:
    return from_view(cell_centres(GRID)).astype(np.float32)


@cache
def _within_rim() -> np.ndarray:
    return np.linalg.norm(cell_centres(GRID), axis=-1) < 1
