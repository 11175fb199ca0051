"""The wearer's 2D joints in one camera's image."""

from dataclasses import dataclass

import numpy as np

from ego_pose_ros.geometry.lens import Lens, angle_from_axis
from ego_pose_ros.geometry.rig import Rig, check_rgb
from ego_pose_ros.geometry.transforms import rigid, unit
from ego_pose_ros.geometry.virtual import HELMET_FROM_VIEW, view_resamplers
from ego_pose_ros.pose.manifest import ModelName
from ego_pose_ros.pose.model import Model

# With no earlier frame, each pass aims the next.
_PASSES = 3


@dataclass(frozen=True)
class ImageJoints:
    """The joints of `JOINT_NAMES` in one image. Hidden joints are located too."""

    pixels: np.ndarray  # (22, 2) column and row; finite, but they may miss the image
    confidence: np.ndarray  # (22,) the chance that the joint is visible; 0 off the image


class ViewDetector:
    """Finds joints in single images, each by itself.

    Args:
        calibration: A rig, or one lens, for which the wearer is taken to be at the bottom.
        side: The rig's camera that took the images: 0 is left and 1 is right.
        model: A model's folder, or a shipped model's name.
    """

    def __init__(self, calibration: Lens | Rig, side: int = 0, model: ModelName = None) -> None:
        self._detect = Model(model, threads=1).detect
        if isinstance(calibration, Rig):
            self._lens = calibration.lenses[side]
            self._helmet_from_camera = calibration.helmet_from_camera[side, :3, :3]
        else:
            self._lens, self._helmet_from_camera = calibration, HELMET_FROM_VIEW

    def __call__(self, image: np.ndarray) -> ImageJoints:
        """Run on RGB uint8 (height, width, 3), of the calibrated size or scaled from it."""
        check_rgb(image, "The image")
        lens = self._lens.resized(image.shape[1], image.shape[0])
        twins = Rig((lens, lens), rigid(np.stack([self._helmet_from_camera] * 2)))
        view = view_resamplers(twins, self._detect.view_size)[0](image)
        # The detector mirrors its second view, so the same view twice gives two estimates.
        views, found = np.stack([view, view]), None
        for _ in range(_PASSES):
            found = self._detect(views, found)
            rays, seen = merge_estimates(found.joints)
        rays = rays @ self._helmet_from_camera
        pixels = lens.project(_within(rays, lens.max_angle))
        return ImageJoints(pixels, seen * lens.contains(lens.project(rays)))


def merge_estimates(joints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit rays (22, 3) and chance seen (22,) from the detector's joints (2, 22, 6).

    Each estimate counts by the inverse of its heatmap's variance.
    """
    weights = np.exp(-2 * joints[..., 4:5].astype(float))
    merged = (weights * joints).sum(axis=0) / weights.sum(axis=0)
    return unit(merged[:, :3]), merged[:, 5]


def _within(rays: np.ndarray, limit: float) -> np.ndarray:
    """Bend rays that a lens's model cannot describe back to just inside its limit."""
    angle = np.minimum(angle_from_axis(rays), limit - 1e-6)[:, None]
    return np.hstack([unit(rays[:, :2]) * np.sin(angle), np.cos(angle)])
