"""The recorder node: the cameras, the calibration and the results, into one MCAP bag."""

import time
from functools import partial
from pathlib import Path

from ego_pose_ros.errors import InputError
from ego_pose_ros.messages.topics import CAMERA_TOPICS, COMPRESSED, COMPRESSED_IMAGE, LATCHED, TYPES
from ego_pose_ros.nodes.base import HelmetNode
from ego_pose_ros.nodes.cameras import IDLE_SECONDS, CameraFeeds
from ego_pose_ros.nodes.settings import RecorderSettings
from ego_pose_ros.nodes.wire import qos
from ego_pose_ros.recordings.bag_writer import BagWriter

_QUEUE = 100
_TOPICS = [
    topic
    for topic in TYPES
    if not topic.startswith(CAMERA_TOPICS) and topic not in ("overlay/image", "/clock")
]


class RecorderNode(HelmetNode):
    """Stores messages as they arrive, unparsed. Any driver's images go under our topic names."""

    def __init__(self) -> None:
        super().__init__("recorder")
        settings = self.read_settings(RecorderSettings)
        self._bag: BagWriter | None = None
        with self.reporting("bag"):
            if not settings.bag:
                raise InputError(
                    "There is nowhere to record. Set the parameter 'bag' to a new folder."
                )
            self._bag = BagWriter(Path(settings.bag))
            for topic in _TOPICS:
                store = partial(
                    self._store, self.resolve_topic_name(topic), TYPES[topic], topic in LATCHED
                )
                self.listen(topic, store, profile=qos(topic, _QUEUE), raw=True)
            self._cameras = CameraFeeds(
                self, settings, self._on_image, _QUEUE, for_storage=True, after="skeleton"
            )
            self.get_logger().info(f"Recording to {Path(settings.bag).absolute()}")

    def work(self) -> float:
        """Follow the cameras."""
        if self._bag is not None:
            self._cameras.maintain()
        self.figures["messages"] = self.received
        return IDLE_SECONDS

    def close(self) -> None:
        """Complete the bag."""
        if self._bag is not None:
            self._bag.close()

    def _on_image(self, side: int, data: bytes) -> None:
        source = self._cameras.sources[side]
        assert source is not None
        topic = CAMERA_TOPICS[side] + (COMPRESSED if source[1] == COMPRESSED_IMAGE else "")
        self._store(self.resolve_topic_name(topic, only_expand=True), source[1], False, data)

    def _store(self, topic: str, kind: str, latched: bool, data: bytes) -> None:
        assert self._bag is not None
        self._bag.write_serialised(topic, kind, time.time_ns(), data, latched)
