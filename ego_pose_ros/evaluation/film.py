"""A video of what the nodes published, made from the bag that recorded them."""

from pathlib import Path

import numpy as np

from ego_pose_ros.evaluation.drawing import caption, draw_range, draw_scene, draw_view
from ego_pose_ros.geometry.rig import SIDES
from ego_pose_ros.geometry.skeleton import JOINT_COUNT
from ego_pose_ros.geometry.transforms import apply
from ego_pose_ros.geometry.virtual import view_resamplers
from ego_pose_ros.messages.body import read_body_view, read_positions
from ego_pose_ros.messages.fields import Message, stamp_ns
from ego_pose_ros.messages.markers import read_triangles
from ego_pose_ros.messages.scene import read_scene
from ego_pose_ros.recordings.bag_reader import Bag
from ego_pose_ros.recordings.inputs import open_recording
from ego_pose_ros.recordings.video import write_video
from ego_pose_ros.records import SceneDepth

_PANEL = 320
_FPS = 25
_STANDING = np.array([0.0, 0.0, 1.6])


class _Stream:
    """One topic of a bag, read in step with the frames."""

    def __init__(self, bag: Bag, name: str) -> None:
        self._messages = (message for _, message in bag.messages([bag.find(name)]))
        self._next = next(self._messages, None)

    def until(self, stamp: int) -> Message | None:
        """The last unread message that is no later than `stamp`."""
        last = None
        while self._next is not None and stamp_ns(self._next) <= stamp:
            last, self._next = self._next, next(self._messages, None)
        return last


def write_film(bag_path: Path, path: Path) -> None:
    """Show both views with their joints, the depth, and the skeleton in the reconstructed scene."""
    bag, recording = Bag(bag_path), open_recording(bag_path)
    resamplers = view_resamplers(recording.rig, _PANEL)
    streams = [_Stream(bag, name) for name in ("body_view", "skeleton", "scene_depth", "map/mesh")]
    triangles, centre = np.empty((0, 3, 3)), np.array([0.0, 0.0, 0.7])
    start, written = None, 0
    with write_video(path, _FPS) as append:
        for frame in recording:
            body, skeleton, depth, mesh = (stream.until(frame.stamp_ns) for stream in streams)
            scene = read_scene(depth) if depth else SceneDepth.invalid(frame.stamp, "frame skipped")
            joints = read_positions(skeleton) if skeleton else np.full((JOINT_COUNT, 3), np.nan)
            triangles = read_triangles(mesh) if mesh else triangles

            columns = []
            for side, image in enumerate((frame.left, frame.right)):
                view = resamplers[side](image)
                view = draw_view(view, read_body_view(body), side) if body else view
                ranges = draw_range(scene.range[side], _PANEL)
                columns.append(np.vstack([caption(view, SIDES[side]), caption(ranges, "depth")]))
            if scene.valid:
                centre[:2] += 0.15 * (scene.map_from_helmet[:2, 3] - centre[:2])
                stage = draw_scene(
                    triangles, apply(scene.map_from_helmet, joints), centre, 2 * _PANEL
                )
                columns.append(caption(stage, "map frame"))
            else:
                stage = draw_scene(
                    triangles[:0], joints + _STANDING, centre * (0, 0, 1), 2 * _PANEL
                )
                columns.append(caption(stage, f"helmet frame (mapping: {scene.reason})"))

            start = frame.stamp if start is None else start
            while written <= round((frame.stamp - start) * _FPS):
                append(np.hstack(columns))
                written += 1
