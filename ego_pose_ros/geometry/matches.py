"""Corners that both cameras see, matched without trusting the calibration's epipolar lines."""

from dataclasses import dataclass

import cv2
import numpy as np

from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.stereo import PIXELS_PER_RADIAN, grid_rays, rays_at
from ego_pose_ros.geometry.virtual import Resampler

_FINENESS = 2
_DETAIL = _FINENESS * PIXELS_PER_RADIAN
_REACH = 5  # of a patch, from its centre
_USUAL_RANGE = 2.1
# From here outward a dark region may be the lens's rim, which is no part of the scene.
_RIM_ANGLE, _DARK = np.radians(65), 16
_MIN_CORRELATION = 0.9
_MAX_SKEW = 0.5
_LEAST_ERROR = 0.03
_MAX_ERROR = 0.4


@dataclass(frozen=True)
class Matches:
    """The points that both cameras saw in one frame."""

    rays: np.ndarray  # (2, N, 3) unit, in the helmet frame
    error: np.ndarray  # (N,) expected, in radians about the line through the cameras


class CornerMatcher:
    """Matches up to `count` corners a frame on the stereo grid, when up to 3 degrees off."""

    def __init__(self, rig: Rig, count: int = 400) -> None:
        rays = grid_rays(_FINENESS)
        self._count, self._baseline = count, rig.baseline
        self._resamplers = [Resampler(rig, side, rays, _DETAIL) for side in range(2)]
        self._darkest = [
            np.where(rays @ pose[:3, 2] < np.cos(_RIM_ANGLE), _DARK, 1).astype(np.uint8)
            for pose in rig.helmet_from_camera
        ]
        self._spacing = int(np.sqrt(rays[..., 0].size / count) / 2)

    def __call__(self, left: np.ndarray, right: np.ndarray) -> Matches:
        """Match two RGB uint8 images."""
        greys = [
            resample(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
            for resample, image in zip(self._resamplers, (left, right), strict=True)
        ]
        usable = [_lit(*pair) for pair in zip(greys, self._darkest, strict=True)]
        details = [_detail(grey) for grey in greys]
        # Corners are sought at half the size, which is four times as fast.
        half = cv2.resize(details[0], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        free = (usable[0] & usable[1])[::2, ::2].copy()
        corners = cv2.goodFeaturesToTrack(half, self._count, 0.05, self._spacing / 2, mask=free)
        if corners is None:
            return Matches(np.empty((2, 0, 3)), np.empty(0))
        starts = 2 * corners.reshape(-1, 2)
        guesses = starts - np.array([_DETAIL * self._baseline / _USUAL_RANGE, 0], np.float32)
        ends, _, _ = cv2.calcOpticalFlowPyrLK(
            *details, starts, guesses, None, None, (11, 11), 2,
            (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.1),
            cv2.OPTFLOW_USE_INITIAL_FLOW,
        )  # fmt: skip
        ends, error = _align(greys, starts, ends)
        good = (error < _MAX_ERROR) & (cv2.remap(usable[1], ends[None], None, 0)[0] > 0)
        places = np.stack([starts, ends])[:, good].astype(float)
        return Matches(rays_at(places[..., 0], places[..., 1], _FINENESS), error[good] / _DETAIL)


def _lit(grey: np.ndarray, darkest: np.ndarray) -> np.ndarray:
    lit = (cv2.blur(grey, (5, 5)) >= darkest).view(np.uint8)
    return cv2.erode(lit, np.ones((2 * _REACH + 7,) * 2, np.uint8), borderValue=0)


def _detail(grey: np.ndarray) -> np.ndarray:
    """The image at even brightness and contrast."""
    mean = cv2.blur(grey, (15, 15))
    contrast = cv2.add(cv2.blur(cv2.absdiff(grey, mean), (15, 15)), 4)
    detail = cv2.divide(
        cv2.subtract(grey, mean, dtype=cv2.CV_16S), contrast, scale=45, dtype=cv2.CV_16S
    )
    return cv2.add(detail, 128, dtype=cv2.CV_8U)


def _align(
    greys: list[np.ndarray], starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Refine `ends` (N, 2), and give the expected error of their rows; infinite for no match.

    A slanted surface stretches and shears a patch along the rows. KLT knows only shifts, and would
    take some of that for one across them.
    """
    left, right = (cv2.GaussianBlur(grey.astype(np.float32), (3, 3), 0) for grey in greys)
    down, across = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1].reshape(2, -1)
    shapes = np.array([np.ones_like(down), across, down], np.float32)
    places = starts[:, :1] + shapes[1], starts[:, 1:] + shapes[2]
    patch, x, y = (
        cv2.remap(image, *places, cv2.INTER_NEAREST)
        for image in (
            left,
            *(cv2.Sobel(left, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1))),
        )
    )
    patch, contrast = _standardised(patch)
    slopes = np.concatenate([y[:, None], x[:, None] * shapes], axis=1) / contrast[..., None]
    slopes -= slopes.mean(axis=2, keepdims=True)
    slopes -= (slopes @ patch[..., None]) * patch[:, None]
    spread = np.linalg.inv(slopes @ slopes.swapaxes(1, 2) + 1e-4 * np.eye(4, dtype=np.float32))
    solve = spread @ slopes
    warp = np.column_stack([(ends - starts)[:, ::-1], np.zeros_like(starts)])
    for _ in range(5):
        moved = places[0] + warp[:, 1:] @ shapes, places[1] + warp[:, :1]
        miss = _standardised(cv2.remap(right, *moved, cv2.INTER_LINEAR))[0] - patch
        step = (solve @ miss[..., None])[..., 0]
        warp -= step
    mismatch = np.einsum("ij,ij->i", miss, miss)
    # Blurred pixels are not independent: about one in four is.
    error = np.sqrt(4 * np.abs(spread[:, 0, 0]) * mismatch / len(down) + _LEAST_ERROR**2)
    good = (mismatch < 2 * (1 - _MIN_CORRELATION)) & (np.abs(step[:, 0]) < 0.1)
    good &= np.abs(warp[:, 2:]).max(axis=1) < _MAX_SKEW
    return starts + warp[:, 1::-1], np.where(good, error, np.inf)


def _standardised(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    patches = patches - patches.mean(axis=1, keepdims=True)
    contrast = np.linalg.norm(patches, axis=1, keepdims=True) + np.float32(1e-3)
    return patches / contrast, contrast
