"""The camera node: plays a recording at its real rate, in place of camera drivers."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.rig import SIDES
from ego_pose_ros.messages import images
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.messages.fields import time as time_fields
from ego_pose_ros.messages.topics import CAMERA_TOPICS, COMPRESSED
from ego_pose_ros.nodes.base import HelmetNode
from ego_pose_ros.nodes.cameras import IDLE_SECONDS
from ego_pose_ros.nodes.settings import CameraSettings
from ego_pose_ros.recordings.inputs import Recording, open_recording
from ego_pose_ros.records import StereoFrame

# Subscribers need a moment after discovery to find each other, and after the last frame to finish.
_SETTLE_SECONDS = 0.7
_SEAM_NS = 40_000_000
_DECODE_NS = 20_000_000
# An endless loop that falls further behind than this slows down, or its stamps would age for ever.
_MAX_LATE_NS = 15_000_000


class CameraNode(HelmetNode):
    """Stamps frames with wall time. Under `use_sim_time` it keeps their stamps and is the clock."""

    def __init__(self) -> None:
        super().__init__("camera")
        self._settings = self.read_settings(CameraSettings)
        self._frames = Frames(self._settings.frame_prefix)
        self._is_clock = bool(self.get_parameter("use_sim_time").value)
        self._playback: Iterator[float] = iter(())
        self._due = 0.0
        with self.reporting("input"):
            self._playback = self._play(self._open())

    def work(self) -> float:
        """Go on playing, if it is time to."""
        if time.monotonic() >= self._due:
            try:
                self._due = next(self._playback, time.monotonic() + IDLE_SECONDS)
            except InputError as error:
                self.set_fault("input", str(error))
        return min(IDLE_SECONDS, self._due - time.monotonic())

    def _open(self) -> Recording:
        settings = self._settings
        if not settings.input:
            raise InputError("There is nothing to play. Set the parameter 'input' to a recording.")
        calibration = Path(settings.calibration) if settings.calibration else None
        topics = (settings.input_left_topic, settings.input_right_topic)
        recording = open_recording(
            Path(settings.input), calibration, topics if any(topics) else None
        )
        names = ("image_raw", "image_raw" + COMPRESSED, "camera_info")
        self.advertise(["calibration", *(f"{side}/{name}" for side in SIDES for name in names)])
        self.advertise(["/clock"] if self._is_clock else [])
        self.publish(images.calibration(recording.rig))
        return recording

    def _play(self, recording: Recording) -> Iterator[float]:
        """Publish the recording, yielding each `time.monotonic()` at which to be resumed."""
        while (
            min(self.listeners(t) + self.listeners(t + COMPRESSED) for t in CAMERA_TOPICS)
            < self._settings.subscribers
        ):
            yield time.monotonic() + IDLE_SECONDS
        yield time.monotonic() + _SETTLE_SECONDS

        start, start_ns, elapsed_ns, previous = time.monotonic(), time.time_ns(), 0, None
        live = recording.path.is_char_device()
        while True:
            for count, frame in enumerate(recording, 1):
                if previous is None:
                    start, start_ns, period_ns = time.monotonic(), time.time_ns(), 0
                else:
                    period_ns = frame.stamp_ns - previous if frame.stamp_ns > previous else _SEAM_NS
                elapsed_ns += period_ns
                previous = frame.stamp_ns
                yield 0.0 if live else start + elapsed_ns / 1e9
                late_ns = round(1e9 * (time.monotonic() - start)) - elapsed_ns
                if self._settings.loop and late_ns > _MAX_LATE_NS:
                    elapsed_ns += late_ns
                if self._is_clock:
                    self.publish({"/clock": {"clock": time_fields(frame.stamp_ns)}})
                else:
                    frame = replace(
                        frame, stamp_ns=time.time_ns() if live else start_ns + elapsed_ns
                    )
                self._publish_frame(frame, recording)
                self.figures["frames"] = count
                # Decoding the next frame at once would take a core from the pose node.
                yield (
                    0.0
                    if live
                    else start + (elapsed_ns + min(period_ns - _DECODE_NS, _DECODE_NS)) / 1e9
                )
            if not self._settings.loop:
                break
        yield time.monotonic() + _SETTLE_SECONDS
        self.finished = True

    def _publish_frame(self, frame: StereoFrame, recording: Recording) -> None:
        headers = [self._frames.header(f"{side}_camera_optical", frame.stamp_ns) for side in SIDES]
        pictures = list(zip(CAMERA_TOPICS, headers, (frame.left, frame.right), strict=True))
        # Both raw images go first: the pose node is waiting for them.
        for topic, header, pixels in pictures:
            if self.listeners(topic):
                self.publish({topic: images.image(header, pixels, "rgb8")})
        for topic, header, pixels in pictures:
            if self.listeners(topic + COMPRESSED):
                self.publish({topic + COMPRESSED: images.compressed_image(header, pixels)})
        for side, header, lens in zip(SIDES, headers, recording.rig.lenses, strict=True):
            self.publish({f"{side}/camera_info": images.camera_info(header, lens)})
