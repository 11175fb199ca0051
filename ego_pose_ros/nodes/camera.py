"""The camera node: drives USB cameras or plays a recording, in place of camera drivers."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.rig import SIDES, Rig
from ego_pose_ros.messages import images
from ego_pose_ros.messages.camera_info import calibration, camera_info
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.messages.fields import time as time_fields
from ego_pose_ros.messages.topics import CAMERA_TOPICS, COMPRESSED
from ego_pose_ros.nodes.base import HelmetNode
from ego_pose_ros.nodes.cameras import IDLE_SECONDS
from ego_pose_ros.nodes.live_cameras import LiveCameras
from ego_pose_ros.nodes.playback import play
from ego_pose_ros.nodes.settings import CameraSettings, paths
from ego_pose_ros.recordings.capture import is_live
from ego_pose_ros.recordings.inputs import Recording, open_recording
from ego_pose_ros.records import StereoFrame

# Subscribers need a moment after discovery to find each other, and after the last frame to finish.
_SETTLE_SECONDS = 0.7
# The first bytes of an endpoint's DDS identifier are its process's.
_PROCESS_BYTES = 12


class CameraNode(HelmetNode):
    """Stamps frames with wall time. Under `use_sim_time` it keeps their stamps and is the clock."""

    def __init__(self) -> None:
        super().__init__("camera")
        self._settings = self.read_settings(CameraSettings)
        self._frames = Frames(self._settings.frame_prefix)
        self._is_clock = bool(self.get_parameter("use_sim_time").value)
        self._playback: Iterator[float] = iter(())
        self._live: LiveCameras | None = None
        self._rig: Rig | None = None
        self._due = 0.0
        self._count = self._reviewed = 0
        with self.reporting("input"):
            self._open()

    def work(self) -> float:
        """Publish the cameras' newest pair, or go on playing if it is time to."""
        if self._live:
            if pair := self._live.newest():
                with self.reporting("images"):
                    self._publish_pair(*pair)
            for index, camera in enumerate(self._live.cameras):
                self.set_fault(f"camera {index}", camera.fault)
            return IDLE_SECONDS
        if time.monotonic() >= self._due:
            try:
                self._due = next(self._playback, time.monotonic() + IDLE_SECONDS)
            except InputError as error:
                self.set_fault("input", str(error))
        return min(IDLE_SECONDS, self._due - time.monotonic())

    def review(self, seconds: float) -> None:
        """Give the rate and, of two cameras, the skew that their shared stamps hide."""
        count, self._reviewed = self._count - self._reviewed, self._count
        self.figures |= {"frames": self._count, "fps": round(count / seconds, 1)}
        if self._live:
            self.figures |= self._live.timing.figures()
            self.set_findings(self._live.timing.findings())

    def close(self) -> None:
        """Let go of the cameras."""
        for camera in self._live.cameras if self._live else ():
            camera.close()

    def _open(self) -> None:
        settings, inputs = self._settings, paths(self._settings.input)
        if not inputs:
            raise InputError(
                "There is nothing to play. Set the parameter 'input' to a recording or a camera."
            )
        if is_live(inputs):
            self._live = LiveCameras(settings, self.inbox.wake)
            self._rig = self._live.rig
        else:
            named = (settings.input_left_topic, settings.input_right_topic)
            topics, files = named if any(named) else None, paths(settings.calibration)
            recording = open_recording(inputs[0], files, topics, settings.cam0)
            self._rig, self._playback = recording.rig, self._play(recording)
        names = ("image_raw", "image_raw" + COMPRESSED, "camera_info")
        self.advertise(["calibration", *(f"{side}/{name}" for side in SIDES for name in names)])
        self.advertise(["/clock"] if self._is_clock else [])
        self.publish(calibration(self._rig) if self._rig else {})

    def _play(self, recording: Recording) -> Iterator[float]:
        while min(map(self._watchers, CAMERA_TOPICS)) < self._settings.subscribers:
            yield time.monotonic() + IDLE_SECONDS
        yield time.monotonic() + _SETTLE_SECONDS
        yield from play(recording, self._settings.loop, self._show)
        yield time.monotonic() + _SETTLE_SECONDS
        self.finished = True

    def _watchers(self, topic: str) -> int:
        """How many processes subscribe to a camera. One may take it both raw and compressed."""
        found = [
            subscriber
            for name in (topic, topic + COMPRESSED)
            for subscriber in self.get_subscriptions_info_by_topic(self.resolve_topic_name(name))
        ]
        return len({tuple(subscriber.endpoint_gid[:_PROCESS_BYTES]) for subscriber in found})

    def _show(self, frame: StereoFrame, wall_ns: int) -> None:
        self._publish_pair(frame.stamp_ns if self._is_clock else wall_ns, (frame.left, frame.right))

    def _publish_pair(self, stamp_ns: int, pictures: Sequence[np.ndarray | None]) -> None:
        if self._is_clock:
            self.publish({"/clock": {"clock": time_fields(stamp_ns)}})
        views = [
            (side, self._frames.header(f"{SIDES[side]}_camera_optical", stamp_ns), pixels)
            for side, pixels in enumerate(pictures)
            if pixels is not None
        ]
        # Both raw images go first: the pose node is waiting for them.
        for side, header, pixels in views:
            if self.listeners(topic := CAMERA_TOPICS[side]):
                self.publish({topic: images.image(header, pixels, "rgb8")})
        for side, header, pixels in views:
            if self.listeners(topic := CAMERA_TOPICS[side] + COMPRESSED):
                self.publish({topic: images.compressed_image(header, pixels)})
        self._count += 1
        if self._rig:
            for side, header, pixels in views:
                lens = self._rig.lenses[side].resized(pixels.shape[1], pixels.shape[0])
                self.publish({f"{SIDES[side]}/camera_info": camera_info(header, lens)})
