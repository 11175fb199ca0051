"""PoseTracker: stereo frames in, the wearer's skeleton out."""

import math
import os
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ego_pose_ros.choices import DEVICES
from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.skeleton import JOINT_COUNT, orientations
from ego_pose_ros.geometry.virtual import to_view, view_resamplers, virtual_lens
from ego_pose_ros.pose.lifting import Lifting, Sight
from ego_pose_ros.pose.manifest import RELEASED, ModelName
from ego_pose_ros.pose.model import Detections, Model, blind
from ego_pose_ros.records import BenchmarkFrame, BodyView, Pose, SceneDepth, Status

if TYPE_CHECKING:
    from ego_pose_ros.pose.released import ReleasedLifting

# A covered lens shows noise or a smooth glow: a thumbnail of it has no edges.
_THUMBNAIL = 24
_MIN_EDGE_LEVELS = 7
_MIN_BODY_SHARE = 0.03
# Furniture can pass for a body in the mask, but leaves heatmaps flatter than 99.9% of wearers do.
_MAX_LOG_SPREAD = -1.1
# A frame is aimed by the one before it or, if that is older, by a first look at itself.
_MAX_AIM_SECONDS = 0.25


class PoseTracker:
    """Tracks one wearer through one rig's frames, given in order.

    Args:
        rig: From `load_rig`.
        model: A model's folder, or a shipped model's name, such as `stereo_video`.
        threads: For the detector. 0 suits a computer that has other work: two, or one on two cores.
        device: `auto` takes a GPU where ONNX Runtime has a provider for one; `cpu` never does.
    """

    def __init__(
        self,
        rig: Rig,
        model: ModelName = None,
        threads: int = 2,
        device: str = DEVICES[0],
    ) -> None:
        # A second thread that has to queue for a core stalls the first, for whole frames.
        threads = threads or (2 if len(os.sched_getaffinity(0)) > 2 else 1)
        self._rig = rig
        self._model = Model(model, threads, device)
        self.device = self._model.detect.provider
        # Finer images gain nothing.
        self.pixels_per_radian = virtual_lens(self._model.detect.view_size).fx
        self._resamplers = view_resamplers(rig, self._model.detect.view_size)
        self._centre = np.isfinite(virtual_lens(_THUMBNAIL).rays(np.radians(55))[..., 0])
        self._lifting = open_lifting(self._model, rig, threads, device)
        self._stamp = -math.inf
        self._looked: Sight | None = None

    def reset(self) -> None:
        """Forget earlier frames and the wearer's bones.

        A stamp that does not advance does this by itself, and so does an empty helmet.
        """
        self._lifting.clear(wearer_too=True)
        self._looked = None

    def add_depth(self, scene: SceneDepth) -> None:
        """Use an earlier frame's depth from now on. Invalid or overdue depth is ignored."""
        self._lifting.add_scene(scene)

    def step(
        self,
        left: np.ndarray,
        right: np.ndarray,
        stamp: float,
        benchmark: BenchmarkFrame | None = None,
    ) -> Pose:
        """Track two RGB uint8 images (height, width, 3), taken at `stamp` seconds.

        For a camera that is dead, pass a black image. Only imported checkpoints use `benchmark`.
        """
        return self.follow(self.look(left, right, stamp, benchmark))

    def look(
        self,
        left: np.ndarray,
        right: np.ndarray,
        stamp: float,
        benchmark: BenchmarkFrame | None = None,
    ) -> Sight:
        """The first half of `step`. One other thread may run it, ahead of `follow`."""
        if not math.isfinite(stamp):
            raise InputError(f"The stamp is {stamp}. Pass the capture time in seconds.")
        views = self.virtual_views(left, right)
        blank = [self._is_blank(view) for view in views]
        last = self._aim_for(stamp)
        found, status = self._detect(views, blank, last)
        if last is None and status.has_skeleton and self._model.detect.aimed:
            found, status = self._detect(views, blank, found)
        both = None if any(blank) else views
        self._looked = Sight(stamp, (left, right), both, found, benchmark, status)
        return self._looked

    def follow(self, sight: Sight) -> Pose:
        """The second half of `step`."""
        stamp, found, status = sight.stamp, sight.found, sight.status
        if stamp <= self._stamp or status is Status.NO_WEARER:
            self._lifting.clear(wearer_too=True)
        self._stamp = stamp
        if status.has_skeleton:
            positions, sigma, used_depth = self._lifting.step(sight)
            positions = positions.astype(np.float32)
            turns = orientations(positions)
        else:
            self._lifting.clear(wearer_too=False)
            positions, turns, sigma = (np.full((JOINT_COUNT, *n), np.nan) for n in ((3,), (4,), ()))
            used_depth = False
        confidence = found.joints[..., 5]
        coordinates = to_view(found.joints[..., :3]).astype(np.float32)
        view = BodyView(stamp, coordinates, confidence, found.mask_logits > 0, positions)
        seen = (confidence.max(axis=0) > 0.5) & np.isfinite(sigma)
        return Pose(stamp, status, positions, turns, sigma, seen, used_depth, view)

    def virtual_views(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The images in the virtual view, RGB uint8 (2, size, size, 3)."""
        self._rig.check_images(left, right)
        return np.stack([self._resamplers[0](left), self._resamplers[1](right)])

    def _detect(
        self, views: np.ndarray, blank: list[bool], last: Detections | None
    ) -> tuple[Detections, Status]:
        if sum(blank) == 1:
            side = blank.index(True)
            found = self._model.detect(views[[1 - side] * 2], last)
            blind(found, side)
            found.mask_logits[side] = -1
        else:
            found = self._model.detect(views, last)
        return found, _status(found, np.logical_not(blank))

    def _aim_for(self, stamp: float) -> Detections | None:
        last = self._looked
        recent = last is not None and 0 < stamp - last.stamp < _MAX_AIM_SECONDS
        return last.found if last and recent and last.status.has_skeleton else None

    def _is_blank(self, view: np.ndarray) -> bool:
        # Averaging is quick only over whole pixels.
        grey = cv2.resize(cv2.cvtColor(view, cv2.COLOR_RGB2GRAY), (4 * _THUMBNAIL,) * 2)
        thumbnail = cv2.resize(grey, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
        edges = np.abs(cv2.Laplacian(thumbnail, cv2.CV_16S))[self._centre]
        return bool((edges >= _MIN_EDGE_LEVELS).mean() < 0.03)


def open_lifting(model: Model, rig: Rig, threads: int, device: str) -> "Lifting | ReleasedLifting":
    """What turns this model's detections into skeletons."""
    if model.manifest.lifter != RELEASED:
        return Lifting(model, rig.baseline)
    from ego_pose_ros.pose.released import ReleasedLifting

    return ReleasedLifting(model, rig, threads, device)


def _status(found: Detections, working: np.ndarray) -> Status:
    if not working.any():
        return Status.LENS_COVERED
    body_share = (found.mask_logits[working] > 0).mean(axis=(1, 2)).min()
    if body_share < _MIN_BODY_SHARE or found.joints[working, :, 4].mean() > _MAX_LOG_SPREAD:
        return Status.NO_WEARER
    return Status.TRACKING if working.all() else Status.ONE_CAMERA
