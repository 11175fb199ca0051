"""Writes rosbag2 folders with MCAP storage, without ROS."""

import os
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Final

from rosbags import interfaces
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.rosbag2.storage_mcap import McapWriter

from ego_pose_ros.files import check_new, staged
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.messages.body import joint_states, pose_messages
from ego_pose_ros.messages.camera_info import calibration, camera_frames
from ego_pose_ros.messages.fields import Frames
from ego_pose_ros.messages.scene import scene_messages
from ego_pose_ros.messages.topics import LATCHED, TYPES, Outbox, absolute
from ego_pose_ros.messages.typestore import build, typestore
from ego_pose_ros.records import FrameResult

# The newest metadata that Humble reads.
_BAG_VERSION: Final = 8


class BagWriter:
    """A new bag. It is complete once closed, and readable as far as it was flushed."""

    def __init__(self, path: Path) -> None:
        check_new(path)
        self._writer = Writer(path, version=_BAG_VERSION, storage_plugin=StoragePlugin.MCAP)
        self._writer.open()
        self._connections: dict[str, interfaces.Connection] = {}

    def write_serialised(
        self, topic: str, kind: str, time_ns: int, data: bytes | memoryview, latched: bool
    ) -> None:
        """Append a CDR message."""
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=typestore(), offered_qos_profiles=[_qos(latched)]
            )
        self._writer.write(self._connections[topic], time_ns, data)

    def write(self, time_ns: int, outbox: Outbox) -> None:
        """Append messages to our own topics."""
        for topic, fields in outbox.items():
            data = typestore().serialize_cdr(build(TYPES[topic], fields), TYPES[topic])
            self.write_serialised(absolute(topic), TYPES[topic], time_ns, data, topic in LATCHED)

    def flush(self) -> None:
        """Put what was written on the disk. rosbags would hold it until it has a megabyte."""
        storage = self._writer.storage
        assert isinstance(storage, McapWriter)
        if storage.chunk.msgs:
            storage.close_chunk()
        storage.bio.flush()
        os.fsync(storage.bio.fileno())

    def close(self) -> None:
        """Write the index and the metadata."""
        self._writer.close()

    def abandon(self) -> None:
        """Leave the bag as a crash would, after a write has failed."""
        with suppress(OSError):
            self._writer.abort()


def write_bag(path: Path, results: Iterable[FrameResult], rig: Rig) -> None:
    """Write, atomically, what the nodes would have published."""
    frames = Frames()
    with staged(path) as draft, closing(BagWriter(draft)) as bag:
        for index, result in enumerate(results):
            stamp = result.stamp_ns
            if index == 0:
                bag.write(stamp, calibration(rig) | camera_frames(frames, stamp, rig))
            bag.write(stamp, pose_messages(frames, stamp, result.pose))
            bag.write(stamp, joint_states(frames, stamp, result.pose))
            if result.scene:
                bag.write(stamp, scene_messages(frames, stamp, result.scene))


def _qos(latched: bool) -> interfaces.Qos:
    unlimited = interfaces.QosTime(0, 0)
    durability = interfaces.QosDurability
    return interfaces.Qos(
        history=interfaces.QosHistory.KEEP_LAST,
        depth=10,
        reliability=interfaces.QosReliability.RELIABLE,
        durability=durability.TRANSIENT_LOCAL if latched else durability.VOLATILE,
        deadline=unlimited,
        lifespan=unlimited,
        liveliness=interfaces.QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=unlimited,
        avoid_ros_namespace_conventions=False,
    )
