"""Dense stereo on a latitude-longitude grid, whose rows are the fisheyes' epipolar lines."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.virtual import DEPTH_ANGLE, Resampler, view_lookup

# Rows turn about the line through the cameras, from forward to back; columns lean left to right.
_ROWS, _COLUMNS = 180, 168
PIXELS_PER_RADIAN = 60
_DISPARITIES = 32
_MIN_DISPARITY = 0.7
_WINDOW = (5, 5)
_MIN_CORRELATION = 0.5
_DARK = 10
_GAP, _GAP_WEIGHT = (13, 13), np.float32(0.02)
# A match is dropped when its expected relative error is above the second of these.
GOOD_ERROR, _MAX_ERROR = 0.015, 0.07


@cache
def grid_rays(fineness: int = 1) -> np.ndarray:
    """The grid's unit rays in the helmet frame, (rows, columns, 3)."""
    columns, rows = (np.arange(n * fineness, dtype=np.float32) for n in (_COLUMNS, _ROWS))
    columns, rows = np.meshgrid(columns, rows)
    return rays_at(columns, rows, fineness)


def rays_at(columns: np.ndarray, rows: np.ndarray, fineness: int) -> np.ndarray:
    """The unit rays (..., 3) at any places on the grid."""
    lean, turn = _angles(columns, _COLUMNS, fineness), _angles(rows, _ROWS, fineness)
    return np.stack([np.sin(turn) * np.cos(lean), np.sin(lean), -np.cos(turn) * np.cos(lean)], -1)


def _angles(places: np.ndarray, count: int, fineness: int = 1) -> np.ndarray:
    return (count - (2 * places + 1) / fineness) / 2 / PIXELS_PER_RADIAN


