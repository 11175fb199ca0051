"""PoseTracker: stereo frames in, the wearer's skeleton out."""

import math
import os
from pathlib import Path

import cv2
import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.skeleton import JOINT_COUNT, orientations
from ego_pose_ros.geometry.virtual import view_resamplers, virtual_lens
from ego_pose_ros.pose.model import SHIPPED_MODEL, Detections, Model
from ego_pose_ros.pose.window import Window
from ego_pose_ros.records import BodyView, Pose, SceneDepth, Status

# A covered lens shows noise or a smooth glow: a thumbnail of it has no edges.
_THUMBNAIL = 24
_MIN_EDGE_LEVELS = 7
_MIN_BODY_SHARE = 0.03
# Furniture can pass for a body in the mask, but leaves heatmaps flatter than 99.9% of wearers do.
_MAX_LOG_SPREAD = -1.1


class PoseTracker:
    """Tracks one wearer through one rig's frames, given in order.

    Args:
        rig: From `load_rig`.
        model: A model folder; the shipped model by default.
        threads: For the detector.
    """

    def __init__(
        self, rig: Rig, model: str | os.PathLike[str] | None = None, threads: int = 2
    ) -> None:
        self._rig = rig
        self._model = Model(Path(model or SHIPPED_MODEL), threads)
        self._resamplers = view_resamplers(rig, self._model.detect.view_size)
        self._centre = np.isfinite(virtual_lens(_THUMBNAIL).rays(np.radians(55))[..., 0])
        self._window = Window(rig.baseline)

    def reset(self) -> None:
        """Forget earlier frames. A stamp that goes back does this by itself."""
        self._window.clear()

    def add_depth(self, scene: SceneDepth) -> None:
        """Use an earlier frame's depth from now on. Invalid or overdue depth is ignored."""
        self._window.add_scene(scene)

    def step(self, left: np.ndarray, right: np.ndarray, stamp: float) -> Pose:
        """Track two RGB uint8 images (height, width, 3), taken at `stamp` seconds."""
        if not math.isfinite(stamp):
            raise InputError(f"The stamp is {stamp}. Pass the capture time in seconds.")
        views = self.virtual_views(left, right)
        found = self._model.detect(views)
        status = self._status(views, found)
        if status is Status.TRACKING:
            self._window.add_frame(stamp, found)
            window = self._window.lifter_input()
            positions, sigma = self._model.lift(window)
            turns, used_depth = orientations(positions), bool(window.floor.any())
        else:
            self.reset()
            positions, turns, sigma = (np.full((JOINT_COUNT, *n), np.nan) for n in ((3,), (4,), ()))
            used_depth = False
        confidence = found.joints[..., 4]
        view = BodyView(stamp, found.joints[..., :2], confidence, found.mask_logits > 0, positions)
        seen = (confidence.max(axis=0) > 0.5) & np.isfinite(sigma)
        return Pose(stamp, status, positions, turns, sigma, seen, used_depth, view)

    def virtual_views(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The images as the detector sees them, RGB uint8 (2, size, size, 3)."""
        self._rig.check_images(left, right)
        return np.stack([self._resamplers[0](left), self._resamplers[1](right)])

    def _status(self, views: np.ndarray, found: Detections) -> Status:
        for image in views:
            grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
            thumbnail = cv2.resize(grey, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
            edges = np.abs(cv2.Laplacian(thumbnail, cv2.CV_16S))[self._centre]
            if (edges >= _MIN_EDGE_LEVELS).mean() < 0.03:
                return Status.LENS_COVERED
        body_share = (found.mask_logits > 0).mean(axis=(1, 2)).min()
        if body_share < _MIN_BODY_SHARE or found.joints[..., 3].mean() > _MAX_LOG_SPREAD:
            return Status.NO_WEARER
        return Status.TRACKING
