"""Pictures of results: joints on the views, depth, and the skeleton in its scene. All are RGB."""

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

    def project(points: np.ndarray) -> np.ndarray:
        return (points - centre) @ _SCENE_VIEW.T * size / _SCENE_METRES + size / 2

    picture = np.full((size, size, 3), BACKGROUND, np.uint8)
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
    if np.isfinite(joints).all():
        for start, end in project(joints * (1, 1, 0))[BONES, :2].astype(int).tolist():
            cv2.line(picture, start, end, (60, 66, 78), size // 110, cv2.LINE_AA)
        draw_skeleton(picture, project(joints)[:, :2], np.ones(len(joints), bool))
    return picture


def caption(picture: np.ndarray, text: str) -> np.ndarray:
    """Write in a picture's top left corner, in place."""
    cv2.putText(
        picture, text, (8, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (235, 235, 235), 1, cv2.LINE_AA
    )
    return picture


def draw_skeleton(picture: np.ndarray, pixels: np.ndarray, shown: np.ndarray) -> None:
    """Draw the `shown` joints (22,) at their pixels (22, 2), and the bones between them."""
    points, colours = np.rint(pixels).astype(int).tolist(), JOINT_COLOURS.tolist()
    width = max(1, len(picture) // 160)
    for parent, child in BONES[shown[BONES].all(axis=1)]:
        cv2.line(picture, points[parent], points[child], colours[child], width, cv2.LINE_AA)
    for joint in np.flatnonzero(shown):
        cv2.circle(picture, points[joint], width + 2, colours[joint], cv2.FILLED, cv2.LINE_AA)
