"""The mapping node: stereo pairs and body masks in; depth, the helmet's pose and the mesh out."""

from collections import deque
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus
from std_srvs.srv import Trigger

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.flex import FlexWatch
from ego_pose_ros.geometry.rig import SIDES, Rig
from ego_pose_ros.mapping.export import mesh_path, write_mesh
from ego_pose_ros.mapping.mapper import SceneMapper
from ego_pose_ros.mapping.segmenter import BackgroundSegmenter, open_segmenter
from ego_pose_ros.messages.body import read_body_view
from ego_pose_ros.messages.fields import Message, stamp_ns
from ego_pose_ros.messages.images import PairDecoder
from ego_pose_ros.messages.markers import surface_messages
from ego_pose_ros.messages.scene import scene_messages
from ego_pose_ros.nodes.base import give_way
from ego_pose_ros.nodes.settings import MappingSettings
from ego_pose_ros.nodes.stereo_node import StereoNode
from ego_pose_ros.records import SurfaceMesh
from ego_pose_ros.srv import SaveMap

# Tracking needs close frames and the pose node fresh depth, so a backlog is halved, not dropped.
_BACKLOG = 5
# When cores are short, the skeleton comes first.
_NICENESS = 4
_MESH_SECONDS = 1.0
_GRACE_FRAMES = 25


class MappingNode(StereoNode):
    """Takes up each frame for which the pose node has published a body view."""

    def __init__(self) -> None:
        super().__init__("mapping")
        give_way(_NICENESS)
        self._settings = self.read_settings(MappingSettings)
        self._views: deque[Message] = deque(maxlen=4 * _BACKLOG)
        self._mapper: SceneMapper | None = None
        self._segmenter: BackgroundSegmenter | None = None
        self._helpers = ExitStack()
        self._mesh_stamp, self._mesh_number = 0.0, 0
        self._invalid = self._waiting_since = 0
        depth_topics = [
            f"{side}/depth/{name}" for side in SIDES for name in ("image", "filled", "camera_info")
        ]
        self.advertise(["scene_depth", "odometry", "map/points", "map/mesh", "/tf", *depth_topics])
        self.create_service(Trigger, "reset_map", self._reset_map)
        self.create_service(SaveMap, "save_map", self._save_map)
        self.listen("body_view", self._views.append)
        self.connect(self._settings, _BACKLOG, after="body_view")

    def configure(self, rig: Rig) -> None:
        """Begin a map."""
        self.close()
        name, weights = self._settings.segmenter, self._settings.sam_weights
        self._segmenter = None
        with self.reporting("segmenter"):  # if it fails, the detector's masks serve
            opened = open_segmenter(name, weights, rig, wait=False)
            self._segmenter = self._helpers.enter_context(opened)
        self._mapper = SceneMapper(rig, self._segmenter)
        self._decode = PairDecoder(rig, self._mapper.pixels_per_radian)
        self._watch = FlexWatch(rig)

    def close(self) -> None:
        """Stop the segmenter's process."""
        self._helpers.close()

    def process(self) -> bool:
        """Map a pair that has its body view: the oldest, unless several are waiting."""
        assert self._mapper is not None
        views = {stamp_ns(view): view for view in self._views}
        ready = [index for index, (left, _) in enumerate(self.pairs) if stamp_ns(left) in views]
        if not ready:
            if self.received - self._waiting_since > 2 * _GRACE_FRAMES:
                self.set_fault(
                    "mapping", "No body_view comes with the images. Start the pose node."
                )
            return False
        self._waiting_since = self.received
        for _ in range(ready[(len(ready) - 1) // 2]):
            self.pairs.popleft()
        frame = self._decode(*self.pairs.popleft())
        scene = self._mapper.step(frame.left, frame.right, read_body_view(views[frame.stamp_ns]))
        self.publish(scene_messages(self.frames, frame.stamp_ns, scene))

        due = abs(frame.stamp - self._mesh_stamp) >= _MESH_SECONDS
        wanted = scene.valid and (self.listeners("map/mesh") or self.listeners("map/points"))
        if (
            wanted
            and (due or scene.map_number != self._mesh_number)
            and (mesh := self._mapper.mesh())
        ):
            self._mesh_stamp, self._mesh_number = frame.stamp, scene.map_number
            self.publish(surface_messages(self.frames, frame.stamp_ns, mesh))
        if self._segmenter:
            self.figures["segmented"] = self._segmenter.delivered
            self.set_fault("segmenter", self._segmenter.fault)
        self._watch.step(frame.left, frame.right)
        flex = self._watch.flex
        self.figures["flex_degrees"] = f"{flex.degrees:.2f}" if flex else "unknown"
        self.set_fault("flex", flex.fault if flex else "", DiagnosticStatus.WARN)
        self.processed += 1
        self._invalid = 0 if scene.valid else self._invalid + 1
        problem = f"No valid depth: {scene.reason}. Mapping needs a lit, textured floor in view."
        self.set_fault(
            "mapping", problem if self._invalid > _GRACE_FRAMES else "", DiagnosticStatus.WARN
        )
        return len(ready) > 1

    def _reset_map(self, _: Message, response: Message) -> Message:
        if self._mapper:
            self._mapper.reset()
            empty = SurfaceMesh(np.zeros((0, 3)), np.zeros((0, 3), int))
            self.publish(surface_messages(self.frames, self.get_clock().now().nanoseconds, empty))
        response.success, response.message = True, "The map is forgotten."
        return response

    def _save_map(self, request: Message, response: Message) -> Message:
        try:
            path = mesh_path(Path(self._settings.map_folder).expanduser(), request.name)
            write_mesh(path, self._mapper.mesh(whole=True) if self._mapper else None)
            response.success, response.message = True, str(path.absolute())
        except (InputError, OSError) as error:
            response.success, response.message = False, str(error)
        return response
