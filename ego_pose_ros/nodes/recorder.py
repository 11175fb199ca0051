"""The recorder node: the cameras, the calibration and the results, into one MCAP bag."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from rclpy.serialization import deserialize_message, serialize_message

from ego_pose_ros.errors import InputError
from ego_pose_ros.messages.fields import stamp_ns
from ego_pose_ros.messages.fields import time as time_fields
from ego_pose_ros.messages.images import compressed_image, read_rgb
from ego_pose_ros.messages.topics import (
    CAMERA_TOPICS,
    COMPRESSED,
    COMPRESSED_IMAGE,
    IMAGE,
    LATCHED,
    TYPES,
)
from ego_pose_ros.nodes.base import HelmetNode
from ego_pose_ros.nodes.cameras import IDLE_SECONDS, CameraFeeds
from ego_pose_ros.nodes.settings import RecorderSettings
from ego_pose_ros.nodes.wire import fill, message_class, qos
from ego_pose_ros.recordings.bag_writer import BagWriter

_QUEUE = 100
_TOPICS = [
    topic
    for topic in TYPES
    if not topic.startswith(CAMERA_TOPICS) and topic not in ("overlay/image", "/clock")
]
# Named one by one, so that no new topic can put a picture, a mask or the room into a private bag.
_PRIVATE_TOPICS = [
    *("skeleton", "joint_states", "markers", "odometry", "calibration", "model"),
    *("/tf", "/tf_static", "/diagnostics"),
]


class RecorderNode(HelmetNode):
    """Stores messages as they arrive. Any driver's images go compressed under our topic names."""

    def __init__(self) -> None:
        super().__init__("recorder")
        settings = self.read_settings(RecorderSettings)
        self._bag: BagWriter | None = None
        self._cameras: CameraFeeds | None = None
        self._path = Path(settings.bag).expanduser().absolute()
        # A value that is not understood must not fall back to storing pictures.
        images = self.get_parameter("images").value is True
        with self.reporting("bag"):
            if not settings.bag:
                raise InputError(
                    "There is nowhere to record. Set the parameter 'bag' to a new folder."
                )
            self._bag = BagWriter(self._path)
            for topic in _TOPICS if images else _PRIVATE_TOPICS:
                store = partial(
                    self._store, self.resolve_topic_name(topic), TYPES[topic], topic in LATCHED
                )
                self.listen(topic, store, profile=qos(topic, _QUEUE), raw=True)
            if images:
                self._cameras = CameraFeeds(
                    self, settings, self._on_image, _QUEUE, for_storage=True, after="skeleton"
                )
            self.get_logger().info(f"Recording to {self._path}")

    def work(self) -> float:
        """Follow the cameras."""
        if self._cameras:
            self._cameras.maintain()
        self.figures["messages"] = self.received
        return IDLE_SECONDS

    def review(self, seconds: float) -> None:
        """Put the last second on the disk, where it outlasts a crash."""
        if self._bag:
            with self._writing():
                self._bag.flush()

    def close(self) -> None:
        """Complete the bag."""
        if self._bag:
            with self._writing():
                self._bag.close()

    def _on_image(self, side: int, data: bytes) -> None:
        source = self._cameras and self._cameras.sources[side]
        if source and source.kind == IMAGE:
            raw = deserialize_message(data, message_class(IMAGE))
            header = {"stamp": time_fields(stamp_ns(raw)), "frame_id": raw.header.frame_id}
            jpeg = compressed_image(header, read_rgb(raw))
            data = serialize_message(fill(message_class(COMPRESSED_IMAGE)(), jpeg))
        topic = self.resolve_topic_name(CAMERA_TOPICS[side] + COMPRESSED, only_expand=True)
        self._store(topic, COMPRESSED_IMAGE, False, data)

    def _store(self, topic: str, kind: str, latched: bool, data: bytes) -> None:
        if self._bag:
            with self._writing():
                self._bag.write_serialised(topic, kind, time.time_ns(), data, latched)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """After a failed write the bag ends, since nothing behind a torn record could be read."""
        try:
            yield
        except OSError as error:
            if self._bag:
                self._bag.abandon()
            self._bag = None
            self.set_fault(
                "bag",
                f"Recording has stopped: cannot write to {self._path} ({error.strerror}). What "
                "was written can be read. Free some space, and record to a new bag.",
            )
