"""The pose node: the newest stereo pair in; skeleton, body view, TF and markers out."""

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus

from ego_pose_ros.evaluation.drawing import draw_view
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.messages import images
from ego_pose_ros.messages.body import pose_messages
from ego_pose_ros.messages.fields import Message
from ego_pose_ros.messages.markers import skeleton_markers
from ego_pose_ros.messages.scene import read_scene
from ego_pose_ros.nodes.settings import PoseSettings
from ego_pose_ros.nodes.stereo_node import StereoNode
from ego_pose_ros.pose.tracker import PoseTracker
from ego_pose_ros.records import Status

_WARNINGS = {
    Status.TRACKING: "",
    Status.NO_WEARER: "The cameras see no body. Put the helmet on, with the lenses looking down.",
    Status.LENS_COVERED: "Both pictures are blank. Uncover the lenses, or add light.",
    Status.ONE_CAMERA: "One picture is blank or missing, so accuracy is lower. Check that camera.",
}


class PoseNode(StereoNode):
    """Never waits for mapping, and drops frames that it is too slow for."""

    def __init__(self) -> None:
        super().__init__("pose")
        self._settings = self.read_settings(PoseSettings)
        self._tracker: PoseTracker | None = None
        self.advertise(["skeleton", "body_view", "markers", "overlay/image", "/tf", "/tf_static"])
        self.listen("scene_depth", self._on_scene)
        self.connect(self._settings, backlog=1, alone=True)

    def configure(self, rig: Rig) -> None:
        """Load the model, and publish the rig so that recordings hold it."""
        self._tracker = PoseTracker(
            rig, self._settings.model, self._settings.threads, self._settings.device
        )
        self._decode = images.PairDecoder(rig, self._tracker.pixels_per_radian)
        self.figures["device"] = self._tracker.device
        self.get_logger().info(f"The detector runs on {self._tracker.device}")
        self.publish(images.camera_frames(self.frames, self.get_clock().now().nanoseconds, rig))
        if self._settings.calibration:
            self.advertise(["calibration"])
            self.publish(images.calibration(rig))

    def process(self) -> bool:
        """Track the newest pair."""
        assert self._tracker is not None
        frame = self._decode(*self.pairs.pop())
        pose = self._tracker.step(frame.left, frame.right, frame.stamp)
        self.publish(pose_messages(self.frames, frame.stamp_ns, pose))
        if self.listeners("markers"):
            self.publish({"markers": skeleton_markers(self.frames, frame.stamp_ns, pose)})
        if self.listeners("overlay/image"):
            views = self._tracker.virtual_views(frame.left, frame.right)
            picture = np.hstack(
                [draw_view(view, pose.view, side) for side, view in enumerate(views)]
            )
            header = self.frames.header("helmet", frame.stamp_ns)
            self.publish({"overlay/image": images.image(header, picture, "rgb8")})
        self.processed += 1
        self.set_fault("wearer", _WARNINGS[pose.status], DiagnosticStatus.WARN)
        return False

    def _on_scene(self, message: Message) -> None:
        if self._tracker is not None:
            self._tracker.add_depth(read_scene(message))
