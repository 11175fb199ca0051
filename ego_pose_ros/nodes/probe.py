"""Listens to live cameras as the pose node would, for `ego-pose check`."""

import math
import time
from collections.abc import Callable, Iterator

import rclpy
from rclpy.qos import QoSCompatibility, qos_check_compatible
from rclpy.signals import SignalHandlerOptions

from ego_pose_ros.diagnosis.examination import SAMPLES, Arrival, Report
from ego_pose_ros.diagnosis.findings import Finding
from ego_pose_ros.diagnosis.setup import shared_memory_findings
from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.messages.fields import Message, stamp_ns
from ego_pose_ros.messages.images import read_frame
from ego_pose_ros.messages.topics import COMPRESSED, COMPRESSED_IMAGE, IMAGE
from ego_pose_ros.nodes.base import HelmetNode
from ego_pose_ros.nodes.cameras import IDLE_SECONDS, CameraFeeds
from ego_pose_ros.nodes.rig_source import RigSource
from ego_pose_ros.nodes.settings import StereoSettings, sift
from ego_pose_ros.recordings.pairing import StereoPairer

# How long the first camera and the calibration each get to appear, and the second camera.
_START_SECONDS, _PARTNER_SECONDS = 8.0, 2.0
# Deep enough that the probe itself drops nothing.
_QUEUE = 100


def examine_live(settings: StereoSettings, model: str | None, seconds: float) -> Report:
    """Listen for `seconds`, and only then look at the images, so as to slow nothing down."""
    if faults := sift(StereoSettings, vars(settings))[1]:
        raise InputError(" ".join(faults))
    report = Report(shared_memory_findings())
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        probe = _Probe(settings)
        probe.gather(seconds)
        report.findings += probe.graph_findings()
    finally:
        rclpy.shutdown()
    report.add_arrivals(probe.arrivals)
    if probe.rig is not None:
        report.add_rig(probe.rig)
        if all(probe.heard):
            report.add_frames(probe.rig, (read_frame(*pair) for pair in probe.samples), model)
    elif any(probe.heard):
        report.findings.append(Finding("no_calibration", probe.calibration_fault))
    return report


class _Probe(HelmetNode):
    def __init__(self, settings: StereoSettings) -> None:
        super().__init__("check")
        self.rig: Rig | None = None
        self.calibration_fault = "No calibration has arrived."
        self.heard = [False, False]
        self.arrivals: list[Arrival] = []
        self.samples: list[tuple[Message, Message]] = []
        self._sample_due, self._interval = math.inf, 0.0
        self._pairer: StereoPairer[Message] = StereoPairer()
        self._names = [
            self.resolve_topic_name(topic) for topic in (settings.left_topic, settings.right_topic)
        ]
        self._source = RigSource(self, settings, self._use)
        self._source.start(ask_drivers=True)
        self._cameras = CameraFeeds(self, settings, self._on_image, _QUEUE)

    def gather(self, seconds: float) -> None:
        """Wait for both cameras and the rig. Then keep every stamp, and some of the pairs."""

        def spin(limit: float, done: Callable[[], bool]) -> None:
            deadline = time.monotonic() + limit
            while time.monotonic() < deadline and not done():
                self.inbox.receive(IDLE_SECONDS)
                self._source.maintain()
                self._cameras.maintain()

        spin(_START_SECONDS, lambda: any(self.heard))
        spin(_PARTNER_SECONDS, lambda: self.heard[0] == self.heard[1])
        spin(_START_SECONDS, lambda: self.rig is not None or not all(self.heard))
        self._sample_due, self._interval = time.monotonic(), seconds / SAMPLES
        spin(seconds, lambda: not any(self.heard))

    def graph_findings(self) -> list[Finding]:
        """Cameras that are absent or silent, and subscribers that their QoS shuts out."""
        found = []
        for side, name in enumerate(self._names):
            if self._cameras.sources[side] is None:
                fault = f"Nothing publishes images on {name}. Image topics: {self._image_topics()}."
                found.append(Finding("no_publisher", fault))
            elif not any(arrival[0] == side for arrival in self.arrivals):
                found.append(Finding("no_images", f"{name} has a publisher, but no images come."))
            found += [*self._mismatches(name), *self._mismatches(name + COMPRESSED)]
        return found + list(self._mismatches(self.resolve_topic_name("calibration")))

    def set_fault(self, part: str, text: str, level: bytes = b"") -> None:
        """Keep why there is no rig. The report says the rest, so nothing is logged."""
        if part == "calibration" and text:
            self.calibration_fault = text.partition(" Or set")[0]

    def _image_topics(self) -> str:
        topics = self.get_topic_names_and_types()
        names = [
            name
            for name, kinds in topics
            if {IMAGE, COMPRESSED_IMAGE} & set(kinds) and self.count_publishers(name)
        ]
        return ", ".join(names) or "none"

    def _mismatches(self, topic: str) -> Iterator[Finding]:
        for publisher in self.get_publishers_info_by_topic(topic):
            for subscriber in self.get_subscriptions_info_by_topic(topic):
                verdict, reason = qos_check_compatible(
                    publisher.qos_profile, subscriber.qos_profile
                )
                if verdict == QoSCompatibility.ERROR:
                    yield Finding(
                        "qos_mismatch",
                        f"The node {subscriber.node_name} gets nothing on {topic} from "
                        f"{publisher.node_name} ({reason.replace('ERROR: ', '').strip('; ')}).",
                    )

    def _use(self, rig: Rig) -> None:
        self.rig = rig

    def _on_image(self, side: int, message: Message) -> None:
        self.heard[side] = True
        if self._source.wants_image:
            self._source.measure(message)
        if math.isinf(self._sample_due):
            return
        self.arrivals.append((side, stamp_ns(message)))
        pair = self._pairer.add(side, stamp_ns(message), message)
        if pair and time.monotonic() >= self._sample_due:
            self._sample_due += self._interval
            self.samples.append(pair)
