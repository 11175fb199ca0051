"""Pictures of results: joints on the views, depth, and the skeleton in its scene. All are RGB."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.skeleton import BONES, JOINT_COLOURS
from ego_pose_ros.geometry.transforms import unit
from ego_pose_ros.records import BodyView

BACKGROUND = (24, 24, 28)
_FAR_METRES = 3.5
# The scene is seen from above and aside. Rows are the picture's right, down, and toward the viewer.
_SCENE_VIEW = (Rotation.from_euler("zx", (-125, -62), degrees=True).as_matrix()) * [[1], [-1], [1]]
_SCENE_METRES = 4.6
# A body alone is seen from lower and nearer.
_STAGE_VIEW = (Rotation.from_euler("zx", (-125, -72), degrees=True).as_matrix()) * [[1], [-1], [1]]
_STAGE_METRES, _STAGE_HEIGHT = 2.7, 0.95
_TILE_METRES = 0.5
_GRID = np.array([[(k, -7, 0), (k, 7, 0)] for k in range(-7, 8)]) * _TILE_METRES
_SHADOW, _TRAIL = (60, 66, 78), (120, 220, 140)
_LIGHT = unit(np.array([0.5, 0.2, 0.85]))


def draw_view(image: np.ndarray, view: BodyView, side: int) -> np.ndarray:
    """One virtual view with the joints that its camera sees."""
    picture = image.copy()
    draw_skeleton(
        picture, (view.joints[side] + 1) * len(image) / 2 - 0.5, view.confidence[side] > 0.5
    )
    return picture


def draw_range(ranges: np.ndarray, size: int) -> np.ndarray:
    """A range image, warm near and cold far."""
    levels = (255 * np.clip(1 - np.nan_to_num(ranges) / _FAR_METRES, 0, 1)).astype(np.uint8)
    picture = cv2.applyColorMap(levels, cv2.COLORMAP_TURBO)[..., ::-1].copy()
    picture[np.isnan(ranges)] = BACKGROUND
    return cv2.resize(picture, (size, size), interpolation=cv2.INTER_NEAREST)


def draw_scene(
    triangles: np.ndarray, joints: np.ndarray, centre: np.ndarray, size: int
) -> np.ndarray:
    """Triangles (F, 3, 3) and joints (22, 3), which may be NaN, round a point. All have z up."""
    project = _projection(_SCENE_VIEW, centre, _SCENE_METRES, size)
    picture = _backdrop(size).copy()
    normals = unit(np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]))
    warmth = np.clip(triangles[:, :, 2].mean(axis=1, keepdims=True) / 0.8, 0, 1)
    colours = (1 - warmth) * (110, 122, 140) + warmth * (200, 185, 160)
    colours *= 0.55 + 0.45 * np.clip(normals @ _LIGHT, 0, 1)[:, None]
    corners = project(triangles)
    # Far to near, without the backs of the near walls, which would hide the room.
    order = np.argsort(corners[..., 2].mean(axis=1))
    order = order[(normals @ _SCENE_VIEW[2])[order] > -0.2]
    for polygon, colour in zip(
        corners[order, :, :2].astype(np.int32), colours[order].tolist(), strict=True
    ):
        cv2.fillConvexPoly(picture, polygon, colour)
    _draw_figure(picture, project, joints, np.ones(len(joints), bool))
    return picture


def draw_stage(
    joints: np.ndarray, seen: np.ndarray, trail: np.ndarray, centre: np.ndarray, size: int
) -> np.ndarray:
    """Joints (22, 3), dim unless `seen`, and a trail (N, 3) above a grid. NaN is left out."""
    # On stairs the view rises with the body.
    height = np.clip(_STAGE_HEIGHT, centre[2] - 0.3, centre[2] + 0.9)
    project = _projection(_STAGE_VIEW, np.append(centre[:2], height), _STAGE_METRES, size)
    picture = _backdrop(size).copy()
    corner = np.round(centre / _TILE_METRES) * _TILE_METRES * (1, 1, 0)
    grid = project(np.vstack([_GRID, _GRID[..., [1, 0, 2]]]) + corner)
    cv2.polylines(picture, grid[..., :2].astype(np.int32), False, (42, 44, 52))
    for dot in project(trail[np.isfinite(trail[:, 0])])[:, :2].astype(np.int32).tolist():
        cv2.circle(picture, dot, 1, _TRAIL, cv2.FILLED)
    _draw_figure(picture, project, joints, seen)
    return picture


def caption(picture: np.ndarray, text: str) -> np.ndarray:
    """Write in a picture's top left corner, in place."""
    cv2.putText(
        picture, text, (8, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (235, 235, 235), 1, cv2.LINE_AA
    )
    return picture


def draw_skeleton(
    picture: np.ndarray, pixels: np.ndarray, shown: np.ndarray, brightness: float = 1.0
) -> None:
    """Draw the `shown` joints (22,) at their pixels (22, 2), and the bones between them."""
    points, colours = np.rint(pixels).astype(int).tolist(), (brightness * JOINT_COLOURS).tolist()
    width = max(1, len(picture) // 160)
    for parent, child in BONES[shown[BONES].all(axis=1)]:
        cv2.line(picture, points[parent], points[child], colours[child], width, cv2.LINE_AA)
    for joint in np.flatnonzero(shown):
        cv2.circle(picture, points[joint], width + 2, colours[joint], cv2.FILLED, cv2.LINE_AA)


def draw_body(picture: np.ndarray, pixels: np.ndarray, seen: np.ndarray) -> None:
    """Draw a whole skeleton, dim where it is not `seen`."""
    if not seen.all():
        draw_skeleton(picture, pixels, np.ones_like(seen), 0.55)
    draw_skeleton(picture, pixels, seen)


def _draw_figure(
    picture: np.ndarray,
    project: Callable[[np.ndarray], np.ndarray],
    joints: np.ndarray,
    seen: np.ndarray,
) -> None:
    if not np.isfinite(joints).all():
        return
    shadow = project(joints * (1, 1, 0))[BONES, :2].astype(np.int32)
    cv2.polylines(picture, shadow, False, _SHADOW, len(picture) // 110, cv2.LINE_AA)
    draw_body(picture, project(joints)[:, :2], seen)


def _projection(
    view: np.ndarray, centre: np.ndarray, metres: float, size: int
) -> Callable[[np.ndarray], np.ndarray]:
    return lambda points: (points - centre) @ view.T * size / metres + size / 2


@cache
def _backdrop(size: int) -> np.ndarray:
    return np.full((size, size, 3), BACKGROUND, np.uint8)
