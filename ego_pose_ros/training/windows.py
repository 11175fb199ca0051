"""The lifter's examples: causal windows, with depth as late and as flawed as the mapper's."""

import numpy as np
from torch.utils.data import Dataset

from ego_pose_ros.geometry.skeleton import MIRRORED
from ego_pose_ros.geometry.transforms import unit
from ego_pose_ros.pose.model import LifterInput, blind, with_rays
from ego_pose_ros.records import PATH_FRAMES, WINDOW_FRAMES
from ego_pose_ros.simulation.clips import CLIP_FRAMES
from ego_pose_ros.training.paths import path_to
from ego_pose_ros.training.sequences import Sequences

_NO_MAPPING_SHARE = 0.2
_ONE_CAMERA_SHARE = 0.3  # of those
_LOST_FRAME_SHARE = 0.15
_MIRROR = np.array([1, -1, 1, 1], np.float32)
# The first frames of a clip give windows padded with its first, as at start-up. A few suffice.
_LAST_FRAMES = (
    0,
    2,
    3,
    *range(WINDOW_FRAMES - 1, CLIP_FRAMES),
    *range(WINDOW_FRAMES - 1, CLIP_FRAMES),
)


class Windows(Dataset[dict[str, np.ndarray]]):
    """Windows of sequences. As with `Views`, the index seeds the augmentation."""

    def __init__(self, sequences: Sequences, augment: bool) -> None:
        self._sequences, self._augment = sequences, augment
        self._joints = np.stack([with_rays(joints) for joints in sequences.joints])

    def __len__(self) -> int:
        return len(self._joints) * len(_LAST_FRAMES)

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        data = self._sequences
        clip, choice = divmod(index % len(self), len(_LAST_FRAMES))
        last = _LAST_FRAMES[choice]
        steps = np.arange(last - PATH_FRAMES + 1, last + 1)
        frames = np.maximum(steps[-WINDOW_FRAMES:], 0)
        path = path_to(data.assumed[clip, last], data.poses[clip, np.maximum(steps, 0)])
        window = LifterInput(
            joints=self._joints[clip, frames],
            features=data.features[clip, frames].astype(np.float32),
            scene_range=data.scene_range[clip, frames].astype(np.float32),
            depth_valid=frames < last,
            floor=data.assumed[clip, last, 2] * (last > 0),
            now_from_past=path * ((steps >= 0) & (last > 0))[:, None, None],
            baseline=np.array(data.baseline[clip]),
        )
        positions = data.positions[clip, last]
        if self._augment:
            rng = np.random.default_rng(index)
            if rng.random() < 0.5:
                window, positions = mirrored(window), positions[MIRRORED] * _MIRROR[:3]
            _spoil(window, rng)
        return {**window._asdict(), "positions": positions}


def mirrored(window: LifterInput) -> LifterInput:
    """One window with left and right swapped. The detector sees a right view mirrored already."""
    joints = window.joints[:, ::-1, MIRRORED]
    joints[..., 1] *= -1
    return window._replace(
        joints=joints,
        features=window.features[:, ::-1].copy(),
        scene_range=window.scene_range[:, ::-1, :, ::-1].copy(),
        floor=window.floor * _MIRROR,
        now_from_past=window.now_from_past * _MIRROR * _MIRROR[:3, None],
    )


def _spoil(window: LifterInput, rng: np.random.Generator) -> None:
    """Add fresh detection noise, calibration error and the mapper's faults, in place."""
    rays, log_spread = window.joints[..., :3], window.joints[..., 4:5]
    jitter = rng.standard_normal(window.joints.shape, np.float32)
    jitter += rng.standard_normal(window.joints.shape[1:], np.float32)
    rays[...] = unit(rays + 0.15 * np.exp(log_spread) * jitter[..., :3])
    window.joints[..., 3:] += jitter[..., 3:] * (0.015, 0.08, 0.04)

    x, y, z = rng.normal(0, np.radians(0.2), 3)
    window.joints[:, 1, :, :3] @= np.array([[1, z, -y], [-z, 1, x], [y, -x, 1]], np.float32)
    window.baseline[...] *= rng.normal(1, 0.01)

    mapping = rng.random() > _NO_MAPPING_SHARE
    window.depth_valid[...] &= mapping & (rng.random(WINDOW_FRAMES) > _LOST_FRAME_SHARE)
    window.floor[...] *= mapping
    window.now_from_past[...] *= mapping
    if not mapping and rng.random() < _ONE_CAMERA_SHARE:
        blind(window.joints, window.features, int(rng.integers(2)))
    scale = rng.normal(1, 0.015)
    if window.floor.any():
        window.floor[:3] = unit(window.floor[:3] + rng.normal(0, 0.012, 3))
        window.floor[3] *= scale
    noise = rng.random(window.scene_range.shape[1:], np.float32)
    known = (noise > rng.uniform(0, 0.3)) & (window.scene_range < rng.uniform(2.5, 6))
    window.scene_range[...] *= known * (scale + 0.1 * (noise - 0.55))
