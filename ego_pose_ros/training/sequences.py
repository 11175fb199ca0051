"""Clips as the lifter meets them: through the exported detector's eyes."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from ego_pose_ros.geometry.transforms import advance, plane_in_source, twist_between
from ego_pose_ros.geometry.virtual import camera_centres, to_view
from ego_pose_ros.pose.model import DetectorSession
from ego_pose_ros.records import DEPTH_LAG_FRAMES, LIFTER_DEPTH_SIZE
from ego_pose_ros.simulation.clips import CLIP_FRAMES, Clip, read_view
from ego_pose_ros.training.augmentation import Remount, degrade, random_aperture


@dataclass(frozen=True)
class Sequences:
    """M clips of N frames."""

    baseline: np.ndarray  # (M,)
    positions: np.ndarray  # (M, N, 22, 3)
    floor: np.ndarray  # (M, N, 4) carried forward from the newest mapped frame, as it is live
    scene_range: np.ndarray  # (M, N, 2, h, w), 0 where unknown
    joints: np.ndarray  # (M, N, 2, 22, 5) as in `pose.model.Detections`
    features: np.ndarray  # (M, N, 2, F)

    @classmethod
    def join(cls, parts: list["Sequences"]) -> "Sequences":
        """Several sets as one."""
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


def detect(path: Path, clip: Clip, detector: DetectorSession, seed: int | None) -> Sequences:
    """Run the detector over a rendered clip. A seed gives it another tilt, side and camera."""
    rng = np.random.default_rng(seed)
    remount = Remount() if seed is None else _tilted(rng)
    aperture = random_aperture(rng)
    found = []
    for frame in range(CLIP_FRAMES):
        views = [remount.redraw(read_view(path, frame, side)[0]) for side in _sides(remount)]
        if seed is not None:
            views = [degrade(view, aperture, rng) for view in views]
        found.append(detector(np.stack(views)))
    return replace(
        _labels(clip, remount),
        joints=np.array([[pair.joints for pair in found]]),
        features=np.array([[pair.features for pair in found]], np.float16),
    )


def imitate(clips: list[Clip], detected: Sequences, seed: int) -> Sequences:
    """Detections for clips without images: the errors made on a similar rendered clip."""
    rng = np.random.default_rng(seed)
    wanted = Sequences.join([_labels(clip, _tilted(rng)) for clip in clips])
    poses = [s.positions[:, 2::4].reshape(len(s.baseline), -1) for s in (wanted, detected)]
    batches = np.array_split(poses[0], len(clips) // 1000 + 1)
    nearest = np.concatenate([cdist(batch, poses[1]).argmin(axis=1) for batch in batches])
    joints = detected.joints[nearest]
    joints[..., :3] += _exact_joints(wanted) - _exact_joints(detected)[nearest]
    return replace(wanted, joints=joints, features=detected.features[nearest])


def _exact_joints(sequences: Sequences) -> np.ndarray:
    centres = sequences.baseline[:, None, None, None, None] * camera_centres(1.0)[:, None]
    offsets = sequences.positions[:, :, None] - centres.astype(np.float32)
    log_range = np.log(np.linalg.norm(offsets, axis=-1, keepdims=True))
    return np.concatenate([to_view(offsets), log_range], -1, dtype=np.float32)


def _tilted(rng: np.random.Generator) -> Remount:
    # Only a turn about the line through both cameras leaves them a parallel pair.
    return replace(Remount.random(rng), roll=0, yaw=0)


def _sides(remount: Remount) -> list[int]:
    return [1, 0] if remount.mirror else [0, 1]


def _labels(clip: Clip, remount: Remount) -> Sequences:
    _, mapped, before = clip.map_from_helmet.swapaxes(0, 1)
    carried = advance(twist_between(before, mapped, 1), DEPTH_LAG_FRAMES)
    floor = plane_in_source(mapped[:, 2], carried)
    floor[:, :3] = floor[:, :3] @ remount.matrix.T
    ranges = clip.scene_range[:, _sides(remount)].astype(np.float32)
    ranges = np.array(
        [[remount.redraw(view, LIFTER_DEPTH_SIZE) for view in pair] for pair in ranges]
    )
    return Sequences(
        baseline=clip.baseline[None].astype(np.float32),
        positions=(clip.positions[None, :, remount.joint_order] @ remount.matrix.T).astype(
            np.float32
        ),
        floor=floor[None].astype(np.float32),
        scene_range=np.nan_to_num(ranges[None]).astype(np.float16),
        joints=np.empty(0),
        features=np.empty(0),
    )
