"""Dense stereo on a latitude-longitude grid, whose rows are the fisheyes' epipolar lines."""

import cv2
import numpy as np

from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.virtual import DEPTH_ANGLE, Resampler, view_lookup

_PIXELS_PER_RADIAN = 100
_DISPARITIES = 32
_MIN_DISPARITY = 1.5
# Rows turn about the line through the cameras, from forward to back; columns lean left to right.
_ROWS, _COLUMNS = 296, 272
_MIN_TEXTURE = 1.0
_DARK = 14


def grid_rays() -> np.ndarray:
    """The grid's unit rays in the helmet frame, (rows, columns, 3)."""
    lean, turn = np.meshgrid(_angles(_COLUMNS), _angles(_ROWS))
    return np.stack([np.sin(turn) * np.cos(lean), np.sin(lean), -np.cos(turn) * np.cos(lean)], -1)


def range_towards(ranges: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Read a range image in the directions of helmet-frame offsets (N, 3); NaN outside it."""
    x, y, z = offsets.T
    row = (_ROWS / 2 - np.arctan2(x, -z) * _PIXELS_PER_RADIAN).astype(int)
    column = (_COLUMNS / 2 - np.arctan2(y, np.sqrt(x * x + z * z)) * _PIXELS_PER_RADIAN).astype(int)
    inside = (row >= 0) & (row < _ROWS) & (column >= 0) & (column < _COLUMNS)
    return np.where(inside, ranges.take(row * _COLUMNS + column, mode="clip"), np.nan)


def _angles(count: int) -> np.ndarray:
    return ((count - 1) / 2 - np.arange(count)) / _PIXELS_PER_RADIAN


class StereoMatcher:
    """Measures range from the left camera, along `rays`."""

    def __init__(self, rig: Rig) -> None:
        self.rays = grid_rays().astype(np.float32)
        self._baseline = rig.baseline
        self._resamplers = [
            Resampler(rig, side, self.rays, _PIXELS_PER_RADIAN) for side in range(2)
        ]
        self._in_view = -self.rays[..., 2] > np.cos(DEPTH_ANGLE)
        self._lookups: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._matcher = cv2.StereoSGBM.create(
            numDisparities=_DISPARITIES,
            blockSize=7,
            P1=200,
            P2=1600,
            uniquenessRatio=12,
            disp12MaxDiff=1,
            speckleWindowSize=120,
            speckleRange=1,
            mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
        )

    def __call__(self, greys: list[np.ndarray], masks: np.ndarray) -> np.ndarray:
        """Metres (rows, columns) for two grey camera images; NaN where unsure.

        `masks` (2, n, n), in the virtual view, are True where a camera is to be ignored.
        """
        size = masks.shape[-1]
        if size not in self._lookups:
            self._lookups[size] = view_lookup(self.rays, size)
        images = [resample(grey) for resample, grey in zip(self._resamplers, greys, strict=True)]
        left_ok, right_ok = (
            self._in_view & ~mask[self._lookups[size]] & (cv2.blur(image, (5, 5)) > _DARK)
            for image, mask in zip(images, masks, strict=True)
        )
        disparity = self._matcher.compute(*images).astype(np.float32) / 16
        matched = np.clip(np.arange(_COLUMNS) - np.rint(disparity).astype(int), 0, _COLUMNS - 1)
        texture = cv2.blur(np.abs(cv2.Sobel(images[0], cv2.CV_32F, 1, 0, scale=1 / 8)), (9, 9))
        good = left_ok & np.take_along_axis(right_ok, matched, 1) & (texture > _MIN_TEXTURE)
        parallax = (
            np.where(good & (disparity > _MIN_DISPARITY), disparity, np.nan) / _PIXELS_PER_RADIAN
        )
        return (
            self._baseline
            * np.cos(_angles(_COLUMNS).astype(np.float32) + parallax)
            / np.sin(parallax)
        )
