"""Corners in the virtual view: finding them, and following them between images."""

from dataclasses import dataclass

import cv2
import numpy as np

from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import unit
from ego_pose_ros.geometry.virtual import HELMET_FROM_VIEW, view_resamplers, virtual_rig

SIZE = 384
# Inside the rim of a 150-degree lens, which would be a corner that moves with the camera.
_MAX_ANGLE = np.radians(73)
_WARP_GRID = 48
_KLT = {
    "winSize": (13, 13),
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 0.03),
}
_MAX_PATCH_ERROR = 22
_MAX_EPIPOLAR_PIXELS = 0.7
_RANGE_LIMITS = (0.35, 6.0)


@dataclass(frozen=True)
class View:
    """One camera's picture, ready for tracking."""

    image: np.ndarray  # uint8, contrast-normalised, and flat where not usable
    usable: np.ndarray  # uint8, nonzero on the static scene


class FeatureTracker:
    """Works in `rig`, the virtual twin of a real rig."""

    def __init__(self, real: Rig) -> None:
        self.rig = virtual_rig(real.baseline, SIZE)
        self._lens: Lens = self.rig.lenses[0]
        self._resamplers = view_resamplers(real, SIZE)
        disc = np.isfinite(self._lens.rays(_MAX_ANGLE)[..., 0])
        self._fields = [
            cv2.erode((disc & resampler.covered).astype(np.uint8), np.ones((5, 5), np.uint8))
            for resampler in self._resamplers
        ]
        self._warp_rays = self._lens.scaled(_WARP_GRID / SIZE).rays()

    def prepare(self, greys: list[np.ndarray], masks: np.ndarray) -> list[View]:
        """Both cameras' grey images as views, without the pixels under `masks` (2, n, n)."""
        views = []
        for grey, mask, resample, field in zip(
            greys, masks, self._resamplers, self._fields, strict=True
        ):
            image = resample(grey)
            mean = cv2.blur(image, (15, 15))
            contrast = cv2.add(cv2.blur(cv2.absdiff(image, mean), (21, 21)), 4)
            detail = cv2.subtract(image, mean, dtype=cv2.CV_16S)
            detail = cv2.divide(detail, contrast, scale=45, dtype=cv2.CV_16S)
            usable = field & cv2.resize((~mask).astype(np.uint8), (SIZE, SIZE))
            views.append(View(cv2.add(detail * usable, 128, dtype=cv2.CV_8U), usable))
        return views

    def follow(
        self, old: View, new: View, pixels: np.ndarray, guesses: np.ndarray, turn: np.ndarray
    ) -> np.ndarray:
        """Where pixels (N, 2) of `old` are in `new`, or NaN.

        `turn` is the expected `new_from_old` rotation of the helmet. The old image is turned by it
        first, since a head can turn 20 degrees between frames and KLT only knows shifts.
        """
        turn = HELMET_FROM_VIEW.T @ turn @ HELMET_FROM_VIEW
        coarse = np.nan_to_num(self._lens.project(self._warp_rays @ turn), nan=-SIZE)
        warp = cv2.resize(coarse.astype(np.float32), (SIZE, SIZE))
        turned = cv2.remap(old.image, warp, None, cv2.INTER_LINEAR, borderValue=128)
        starts = self._lens.project(self._lens.unproject(pixels) @ turn.T)
        return _track(turned, new, starts, guesses, levels=3)

    def new_points(
        self, views: list[View], taken: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` corners that both cameras see, away from the left pixels `taken`.

        Returns their pixels (2, N, 2) and helmet-frame positions (N, 3).
        """
        left, right = views
        free = cv2.erode(left.usable & right.usable, np.ones((9, 9), np.uint8))
        for x, y in taken[np.isfinite(taken[:, 0])].astype(int).tolist():
            cv2.circle(free, (x, y), 8, 0, cv2.FILLED)
        corners = cv2.goodFeaturesToTrack(left.image, count, 0.06, 8, mask=free, blockSize=5)
        starts = np.empty((0, 2)) if corners is None else corners.reshape(-1, 2).astype(float)
        rays = self._lens.unproject(starts) @ HELMET_FROM_VIEW.T
        centres = self.rig.helmet_from_camera[:, :3, 3]
        guesses = self.rig.project(centres[0] + 1.6 * rays)[1]
        pixels = np.stack([starts, _track(left.image, right, starts, guesses, levels=1)])

        # Both rays lie in one plane with the baseline, which is the y axis.
        both = self._lens.unproject(pixels) @ HELMET_FROM_VIEW.T
        across = np.linalg.norm(both[..., ::2], axis=-1)
        disparity = np.diff(both[..., 1] / across, axis=0)[0]
        distance = self.rig.baseline / np.maximum(disparity * across[0], 1e-6)
        points = centres[0] + rays * distance[:, None]
        miss = np.linalg.norm(unit(points - centres[1]) - both[1], axis=1) * self._lens.fx
        good = (
            (miss < _MAX_EPIPOLAR_PIXELS)
            & (distance > _RANGE_LIMITS[0])
            & (distance < _RANGE_LIMITS[1])
        )
        return pixels[:, good], points[good]


def _track(
    image: np.ndarray, target: View, starts: np.ndarray, guesses: np.ndarray, levels: int
) -> np.ndarray:
    found = np.full_like(starts, np.nan)
    live = np.flatnonzero(np.isfinite(starts + guesses).all(axis=1))
    if len(live):
        ends, status, error = cv2.calcOpticalFlowPyrLK(
            image,
            target.image,
            starts[live].astype(np.float32),
            guesses[live].astype(np.float32),
            maxLevel=levels,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
            **_KLT,
        )
        columns, rows = np.clip(np.nan_to_num(ends), 0, SIZE - 1).astype(int).T
        good = (
            (status.ravel() > 0)
            & (error.ravel() < _MAX_PATCH_ERROR)
            & (target.usable[rows, columns] > 0)
        )
        found[live[good]] = ends[good]
    return found
