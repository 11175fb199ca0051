"""The recent past that the lifter looks at: detections, and scene depth as it arrives."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from ego_pose_ros.geometry.transforms import advance, invert, plane_in_source
from ego_pose_ros.pose.model import Detections, LifterInput, match_wrists
from ego_pose_ros.records import (
    LIFTER_DEPTH_SIZE,
    PATH_FRAMES,
    WINDOW_FRAMES,
    WINDOW_STEP_SECONDS,
    SceneDepth,
)

_AGES = WINDOW_STEP_SECONDS * np.arange(PATH_FRAMES)[::-1]
# The floor is carried forward at constant velocity, which a head does not keep for longer.
_MAX_FLOOR_AGE = 0.21
_SAME_STAMP = 1e-5
_NO_DEPTH = np.zeros((2, LIFTER_DEPTH_SIZE, LIFTER_DEPTH_SIZE), np.float32)
_NO_MATCHES = np.zeros((2, 2, 2), np.float32)


@dataclass
class _Frame:
    stamp: float
    joints: np.ndarray
    features: np.ndarray
    heatmaps: np.ndarray | None
    descriptors: np.ndarray
    wrist_matches: np.ndarray
    scene_range: np.ndarray | None = None


class Window:
    """Chooses frames by time, so that any frame rate gives the lifter the same span."""

    def __init__(
        self, baseline: float, frames: int = WINDOW_FRAMES, heatmaps: bool = False
    ) -> None:
        self._length, self._with_heatmaps = frames, heatmaps
        self._baseline = np.array([baseline], np.float32)
        self._frames: deque[_Frame] = deque()
        # An unbroken run of valid scenes, so that their odometry fits together.
        self._scenes: deque[SceneDepth] = deque()

    def clear(self) -> None:
        """Forget everything."""
        self._frames.clear()
        self._scenes.clear()

    def add_frame(self, stamp: float, found: Detections, views: np.ndarray | None = None) -> None:
        """Append a frame that is later than the others. With both `views`, match its wrists."""
        joints, baseline = found.joints, float(self._baseline[0])
        matches = _NO_MATCHES if views is None else match_wrists(views, joints, baseline)
        parts = found.features, found.heatmaps, found.descriptors
        self._frames.append(_Frame(stamp, joints, *parts, matches))
        while self._frames[0].stamp < stamp - WINDOW_STEP_SECONDS * max(
            self._length, WINDOW_FRAMES
        ):
            self._frames.popleft()

    def add_scene(self, scene: SceneDepth) -> None:
        """Join depth to the frame with its stamp, if that is still here."""
        frame = next((f for f in self._frames if abs(f.stamp - scene.stamp) < _SAME_STAMP), None)
        if frame is None:
            return
        numbers = [*scene.floor, *scene.twist, *scene.odom_from_helmet.ravel()]
        usable = scene.valid and np.isfinite(numbers).all()
        frame.scene_range = _shrink(scene.range) if usable else None
        if self._scenes and scene.stamp <= self._scenes[-1].stamp:
            return
        if not usable:
            self._scenes.clear()
            return
        self._scenes.append(scene)
        while self._scenes[0].stamp < scene.stamp - _AGES[0]:
            self._scenes.popleft()

    def lifter_input(self) -> LifterInput:
        """The window that ends at the newest frame."""
        stamps = [frame.stamp for frame in self._frames]
        frames = [self._frames[index] for index in nearest_frames(stamps, self._length)]
        floor, now_from_past = np.zeros(4), np.zeros((PATH_FRAMES, 3, 4))
        if self._scenes and stamps[-1] - self._scenes[-1].stamp < _MAX_FLOOR_AGE:
            floor, now_from_past = self._path(stamps[-1] - _AGES)
        return LifterInput(
            joints=np.array([[frame.joints for frame in frames]]),
            features=np.array([[frame.features for frame in frames]]),
            scene_range=np.array(
                [[_NO_DEPTH if f.scene_range is None else f.scene_range for f in frames]]
            ),
            depth_valid=np.array([[f.scene_range is not None for f in frames]]) & floor.any(),
            floor=floor[None].astype(np.float32),
            now_from_past=now_from_past[None].astype(np.float32),
            baseline=self._baseline,
            wrist_matches=np.array([[frame.wrist_matches for frame in frames]]),
            descriptors=frames[-1].descriptors[None],
            heatmaps=np.array([[f.heatmaps for f in frames]]) if self._with_heatmaps else None,
        )

    def _path(self, stamps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The floor at the last stamp, and the helmet's pose at each; zeros before the scenes."""
        gaps = stamps[:, None] - [scene.stamp for scene in self._scenes]
        nearest = np.abs(gaps).argmin(axis=1)
        scenes, gaps = [self._scenes[index] for index in nearest], gaps[range(len(gaps)), nearest]
        steps = advance(np.array([scene.twist for scene in scenes]) * gaps[:, None], 1)
        poses = np.array([scene.odom_from_helmet for scene in scenes]) @ steps
        known = (gaps > -WINDOW_STEP_SECONDS / 2)[:, None, None]
        return plane_in_source(scenes[-1].floor, steps[-1]), (invert(poses[-1]) @ poses)[
            :, :3
        ] * known


def nearest_frames(stamps: list[float], length: int) -> np.ndarray:
    """The rows of a window that ends at the last stamp. The oldest pads a short history."""
    return np.abs(stamps[-1] - _AGES[-length:, None] - stamps).argmin(axis=1)


def _shrink(ranges: np.ndarray) -> np.ndarray:
    """Range images at the lifter's size: the mean of each block that is mostly known, else 0."""
    block = ranges.shape[-1] // LIFTER_DEPTH_SIZE
    blocks = ranges.reshape(2, LIFTER_DEPTH_SIZE, block, LIFTER_DEPTH_SIZE, block)
    known = np.isfinite(blocks) & (blocks > 0)
    count = known.sum(axis=(2, 4))
    mean = np.where(known, blocks, 0).sum(axis=(2, 4)) / np.maximum(count, 1)
    return np.where(2 * count >= block**2, mean, 0).astype(np.float32)
