"""Runs an imported checkpoint as its authors do: on whole images, with no filter after it."""

from collections import deque

import numpy as np
from PIL import Image

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.derived_joints import complete
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.skeleton import JOINT, JOINT_COUNT
from ego_pose_ros.geometry.transforms import apply, rigid
from ego_pose_ros.pose.lifting import Lifted, Sight
from ego_pose_ros.pose.manifest import HEATMAPS_FILE
from ego_pose_ros.pose.model import Model, open_network
from ego_pose_ros.pose.window import nearest_frames
from ego_pose_ros.recordings.unrealego import BENCHMARK_JOINTS
from ego_pose_ros.records import WINDOW_FRAMES, WINDOW_STEP_SECONDS, SceneDepth

_IMAGE_SIZE, _DEPTH_SIZE = 256, 64
# The networks give no measure of doubt. This is about the paper's error on real people.
_SIGMA = 0.1


class ReleasedLifting:
    """Stands in for `Lifting`. The checkpoints know one rig, and only Metashape's depth."""

    def __init__(self, model: Model, rig: Rig, threads: int, device: str) -> None:
        self._helmet_from_device = rigid(rig.helmet_from_camera[0, :3, :3])
        if self._helmet_from_device[1, 0] < 0.9:
            raise InputError(
                f"{model.folder} knows only UnrealEgo's rig, whose pictures have the wearer at the "
                "top. Use a model from `ego-pose train`, or the default, on any other."
            )
        self._heatmaps = open_network(model.folder / HEATMAPS_FILE, threads, device)
        self._lifter = model.lifter
        self._frames: deque[tuple[float, dict[str, np.ndarray]]] = deque()

    def clear(self, wearer_too: bool) -> None:
        """Forget earlier frames."""
        self._frames.clear()

    def add_scene(self, scene: SceneDepth) -> None:
        """Our mapping's depth is of no use: the scale of the checkpoints' is not published."""

    def step(self, sight: Sight) -> Lifted:
        """Lift the next frame. The six joints that the networks lack are derived."""
        pairs = np.array([[_resized(image, _IMAGE_SIZE) for image in sight.images]])
        heatmaps, features = self._heatmaps.run(None, {"pairs": pairs})
        maps = sight.benchmark.metashape() if sight.benchmark else None
        depth = np.zeros((1, 2, 2, _DEPTH_SIZE, _DEPTH_SIZE), np.float32)
        if maps is not None:
            depth[0] = [
                [_resized(m[side], _DEPTH_SIZE) / 127.5 - 1 for m in maps] for side in (0, 1)
            ]
        valid = np.array([maps is not None])
        frame = {"heatmaps": heatmaps, "features": features, "depth": depth, "valid": valid}
        self._frames.append((sight.stamp, frame))
        while self._frames[0][0] < sight.stamp - WINDOW_FRAMES * WINDOW_STEP_SECONDS:
            self._frames.popleft()

        chosen = nearest_frames([stamp for stamp, _ in self._frames], WINDOW_FRAMES)
        window = {key: np.stack([self._frames[i][1][key] for i in chosen], 1) for key in frame}
        (found,) = self._lifter.run(None, window)
        placed = sight.benchmark.helmet_from_device if sight.benchmark else self._helmet_from_device
        positions = np.full((1, JOINT_COUNT, 3), np.nan)
        positions[:, [JOINT[name] for name in BENCHMARK_JOINTS]] = apply(placed, found)
        sigma = np.full(JOINT_COUNT, _SIGMA, np.float32)
        return Lifted(complete(positions)[0], sigma, bool(window["valid"].any()))


def _resized(image: np.ndarray, size: int) -> np.ndarray:
    """OpenCV's bicubic filter is another: it does not widen as it shrinks."""
    return np.asarray(Image.fromarray(image).resize((size, size), Image.Resampling.BICUBIC))
