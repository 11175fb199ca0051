"""A coarse range image of all that one stereo pair shows, the wearer included."""

from functools import cache

import cv2
import numpy as np

from ego_pose_ros.geometry.stereo import grid_rays
from ego_pose_ros.geometry.virtual import to_view, view_lookup

_DISPARITIES = 32
_FARTHEST = 8.0
_DARK = 6


def dense_range(views: np.ndarray, baseline: float, size: int) -> np.ndarray:
    """Metres from each camera (2, size, size), 0 if unknown, for virtual views (2, n, n, 3)."""
    pixels, cells, lean = _grid(views.shape[1], size)
    greys = [
        cv2.remap(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), pixels, None, cv2.INTER_LINEAR)
        for view in views
    ]
    matcher = cv2.StereoSGBM.create(
        0, _DISPARITIES, 3, 100, 800, 1, 31, 5, mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY
    )
    disparity = matcher.compute(*greys)[::2, _DISPARITIES:]
    rows, left = np.nonzero((disparity > 0) & (greys[0][::2, _DISPARITIES:] > _DARK))
    shift = disparity[rows, left] / np.float32(16)
    right = np.maximum(left - np.rint(shift).astype(int), 0)
    sine = np.sin(shift * (lean[0] - lean[1]))

    ranges = []
    for own, other in ((left, right), (right, left)):
        # By the law of sines. Nearness is what averages well, as disparity does.
        nearness = sine / (baseline * np.cos(lean)[other])
        total, count = (np.bincount(cells[rows, own], w, size**2) for w in (nearness, None))
        ranges.append(count / np.maximum(total, np.maximum(count, 1) / _FARTHEST))
    return np.array(ranges, np.float32).reshape(2, size, size)


@cache
def _grid(view_size: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where the epipolar grid lies in the view, every other row's cells, each column's lean."""
    rays = grid_rays()
    pixels = (to_view(rays) + 1) * view_size / 2 - 0.5
    # The matcher gives nothing for the first columns, so give it some to spare.
    pixels = np.pad(pixels, ((0, 0), (_DISPARITIES, 0), (0, 0)), constant_values=-9)
    cells = np.ravel_multi_index(view_lookup(rays[::2], size), (size, size))
    return pixels.astype(np.float32), cells, np.arcsin(rays[0, :, 1])
