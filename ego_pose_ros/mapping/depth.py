"""Draws both cameras' range images from the surface and the floor."""

import numpy as np

from ego_pose_ros.geometry.transforms import apply
from ego_pose_ros.geometry.virtual import depth_rays
from ego_pose_ros.mapping.surface import MAX_RANGE, Surface

_FLAT_METRES = 0.05


def render(
    surface: Surface, floor_height: float, map_from_helmet: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`SceneDepth.range` and `filled` for cameras at `centres` (2, 3). The height may be NaN."""
    inside = np.isfinite(depth_rays()[..., 0])
    rays = depth_rays()[inside] @ map_from_helmet[:3, :3].T
    origins = apply(map_from_helmet, centres)[:, None]
    measured = surface.cast(origins, rays)
    descent = np.where(rays[:, 2] < 0, -rays[:, 2], np.nan)
    to_floor = (origins[..., 2] - floor_height) / descent
    holes = np.isinf(measured) & (to_floor > 0) & (to_floor < MAX_RANGE)
    # Where the surface is the floor, the plane is the better measure of it.
    flat = np.abs(measured - to_floor) * descent < _FLAT_METRES

    ranges = np.full((2, *inside.shape), np.inf, np.float32)
    filled = np.zeros(ranges.shape, bool)
    ranges[:, inside], filled[:, inside] = np.where(holes | flat, to_floor, measured), holes
    return np.where(np.isinf(ranges), np.nan, ranges), filled