@dataclass(frozen=True)
class RangeImage:
    """What the left camera measures along `grid_rays`."""

    range: np.ndarray  # metres; NaN where unsure
    weight: np.ndarray  # 0 to 1, the inverse variance of each
    matched: np.ndarray  # the column in the right camera's grid

    def without(self, masks: np.ndarray) -> "RangeImage":
        """Drop what is on or beside `masks` (2, n, n), in the virtual view, in either camera."""
        margin = np.ones(_WINDOW, np.uint8)
        left, right = (
            cv2.dilate(mask.take(_lookup(len(mask))).view(np.uint8), margin) for mask in masks
        )
        hidden = left | np.take_along_axis(right, self.matched, 1)
        return RangeImage(np.where(hidden, np.nan, self.range), self.weight, self.matched)

    def bridged(self) -> "RangeImage":
        """With small gaps closed from the pixels round them, at little weight."""
        known = np.isfinite(self.range)
        nearness, count = (
            cv2.blur(values, _GAP) for values in (np.nan_to_num(1 / self.range), np.float32(known))
        )
        guess = np.where(count > 0.1, count, np.nan) / np.maximum(nearness, 1e-6)
        ranges = np.where(known, self.range, guess)
        return RangeImage(ranges, np.where(known, self.weight, _GAP_WEIGHT), self.matched)

    def samples(self, step: int, limit: float) -> tuple[np.ndarray, np.ndarray]:
        """Offsets (N, 3) from the camera of every `step`th pixel within `limit`, and weights."""
        ranges = self.range[::step, ::step]
        near = ranges < limit
        offsets = grid_rays()[::step, ::step][near] * ranges[near, None]
        return offsets, self.weight[::step, ::step][near]

    def towards(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Range and weight in the directions of helmet-frame offsets (3, H, W)."""
        x, y, z = offsets
        row = (_ROWS - 1) / 2 - np.arctan2(x, -z) * PIXELS_PER_RADIAN
        column = (_COLUMNS - 1) / 2 - np.arctan2(y, np.sqrt(x * x + z * z)) * PIXELS_PER_RADIAN
        ranges, weights = (
            cv2.remap(image, column, row, cv2.INTER_NEAREST, borderValue=np.nan)
            for image in (self.range, self.weight)
        )
        return ranges, weights


@cache
def _lookup(size: int) -> np.ndarray:
    return np.ravel_multi_index(view_lookup(grid_rays(), size), (size, size))


class StereoMatcher:
    """Semi-global matching on the grid, refined by gradients on one twice as fine.

    Matching alone pulls disparities toward whole pixels, by several percent of a floor's range.
    """

    def __init__(self, rig: Rig) -> None:
        self._baseline = rig.baseline
        self._resamplers = [
            Resampler(rig, side, grid_rays(2), 2 * PIXELS_PER_RADIAN) for side in range(2)
        ]
        self._in_view = -grid_rays()[..., 2] > np.cos(DEPTH_ANGLE)
        self._matcher = cv2.StereoSGBM.create(
            numDisparities=_DISPARITIES,
            blockSize=5,
            P1=150,
            P2=1200,
            uniquenessRatio=10,
            disp12MaxDiff=1,
            speckleWindowSize=50,
            speckleRange=1,
            mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
        )

    def __call__(self, greys: list[np.ndarray]) -> RangeImage:
        """Match both cameras' grey images."""
        fine = [resample(grey) for resample, grey in zip(self._resamplers, greys, strict=True)]
        coarse = [_halved(image) for image in fine]
        # The matcher gives nothing for the first columns, so give it some to spare.
        padded = [cv2.copyMakeBorder(c, 0, 0, _DISPARITIES, 0, cv2.BORDER_CONSTANT) for c in coarse]
        rough = cv2.medianBlur(self._matcher.compute(*padded), 5)[:, _DISPARITIES:]
        rough = rough.astype(np.float32) / 16
        disparity, error = _refine(_detail(fine[0]), _detail(fine[1]), rough)

        matched = np.clip(np.arange(_COLUMNS) - np.rint(rough).astype(int), 0, _COLUMNS - 1)
        # The lens's rim is an edge at no distance.
        left_lit, right_lit = (cv2.erode(c, np.ones(_WINDOW, np.uint8)) > _DARK for c in coarse)
        good = self._in_view & left_lit & np.take_along_axis(right_lit, matched, 1)
        good &= (disparity > _MIN_DISPARITY) & (np.abs(disparity - rough) < 0.7)
        disparity = np.where(good & (error < _MAX_ERROR * disparity), disparity, np.nan)
        parallax = disparity / PIXELS_PER_RADIAN
        lean = _angles(np.arange(_COLUMNS, dtype=np.float32), _COLUMNS)
        ranges = self._baseline * np.cos(lean + parallax) / np.sin(parallax)
        return RangeImage(ranges, 1 / (1 + (error / disparity / GOOD_ERROR) ** 2), matched)


def _halved(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (_COLUMNS, _ROWS), interpolation=cv2.INTER_AREA)


def _detail(image: np.ndarray) -> np.ndarray:
    smooth = cv2.GaussianBlur(image.astype(np.float32), (3, 3), 0)
    return smooth - cv2.blur(smooth, (13, 1))


def _refine(left: np.ndarray, right: np.ndarray, rough: np.ndarray) -> tuple[np.ndarray, ...]:
    """One Lucas-Kanade step along the rows: the disparity and its error, in grid pixels."""

    def pooled(values: np.ndarray) -> np.ndarray:
        return cv2.blur(_halved(values), _WINDOW)

    shift = cv2.resize(-2 * rough, left.shape[::-1])
    flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    right = cv2.remap(right, shift, np.zeros_like(shift), flags)
    both, difference = left + right, left - right
    slope = cv2.Sobel(both, cv2.CV_32F, 1, 0, ksize=1, scale=1 / 4)
    own = _halved(slope * slope)
    steepness = np.maximum(cv2.blur(own, _WINDOW), 1e-6)
    disparity = -pooled(slope * (slope * shift + difference)) / steepness / 2
    mismatch = np.maximum(pooled(difference * difference), 0)
    alike = mismatch < pooled(both * both) * (1 - _MIN_CORRELATION) / (1 + _MIN_CORRELATION)
    # Beside a strong edge, the window gives the edge's disparity and not the pixel's own.
    alike &= cv2.blur(own, (3, 3)) > 0.45 * steepness
    return disparity, np.where(alike, np.sqrt(mismatch / steepness) / 10, np.inf)
