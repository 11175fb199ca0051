"""The lifter's examples: causal windows of clips, with depth as late as the mapper's."""

from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from torch.utils.data import Dataset

from ego_pose_ros.geometry.skeleton import MIRRORED
from ego_pose_ros.pose.model import LifterInput
from ego_pose_ros.records import PATH_FRAMES, WINDOW_FRAMES
from ego_pose_ros.simulation.clips import CLIP_FRAMES
from ego_pose_ros.training.paths import path_to
from ego_pose_ros.training.sequences import HEATMAP_LEVELS, mapped

_MIRROR = np.array([1, -1, 1, 1], np.float32)
# The first frames of a clip give windows padded with its first, as at start-up. A few suffice.
_LAST_FRAMES = (*range(CLIP_FRAMES), *range(WINDOW_FRAMES - 1, CLIP_FRAMES))


class Windows(Dataset[dict[str, np.ndarray]]):
    """For a lifter with these `inputs`, windows of `length` frames and their true `positions`.

    As with `Views`, the index seeds the augmentation.
    """

    def __init__(
        self, detections: dict[str, Path], inputs: tuple[str, ...], length: int, augment: bool
    ) -> None:
        self._paths, self._inputs, self._length, self._augment = detections, inputs, length, augment
        self._clips = np.flatnonzero(mapped(detections["worn"]))

    def __len__(self) -> int:
        return len(self._clips) * len(_LAST_FRAMES)

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        row, choice = divmod(index % len(self), len(_LAST_FRAMES))
        clip = {key: mapped(path)[self._clips[row]] for key, path in self._paths.items()}
        last = _LAST_FRAMES[choice]
        steps = np.arange(last - PATH_FRAMES + 1, last + 1)
        frames, tracked = np.maximum(steps[-self._length :], 0), clip["mapped"] and last > 0
        path = path_to(clip["assumed"][last], clip["map_from_helmet"][np.maximum(steps, 0), 0])
        scene_range = clip["scene_range"][frames].astype(np.float32)
        window = LifterInput(
            joints=clip["joints"][frames],
            features=clip["features"][frames].astype(np.float32),
            scene_range=scene_range,
            depth_valid=(frames < last) & scene_range.any(axis=(1, 2, 3)),
            floor=clip["assumed"][last, 2] * tracked,
            now_from_past=path * ((steps >= 0) & tracked)[:, None, None],
            baseline=np.array(clip["baseline"]),
            wrist_matches=clip["wrist_matches"][frames],
            descriptors=clip["descriptors"][last].astype(np.float32),
        )
        if "heatmaps" in self._inputs:
            stereo_range = clip["stereo_range"][last].astype(np.float32)
            window = window._replace(heatmaps=clip["heatmaps"][frames], stereo_range=stereo_range)
        positions = clip["positions"][frames]
        if self._augment:
            rng = np.random.default_rng(index)
            if rng.random() < 0.5:
                window, positions = mirrored(window), positions[:, MIRRORED] * _MIRROR[:3]
            if window.heatmaps is None:
                positions = positions @ _refit(window, rng)
        window.scene_range[~window.depth_valid] = 0
        if window.heatmaps is not None:
            window = window._replace(heatmaps=window.heatmaps * np.float32(1 / HEATMAP_LEVELS))
        parts = {key: part for key, part in window._asdict().items() if part is not None}
        return parts | {"positions": positions}


def mirrored(window: LifterInput) -> LifterInput:
    """One window with left and right swapped. The detector sees a right view mirrored already."""
    joints = window.joints[:, ::-1, MIRRORED]
    joints[..., 1] *= -1
    if window.heatmaps is not None and window.stereo_range is not None:
        window = window._replace(
            heatmaps=window.heatmaps[:, ::-1, :, :, ::-1].take(MIRRORED, axis=2),
            stereo_range=window.stereo_range[::-1, :, ::-1].copy(),
        )
    if window.wrist_matches is not None and window.descriptors is not None:
        window = window._replace(
            wrist_matches=window.wrist_matches[:, ::-1, ::-1].copy(),
            descriptors=window.descriptors[::-1].take(MIRRORED, axis=1),
        )
    return window._replace(
        joints=joints,
        features=window.features[:, ::-1].copy(),
        scene_range=window.scene_range[:, ::-1, :, ::-1].copy(),
        floor=window.floor * _MIRROR,
        now_from_past=window.now_from_past * _MIRROR * _MIRROR[:3, None],
    )


def _refit(window: LifterInput, rng: np.random.Generator) -> np.ndarray:
    """Scale the whole scene and tilt the cameras a little, in place, so that no window recurs.

    Returns the matrix (3, 3) that takes rows of helmet-frame points along.
    """
    scale = np.float32(np.exp(rng.normal(0, 0.04)))
    turn = Rotation.from_euler("y", rng.normal(0, 0.05)).as_matrix().astype(np.float32)
    window.joints[..., :3] @= turn
    if window.wrist_matches is not None:
        # The pictures stay the same, and so do the detector's ranges. Only stereo shows the scale.
        window.wrist_matches[..., 0] += np.log(scale)
    window.floor[:3] @= turn
    window.now_from_past[...] = turn.T @ window.now_from_past
    window.now_from_past[..., :3] @= turn
    for metres in (
        window.floor[3:],
        window.now_from_past[..., 3],
        window.scene_range,
        window.baseline,
    ):
        metres *= scale
    return scale * turn
