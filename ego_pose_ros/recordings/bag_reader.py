"""Reads rosbag2 folders, MCAP or sqlite3, without ROS."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags.highlevel import AnyReader

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.calibration import parse_rig
from ego_pose_ros.geometry.rig import SIDES, Rig
from ego_pose_ros.messages.fields import Message, stamp_ns
from ego_pose_ros.messages.images import read_frame
from ego_pose_ros.messages.topics import COMPRESSED, COMPRESSED_IMAGE, IMAGE, TYPES
from ego_pose_ros.messages.typestore import typestore
from ego_pose_ros.recordings.pairing import StereoPairer
from ego_pose_ros.records import StereoFrame

_NUMBERED_CAMERAS = ("cam0|fisheye1", "cam1|fisheye2")


def is_bag(path: Path) -> bool:
    """Whether a path is a rosbag2 folder or one of its storage files."""
    return (path / "metadata.yaml").is_file() or path.suffix.lower() in (".mcap", ".db3")


class Bag:
    """One recorded bag."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as reader:
            self._topics = reader.topics

    def count(self, topic: str) -> int:
        """How many messages a topic has."""
        return self._topics[topic].msgcount

    def find(self, name: str) -> str | None:
        """One of our own topics, under whatever namespace it was recorded."""
        found = [
            topic
            for topic, info in self._topics.items()
            if topic.endswith(f"/{name}") and info.msgtype == TYPES[name] and info.msgcount
        ]
        if len(found) > 1:
            raise InputError(f"{self.path} has {' and '.join(found)}. Record one helmet to a bag.")
        return found[0] if found else None

    def messages(self, topics: Collection[str | None]) -> Iterator[tuple[str, Message]]:
        """The messages of some topics, with their topic, in recorded order."""
        with self._opened() as reader:
            if connections := [c for c in reader.connections if c.topic in topics]:
                for connection, _, data in reader.messages(connections):
                    yield connection.topic, reader.deserialize(data, connection.msgtype)

    def rig(self) -> Rig | None:
        """The calibration, if the bag holds one."""
        for _, message in self.messages([self.find("calibration")]):
            return parse_rig(message.data, f"in {self.path}")
        return None

    def camera_topics(
        self, named: tuple[str, str] | None = None, exchanged: bool = False
    ) -> tuple[str, str]:
        """The left and right image topics: those named, or else the only ones that fit.

        With `exchanged`, the first of two numbered cameras is on the wearer's right.
        """
        images = [
            topic
            for topic, info in self._topics.items()
            if info.msgtype in (IMAGE, COMPRESSED_IMAGE)
            and info.msgcount
            and "depth" not in topic.lower().split("/")
        ]
        chosen = []
        for index, side in enumerate(SIDES):
            pattern = (
                f"^/?{re.escape(named[index].lstrip('/'))}({COMPRESSED})?$"
                if named
                else f"{side}|{_NUMBERED_CAMERAS[index ^ exchanged]}"
            )
            fits = [topic for topic in images if re.search(pattern, topic, re.IGNORECASE)]
            fits = [
                topic
                for topic in fits
                if topic == topic.removesuffix(COMPRESSED)
                or topic.removesuffix(COMPRESSED) not in fits
            ]
            if len(fits) != 1:
                raise InputError(
                    f"{self.path} has {'several topics' if fits else 'no topic'} for the "
                    f"{side} camera. Its image topics: {', '.join(images) or 'none'}. "
                    "Name both cameras' topics (--topics, or left_topic:= and right_topic:=)."
                )
            chosen += fits
        if chosen[0] == chosen[1]:
            raise InputError(f"{chosen[0]} cannot be both cameras. Name two image topics.")
        return chosen[0], chosen[1]

    def frames(self, topics: tuple[str, str]) -> Iterator[StereoFrame]:
        """The stereo pairs on two image topics."""
        pairer: StereoPairer[Message] = StereoPairer()
        paired = False
        for topic, message in self.messages(topics):
            if pair := pairer.add(topics.index(topic), stamp_ns(message), message):
                paired = True
                yield read_frame(*pair)
        if not paired:
            raise InputError(
                f"No stamps of {topics[0]} and {topics[1]} in {self.path} match. "
                "Synchronise the cameras."
            )

    @contextmanager
    def _opened(self) -> Iterator[AnyReader]:
        try:
            with AnyReader([self.path], default_typestore=typestore()) as reader:
                yield reader
        except InputError:
            raise
        except Exception as error:  # a damaged bag fails in its storage library, in many ways
            raise InputError(
                f"Cannot read the bag {self.path} ({error}). If its recording was cut short, "
                "mend it with `mcap recover` and `ros2 bag reindex`."
            ) from error
