"""Clips as the lifter meets them: through the exported detector's eyes."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from ego_pose_ros.geometry.transforms import rigid
from ego_pose_ros.pose.model import DetectorSession
from ego_pose_ros.records import LIFTER_DEPTH_SIZE
from ego_pose_ros.simulation.clips import CLIP_FRAMES, Clip, read_view
from ego_pose_ros.training.augmentation import Remount, degrade, random_aperture
from ego_pose_ros.training.paths import carried_forward


@dataclass(frozen=True)
class Sequences:
    """M clips of N frames."""

    baseline: np.ndarray  # (M,)
    positions: np.ndarray  # (M, N, 22, 3)
    poses: np.ndarray  # (M, N, 4, 4) map_from_helmet
    assumed: np.ndarray  # (M, N, 4, 4) the same, carried forward from the newest mapped frame
    scene_range: np.ndarray  # (M, N, 2, h, w), 0 where unknown
    joints: np.ndarray  # (M, N, 2, 22, 5) as in `pose.model.Detections`
    features: np.ndarray  # (M, N, 2, F)

    @classmethod
    def join(cls, parts: list["Sequences"]) -> "Sequences":
        """Several sets as one."""
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


def detect(path: Path, clip: Clip, detector: DetectorSession, seed: int | None) -> Sequences:
    """Run the detector over a clip. A seed gives it another tilt and camera."""
    rng = np.random.default_rng(seed)
    # Only a turn about the line through both cameras leaves them a parallel pair.
    remount = Remount(pitch=0 if seed is None else Remount.random(rng).pitch)
    aperture = random_aperture(rng)
    found = []
    for frame in range(CLIP_FRAMES):
        views = [remount.redraw(read_view(path, frame, side)[0]) for side in range(2)]
        if seed is not None:
            views = [degrade(view, aperture, rng) for view in views]
        found.append(detector(np.stack(views)))

    poses = clip.map_from_helmet @ rigid(remount.matrix.T)
    ranges = [
        [remount.redraw(view, LIFTER_DEPTH_SIZE) for view in pair]
        for pair in clip.scene_range.astype(np.float32)
    ]
    return Sequences(
        baseline=np.array([clip.baseline], np.float32),
        positions=np.array([clip.positions @ remount.matrix.T], np.float32),
        poses=np.array([poses[:, 0]], np.float32),
        assumed=np.array([carried_forward(poses)], np.float32),
        scene_range=np.nan_to_num(np.array([ranges], np.float16)),
        joints=np.array([[pair.joints for pair in found]]),
        features=np.array([[pair.features for pair in found]], np.float16),
    )
