"""The pose node: the newest stereo pair in; skeleton, body view, TF and markers out."""

import hashlib
import json
import math
from dataclasses import asdict
from statistics import median

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus

from ego_pose_ros.diagnosis.monitor import Monitor
from ego_pose_ros.evaluation.drawing import draw_view
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.messages import images
from ego_pose_ros.messages.body import joint_states, pose_messages
from ego_pose_ros.messages.camera_info import calibration, camera_frames
from ego_pose_ros.messages.fields import Message, stamp_ns
from ego_pose_ros.messages.markers import skeleton_markers
from ego_pose_ros.messages.scene import read_scene
from ego_pose_ros.nodes.settings import PoseSettings
from ego_pose_ros.nodes.stereo_node import StereoNode
from ego_pose_ros.pose.manifest import DETECTOR_FILE, find_model
from ego_pose_ros.pose.tracker import PoseTracker
from ego_pose_ros.records import SceneDepth, Status

_WARNINGS = {
    Status.TRACKING: "",
    Status.NO_WEARER: "The cameras see no body. Put the helmet on, with the lenses looking down.",
    Status.LENS_COVERED: "Both pictures are blank. Uncover the lenses, or add light.",
    Status.ONE_CAMERA: "One picture is blank or missing, so accuracy is lower. Check that camera.",
}
# The monitor's lasting forms of those warnings.
_WARNED = ("lens_covered", "body_out_of_view")
_LATE_SECONDS, _FRAMES_WITHOUT_SCENE = 1.0, 60
_NO_MAPPING = "Scene depth has stopped, so accuracy is lower. Check the mapping node."
_RIVAL = (
    "Something else publishes the skeleton too, so results are mixed. Replay a bag with "
    "replay.launch.py, or play only its images, and give each helmet its own namespace."
)


class PoseNode(StereoNode):
    """Never waits for mapping, and drops frames that it is too slow for."""

    def __init__(self) -> None:
        super().__init__("pose")
        self._settings = self.read_settings(PoseSettings)
        self._tracker: PoseTracker | None = None
        self._monitor: Monitor | None = None
        self._latencies: list[float] = []
        self._arrived = False
        # The newest frame's stamp, and how many frames there had been when depth last came.
        self._stamp, self._scene_at = -math.inf, math.inf
        self._watched: dict[str, object] = {}
        self.advertise(["skeleton", "body_view", "joint_states", "markers", "overlay/image"])
        self.advertise(["model", "/tf", "/tf_static"])
        self.listen("scene_depth", self._on_scene)
        self.connect(self._settings, backlog=1, alone=True)

    def configure(self, rig: Rig) -> None:
        """Load the model, and publish which it is and the rig, so that recordings hold both."""
        settings = self._settings
        self._tracker = PoseTracker(rig, settings.model, settings.threads, settings.device)
        self._monitor = Monitor(rig, settings.model)
        self._decode = images.PairDecoder(rig, self._tracker.pixels_per_radian)
        self.figures["device"] = self._tracker.device
        self.get_logger().info(f"The detector runs on {self._tracker.device}")
        self.publish(camera_frames(self.frames, self.get_clock().now().nanoseconds, rig))
        self.publish({"model": {"data": _identity(settings.model)}})
        if not self.rig_source.from_topic:
            self.advertise(["calibration"])
            self.publish(calibration(rig))

    def take_image(self, side: int, message: Message) -> None:
        """Also show the monitor its stamp."""
        assert self._monitor is not None
        super().take_image(side, message)
        self._monitor.add_stamp(side, stamp_ns(message))
        self._arrived = True

    def process(self) -> bool:
        """Track the newest pair."""
        assert self._tracker is not None and self._monitor is not None
        frame = self._decode(*self.pairs.pop())
        pose = self._tracker.step(frame.left, frame.right, frame.stamp)
        self.publish(pose_messages(self.frames, frame.stamp_ns, pose))
        self._latencies.append((self.get_clock().now().nanoseconds - frame.stamp_ns) / 1e6)
        if self.listeners("joint_states"):
            self.publish(joint_states(self.frames, frame.stamp_ns, pose))
        if self.listeners("markers"):
            self.publish({"markers": skeleton_markers(self.frames, frame.stamp_ns, pose)})
        if self.listeners("overlay/image"):
            views = self._tracker.virtual_views(frame.left, frame.right)
            picture = np.hstack(
                [draw_view(view, pose.view, side) for side, view in enumerate(views)]
            )
            header = self.frames.header("helmet", frame.stamp_ns)
            self.publish({"overlay/image": images.image(header, picture, "rgb8")})
        self.processed, self._stamp = self.processed + 1, frame.stamp
        if self.processed - self._scene_at == _FRAMES_WITHOUT_SCENE:
            self.set_fault("depth", _NO_MAPPING, DiagnosticStatus.WARN)
        self.set_fault("wearer", _WARNINGS[pose.status], DiagnosticStatus.WARN)
        self._monitor.add_frame(frame, pose)
        return False

    def review(self, seconds: float) -> None:
        """Add the latency from capture to publication, and what `ego-pose check` would find."""
        super().review(seconds)
        latencies, self._latencies = self._latencies, []
        for name, summary in (("latency_ms", median), ("max_latency_ms", max)):
            self.figures[name] = round(summary(latencies), 1) if latencies else None
        rivals = self.count_publishers(self.resolve_topic_name("skeleton")) > 1
        self.set_fault("rival", _RIVAL if rivals else "", DiagnosticStatus.WARN)
        if self._monitor is None:
            return
        if not self._arrived:
            self._monitor.reset()
        self._arrived = False
        self._watched = dict.fromkeys(self._watched) | self._monitor.figures()
        self.figures |= self._watched
        self.set_findings([f for f in self._monitor.findings() if f.code not in _WARNED])

    def _on_scene(self, message: Message) -> None:
        if self._tracker is None:
            return
        self._scene_at = self.processed
        scene, fault = read_scene(message), ""
        numbers = np.append(scene.odom_from_helmet, scene.twist)
        if scene.valid and not (np.isfinite(numbers).all() and np.isfinite(scene.range).any()):
            fault = "A SceneDepth is marked valid but is NaN, and is ignored. Restart mapping."
            scene = SceneDepth.invalid(scene.stamp, fault)
        elif (late := self._stamp - scene.stamp) > _LATE_SECONDS:
            fault = f"Scene depth comes {late:.1f} s late, and is ignored. Lower the frame rate."
        self.set_fault("depth", fault, DiagnosticStatus.WARN)
        self._tracker.add_depth(scene)


def _identity(model: str) -> str:
    """A model's name, manifest and the hashes of its networks, as JSON."""
    folder, manifest = find_model(model)
    files = {manifest.detector_folder(folder) / DETECTOR_FILE, *folder.glob("*.onnx")}
    hashes = {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}
    identity = {"format_version": 1, "name": folder.resolve().name, "sha256": hashes}
    return json.dumps(identity | {"manifest": asdict(manifest)}, sort_keys=True)
