"""The board's corners to a small fraction of a pixel, once it is known roughly where they are.

On the board, the pattern round a corner is the same after half a turn. Through a fisheye it is
not, so the samples are laid out on the board and projected. This also finds corners at the rim,
where the markers are too squeezed to be read.
"""

from collections.abc import Callable

import cv2
import numpy as np

from ego_pose_ros.calibrator.board import Board, Sighting

_SAMPLES = 14
# How far the samples reach, in squares. A marker's bits, which are not symmetric, begin at 0.27.
_REACH_MARKED, _REACH_PLAIN = 0.23, 0.4
_MIN_REACH_PIXELS = 1.3
_MIN_CONTRAST, _MIN_LIKENESS, _MAX_ASYMMETRY = 3.0, 0.6, 0.25


def find_corners(
    board: Board, grey: np.ndarray, project: Callable[[np.ndarray], np.ndarray]
) -> Sighting:
    """The corners that are near where `project` puts board points (..., 3)."""
    steps = np.linspace(-1, 1, _SAMPLES)
    y, x = (grid.ravel() for grid in np.meshgrid(steps, steps, indexing="ij"))
    spread = board.square * (_REACH_MARKED if board.markers else _REACH_PLAIN)
    expected = np.nan_to_num(project(board.corners), nan=-99)
    places = project(board.corners[:, None] + spread * np.column_stack([x, y, 0 * x]))
    places = np.nan_to_num(places, nan=-99)
    # The semi-axes of each patch in the image, the longer first.
    axes = np.linalg.svd(np.stack([x, y]) @ places / (x @ x), compute_uv=False)
    blur = np.clip(np.median(axes[:, 0]) * 2 / _SAMPLES, 0.7, 8)
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), blur)

    def sample(shift: np.ndarray) -> np.ndarray:
        spots = (places + shift[:, None]).astype(np.float32)
        return cv2.remap(smooth, spots, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    shift = np.zeros_like(expected)
    for _ in range(10):
        patch = sample(shift)
        gradient = [sample(shift + half) - sample(shift - half) for half in np.eye(2) / 2]
        # The last two take up light that falls off across the patch.
        slopes = np.stack([*gradient, patch * x, patch * y], axis=1)
        slopes, odd = slopes - slopes[..., ::-1], patch - patch[:, ::-1]
        normal = slopes @ slopes.swapaxes(1, 2) + 1e-3 * np.eye(4)
        step = np.linalg.solve(normal, slopes @ odd[..., None])[..., 0]
        shift -= np.clip(step[:, :2], -axes[:, 1:] / 2, axes[:, 1:] / 2)

    contrast = np.maximum(patch.std(axis=1), 1e-6)
    asymmetry = (odd - (step[:, None] @ slopes)[:, 0]).std(axis=1) / contrast
    likeness = np.abs(patch @ np.sign(x * y)) / len(x) / contrast
    good = (contrast > _MIN_CONTRAST) & (likeness > _MIN_LIKENESS) & (asymmetry < _MAX_ASYMMETRY)
    good &= (axes[:, 1] > _MIN_REACH_PIXELS) & (np.hypot(*step[:, :2].T) < 0.05)
    moved = places + shift[:, None]
    good &= ((moved >= 0) & (moved <= np.subtract(grey.shape[::-1], 1))).all(axis=(1, 2))
    return Sighting(board.corners, expected + shift).only(good)
