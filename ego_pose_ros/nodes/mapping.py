"""The mapping node: stereo pairs and body masks in; depth, the helmet's pose and the mesh out."""

import os
from collections import deque

from diagnostic_msgs.msg import DiagnosticStatus

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.rig import SIDES, Rig
from ego_pose_ros.mapping.mapper import SceneMapper
from ego_pose_ros.messages.body import read_body_view
from ego_pose_ros.messages.fields import Message, stamp_ns
from ego_pose_ros.messages.images import read_frame
from ego_pose_ros.messages.markers import surface_messages
from ego_pose_ros.messages.scene import scene_messages
from ego_pose_ros.nodes.settings import SEGMENTERS, MappingSettings
from ego_pose_ros.nodes.stereo_node import StereoNode

# Tracking needs consecutive frames, so it catches up after a slow keyframe instead of skipping.
_BACKLOG = 5
# When cores are short, the skeleton comes first.
_NICENESS = 4
_MESH_SECONDS = 1.0
_GRACE_FRAMES = 25


class MappingNode(StereoNode):
    """Takes up each frame for which the pose node has published a body view."""

    def __init__(self) -> None:
        super().__init__("mapping")
        os.nice(_NICENESS)
        self._settings = self.read_settings(MappingSettings)
        self._views: deque[Message] = deque(maxlen=4 * _BACKLOG)
        self._mesh_stamp = -float("inf")
        self._invalid = self._waiting_since = 0
        depth_topics = [
            f"{side}/depth/{name}" for side in SIDES for name in ("image", "camera_info")
        ]
        self.advertise(["scene_depth", "odometry", "map/points", "map/mesh", "/tf", *depth_topics])
        self.listen("body_view", self._views.append)
        self.connect(self._settings, _BACKLOG, after="body_view")

    def configure(self, rig: Rig) -> None:
        """Begin a map."""
        if self._settings.segmenter not in SEGMENTERS:
            raise InputError(
                f"There is no segmenter '{self._settings.segmenter}'. "
                f"Use {' or '.join(SEGMENTERS)}."
            )
        self._mapper = SceneMapper(rig)

    def process(self) -> bool:
        """Map the oldest pair that has its body view."""
        views = {stamp_ns(view): view for view in self._views}
        ready = [index for index, (left, _) in enumerate(self.pairs) if stamp_ns(left) in views]
        if not ready:
            if self.received - self._waiting_since > 2 * _GRACE_FRAMES:
                self.set_fault(
                    "mapping", "No body_view comes with the images. Start the pose node."
                )
            return False
        self._waiting_since = self.received
        for _ in range(ready[0]):
            self.pairs.popleft()
        frame = read_frame(*self.pairs.popleft())
        scene = self._mapper.step(frame.left, frame.right, read_body_view(views[frame.stamp_ns]))
        self.publish(scene_messages(self.frames, frame.stamp_ns, scene))

        due = abs(frame.stamp - self._mesh_stamp) >= _MESH_SECONDS and scene.valid
        if (
            due
            and (self.listeners("map/mesh") or self.listeners("map/points"))
            and (mesh := self._mapper.mesh())
        ):
            self._mesh_stamp = frame.stamp
            self.publish(surface_messages(self.frames, frame.stamp_ns, mesh))
        self.processed += 1
        self._invalid = 0 if scene.valid else self._invalid + 1
        problem = f"No valid depth: {scene.reason}. Mapping needs a lit, textured floor in view."
        self.set_fault(
            "mapping", problem if self._invalid > _GRACE_FRAMES else "", DiagnosticStatus.WARN
        )
        return len(ready) > 1
