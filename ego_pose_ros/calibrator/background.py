"""Stereo matches in the room behind the board.

At the short range of a board, the cameras' convergence is hard to tell from their baseline: real
views that fit to a quarter of a pixel can leave it 0.4 degrees off. Far things settle it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ego_pose_ros.calibrator.views import View
from ego_pose_ros.geometry.flex import measure_flex
from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.matches import CornerMatcher
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import unit

_CELL_RADIANS = 0.02
_MAX_MISS_RADIANS = 0.007
_BOARD_MARGIN = 1.4


@dataclass(frozen=True)
class Background:
    """Points at unknown places that both cameras saw."""

    pixels: np.ndarray  # (2, N, 2)
    error: np.ndarray  # (N,) expected, in radians

    def misses(self, lenses: tuple[Lens, Lens], right_from_left: np.ndarray) -> np.ndarray:
        """Radians (N,) from each right ray to the plane of the left one and the baseline."""
        left, right = (lens.unproject(p) for lens, p in zip(lenses, self.pixels, strict=True))
        normals = unit(np.cross(right_from_left[:3, 3], left @ right_from_left[:3, :3].T))
        return np.einsum("ij,ij->i", normals, right)


NO_BACKGROUND = Background(np.empty((2, 0, 2)), np.empty(0))


def find_background(rig: Rig, views: Sequence[View]) -> Background:
    """Match what the views show beside the board. `rig` may be a degree or two off."""
    match = CornerMatcher(rig)
    frames = [match(*(_without_board(view, side) for side in range(2))) for view in views]
    if (flex := measure_flex(frames)) is None:
        return NO_BACKGROUND
    rays = np.concatenate([frame.rays for frame in frames], axis=1)
    local = rays @ rig.helmet_from_camera[:, :3, :3]
    pixels = np.stack([lens.project(local[side]) for side, lens in enumerate(rig.lenses)])
    found = Background(pixels, np.concatenate([frame.error for frame in frames]))
    misses = found.misses(rig.lenses, flex.mended(rig).right_from_left)
    near = np.flatnonzero(np.abs(misses) < _MAX_MISS_RADIANS)
    # A helmet on a table sees the same things in every view, and each counts once.
    kept = near[np.unique(rays[0, near] // _CELL_RADIANS, axis=0, return_index=True)[1]]
    return Background(pixels[:, kept], found.error[kept])


def _without_board(view: View, side: int) -> np.ndarray:
    """The image in RGB with the board black: its squares would be matched with one another."""
    grey, corners = view.greys[side].copy(), view.sightings[side].pixels
    if len(corners):
        outline = corners.mean(axis=0) + _BOARD_MARGIN * (corners - corners.mean(axis=0))
        cv2.fillConvexPoly(grey, cv2.convexHull(outline.astype(np.int32)), 0)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
