"""Corners in the virtual view: finding them, and following them between images."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import apply, unit
from ego_pose_ros.geometry.virtual import HELMET_FROM_VIEW, view_resamplers, virtual_rig

SIZE = 384
_MAX_ANGLE = np.radians(82)
# From here outward a dark region may be the lens's rim, whose corners move with the camera.
_RIM_ANGLE, _DARK = np.radians(70), 28
_SPACING = 10
_WARP_GRID = 64
_KLT = {
    "winSize": (9, 9),
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 0.01),
}
_MAX_PATCH_ERROR = 22
_EDGE_CELL, _SHADE_CELL = 4, 8
_TURNS = Rotation.from_rotvec(list(product(range(-15, 16, 5), repeat=3)), degrees=True).as_matrix()
_MIN_COHERENCE = 0.8
_MIN_SHADES = 20
_MAX_EPIPOLAR_PIXELS = 0.7
_RANGE_LIMITS = (0.35, 6.0)


@dataclass(frozen=True)
class View:
    """One camera's picture, ready for tracking."""

    image: np.ndarray  # uint8, contrast-normalised, and flat where not usable
    usable: np.ndarray  # uint8, nonzero on the static scene
    shades: np.ndarray  # a small, soft float32 copy of the picture; NaN where not usable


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
        self._rim_level = _DARK * np.isnan(self._lens.rays(_RIM_ANGLE)[..., 0]).astype(np.uint8)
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
            lit = (cv2.erode(mean, np.ones((15, 15), np.uint8)) >= self._rim_level).view(np.uint8)
            usable = field & lit & cv2.resize((~mask).astype(np.uint8), (SIZE, SIZE))
            sparse = np.s_[_SHADE_CELL // 2 :: _SHADE_CELL, _SHADE_CELL // 2 :: _SHADE_CELL]
            shades = np.where(usable[sparse], mean[sparse], np.float32(np.nan))
            views.append(View(cv2.add(detail * usable, 128, dtype=cv2.CV_8U), usable, shades))
        return views

    def follow(
        self,
        views: tuple[list[View], list[View]],
        pixels: np.ndarray,
        points: np.ndarray,
        motion: np.ndarray,
        levels: int,
    ) -> np.ndarray:
        """Where pixels (2, N, 2) of the first views are in the second, or NaN. They show `points`.

        `motion` is the helmet's expected `new_from_old`. The old images are first warped as a
        plane through the points would move: a head can turn 20 degrees between frames, and KLT
        only knows shifts.
        """
        old, new = views
        plane = _main_plane(points)
        homography = motion[:3, :3] + np.outer(motion[:3, 3], plane)
        homography = HELMET_FROM_VIEW.T @ homography @ HELMET_FROM_VIEW
        coarse = self._lens.project(self._warp_rays @ np.linalg.inv(homography).T)
        warp = cv2.resize(np.nan_to_num(coarse, nan=-SIZE).astype(np.float32), (SIZE, SIZE))
        starts = self._lens.project(self._lens.unproject(pixels) @ homography.T)
        guesses = self.rig.project(apply(motion, points))
        warped = [cv2.remap(v.image, warp, None, cv2.INTER_LINEAR, borderValue=128) for v in old]
        sides = zip(warped, new, starts, guesses, strict=True)
        return np.stack([_track(*side, levels) for side in sides])

    def search_turn(self, old: View, new: View, expected: np.ndarray) -> np.ndarray:
        """The helmet's `new_from_old` rotation, to within degrees, when KLT has lost it.

        It is the one within 15 degrees of `expected` under which the pictures look most alike.
        """
        lens = self._lens.scaled(1 / _SHADE_CELL)
        pixels = np.argwhere(np.isfinite(old.shades))[::4]
        if len(pixels) < _MIN_SHADES:
            return expected
        turns = _TURNS @ expected
        rays = lens.unproject(pixels[:, ::-1]) @ HELMET_FROM_VIEW.T @ turns.swapaxes(1, 2)
        spots = np.nan_to_num(lens.project(rays @ HELMET_FROM_VIEW), nan=-9).astype(np.float32)
        found = cv2.remap(new.shades, spots, None, cv2.INTER_LINEAR, borderValue=np.nan)
        differences = np.minimum(np.abs(found - old.shades[pixels[:, 0], pixels[:, 1]]), 30)
        # Unmatched pixels count as middling, so that a small overlap cannot win by luck.
        middling = np.nansum(differences) / (np.isfinite(differences).sum() + 1)
        return turns[np.nan_to_num(differences, nan=middling).sum(axis=1).argmin()]

    def match(
        self, views: list[View], pixels: np.ndarray, points: np.ndarray, levels: int
    ) -> np.ndarray:
        """Where left pixels (N, 2) are on the right, or NaN, given roughly their points."""
        left, right = self.rig.project(points)
        return _track(views[0].image, views[1], pixels, pixels + right - left, levels)

    def straight_edges(self, view: View) -> np.ndarray:
        """Bits of edges, (2, M, 3): the normal of each one's plane through the camera; its ray."""
        cells = (SIZE // _EDGE_CELL,) * 2
        x, y = (cv2.Scharr(view.image, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
        xx, yy, xy, usable = (
            cv2.blur(cv2.resize(values, cells, interpolation=cv2.INTER_AREA), (3, 3))
            for values in (x * x, y * y, x * y, view.usable * np.uint8(255))
        )
        straight = (np.hypot(xx - yy, 2 * xy) > _MIN_COHERENCE * (xx + yy)) & (usable == 255)
        angle = np.arctan2(2 * xy, xx - yy)[straight] / 2
        along = np.column_stack([-np.sin(angle), np.cos(angle)])
        middle = (np.argwhere(straight)[:, ::-1] + 0.5) * _EDGE_CELL - 0.5
        ends = self._lens.unproject(np.stack([middle - along, middle + along]))
        return unit(np.stack([np.cross(*ends), ends.sum(axis=0)])) @ HELMET_FROM_VIEW.T

    def new_points(
        self, views: list[View], taken: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` corners that both cameras see, away from the left pixels `taken`.

        Returns their pixels (2, N, 2) and helmet-frame positions (N, 3).
        """
        left, right = views
        free = cv2.erode(left.usable & right.usable, np.ones((9, 9), np.uint8))
        for x, y in taken[np.isfinite(taken[:, 0])].astype(int).tolist():
            cv2.circle(free, (x, y), _SPACING, 0, cv2.FILLED)
        corners = cv2.goodFeaturesToTrack(left.image, count, 0.06, _SPACING, mask=free, blockSize=5)
        starts = np.empty((0, 2)) if corners is None else corners.reshape(-1, 2).astype(float)
        rays = self._lens.unproject(starts) @ HELMET_FROM_VIEW.T
        centres = self.rig.helmet_from_camera[:, :3, 3]
        pixels = np.stack([starts, self.match(views, starts, centres[0] + 1.6 * rays, levels=1)])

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


def _main_plane(points: np.ndarray) -> np.ndarray:
    """The vector p with p . x = 1 on the plane that most points lie near."""
    weights = 1 / np.einsum("ij,ij->i", points, points)
    for _ in range(8):
        weighted = points.T * weights
        plane = np.linalg.solve(weighted @ points + 1e-6 * np.eye(3), weighted.sum(axis=1))
        weights = 1 / (1 + ((points @ plane - 1) / 0.05) ** 2)
    return plane


def spread_out(pixels: np.ndarray) -> np.ndarray:
    """Which of some pixels (N, 2) are the first in their cell of a grid."""
    cells = (pixels // _SPACING).astype(int) @ (1, SIZE)
    return np.isin(np.arange(len(cells)), np.unique(cells, return_index=True)[1])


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
