"""Pictures of a calibration board through a known rig, by meeting each pixel's ray with it."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.lens import Lens
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.transforms import axes_from, invert, rigid

RIM = np.radians(92.5)
TEXELS = 60  # a square


def true_rig(baseline=0.12, roll=1.0):
    left = Lens(560, 540, 170.0, 170.6, 286.0, 265.0, (-0.03, 0.004, -0.001, 0.0001))
    right = Lens(560, 540, 167.0, 166.8, 272.0, 273.0, (-0.02, 0.002, -0.0005, 0.0))
    turn = Rotation.from_euler("xyz", (2, -3, roll), degrees=True).as_matrix()
    return Rig.from_stereo(left, right, invert(rigid(turn, (baseline, 0.0, 0.0))))


def board_poses(rig, count, rng, widest=82):
    """`helmet_from_board`, on a spiral out from the axis, at 20 to 30 cm and a little tilted."""
    off = np.radians(widest) * np.linspace(0, 1, count) ** 0.4
    turn = 2.4 * np.arange(count)
    away = np.column_stack([np.sin(off) * np.cos(turn), np.sin(off) * np.sin(turn), -np.cos(off)])
    facing = axes_from(away + rng.normal(0, 0.25, (count, 3)), rng.normal(size=(count, 3)))
    ranges = rng.uniform(0.18, 0.28, (count, 1)) + rig.baseline / 2 * np.abs(away[:, 1:2])
    return rigid(facing, away * ranges)


class Camera:
    def __init__(self, rig, side, board, room):
        self.lens, self.pose = rig.lenses[side], rig.helmet_from_camera[side]
        self.rays = np.nan_to_num(self.lens.scaled(2).rays(RIM)).astype(np.float32)
        self.light = 0.55 + 0.45 * self.rays[..., 2]
        self.light[~self.rays.any(axis=-1)] = 0
        squares = np.indices((board.rows + 1, board.columns + 1)).sum(axis=0) % 2
        plain = np.kron(squares, np.full((TEXELS, TEXELS), 255))
        pattern = board.pattern(TEXELS) if board.markers else plain
        paper = np.pad(pattern, TEXELS // 2, constant_values=255).astype(np.float32)
        # A dome of blotches, 2 m away.
        blotches = cv2.GaussianBlur(
            np.random.default_rng(0).random((500, 500), np.float32), (0, 0), 1.5
        )
        rays, centre = self.rays @ self.pose[:3, :3].T, self.pose[:3, 3]
        along = rays @ centre
        dome = centre + rays * (np.sqrt(along**2 + 4 - centre @ centre) - along)[..., None]
        spots = (250 + 200 * dome[..., :2] / (2 - dome[..., 2:])).astype(np.float32)
        self.room = 120 + 500 * room * (cv2.remap(blotches, spots, None, cv2.INTER_LINEAR) - 0.5)
        self.paper = cv2.GaussianBlur(25 + 0.8 * paper, (0, 0), 1)
        middle = (np.array(paper.shape[::-1]) - 1) / 2
        self.texels = np.diag([TEXELS / board.square] * 2 + [1.0])
        self.texels[:2, 2] = middle

    def __call__(self, helmet_from_board, rng):
        homography = (invert(self.pose) @ helmet_from_board)[:3, [0, 1, 3]]
        hits = cv2.transform(self.rays, self.texels @ np.linalg.inv(homography))
        x, y, ahead = cv2.split(hits)
        ahead = np.maximum(ahead, 1e-6)
        x, y = (np.clip(np.where(ahead > 1e-6, v / ahead, -9), -9, 9999) for v in (x, y))
        fine = cv2.remap(
            self.paper, x, y, cv2.INTER_LINEAR, self.room.copy(), cv2.BORDER_TRANSPARENT
        )
        fine *= self.light
        size = self.lens.width, self.lens.height
        image = cv2.GaussianBlur(cv2.resize(fine, size, interpolation=cv2.INTER_AREA), (0, 0), 0.6)
        image += 2 * rng.standard_normal(image.shape, np.float32)
        return np.clip(image, 0, 255).astype(np.uint8)


def photograph(rig, board, poses, rng, room=True):
    cameras = [Camera(rig, side, board, room) for side in range(2)]
    return [[camera(pose, rng) for camera in cameras] for pose in poses]


def worst_ray(found, true):
    """The largest angle, in degrees, between the rays that two lenses give a pixel."""
    rays = true.scaled(0.1).rays(RIM)
    rays = rays[np.isfinite(rays[..., 0])]
    return np.degrees(np.linalg.norm(found.unproject(true.project(rays)) - rays, axis=1).max())
