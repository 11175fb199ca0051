"""Reads rosbag2 folders, MCAP or sqlite3, without ROS."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.calibration import parse_rig
from ego_pose_ros.geometry.rig import SIDES, Rig
from ego_pose_ros.messages.camera_info import info_topic, read_edges, read_rig
from ego_pose_ros.messages.fields import Message, stamp_ns
from ego_pose_ros.messages.images import read_frame
from ego_pose_ros.messages.topics import COMPRESSED, COMPRESSED_IMAGE, IMAGE, TYPES
from ego_pose_ros.recordings.bag_storage import Storage, storage_files
from ego_pose_ros.recordings.pairing import StereoPairer
from ego_pose_ros.records import StereoFrame

# A command may open its input more than once.
_warn_once = cache(logging.getLogger(__name__).warning)
_NUMBERED_CAMERAS = ("cam0|fisheye1", "cam1|fisheye2")


def is_bag(path: Path) -> bool:
    """Whether a path is a rosbag2 folder, with or without its metadata, or one of its files."""
    files, closed = storage_files(path)
    return bool(files) and (closed or not any(path.glob("[lL][eE][fF][tT].[mM][pP]4")))


class Bag:
    """One recorded bag. One that was cut short is read as far as it goes, with a warning.

    Attributes:
        cut: Where it ends if it was cut short, as a sentence; otherwise empty.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._blamed():
            files, closed = storage_files(path)
            self._storages = [Storage(file, not closed and file == files[-1]) for file in files]
        counts = sum((storage.counts for storage in self._storages), Counter[tuple[str, str]]())
        self._kinds = dict(counts.keys())
        self._counts = {topic: count for (topic, _), count in counts.items()}
        damaged = [f for f, storage in zip(files, self._storages, strict=True) if storage.damaged]
        if not counts and (damaged or not files):
            raise InputError(
                f"Cannot read the bag {path}: it is damaged, or ends before its first whole "
                "message. Copy it again, or record it again."
            )
        self.cut = self._describe_cut(files.index(damaged[0]), damaged[0]) if damaged else ""
        if self.cut:
            _warn_once(self.cut)

    def count(self, topic: str) -> int:
        """How many messages a topic has."""
        return self._counts.get(topic, 0)

    def find(self, name: str) -> str | None:
        """One of our own topics, under whatever namespace it was recorded."""
        found = [
            topic
            for topic, kind in self._kinds.items()
            if topic.endswith(f"/{name}") and kind == TYPES[name]
        ]
        if len(found) > 1:
            raise InputError(f"{self.path} has {' and '.join(found)}. Record one helmet to a bag.")
        return found[0] if found else None

    def messages(self, topics: Collection[str | None]) -> Iterator[tuple[str, Message]]:
        """The messages of some topics, with their topic, in recorded order."""
        with self._blamed():
            for storage in self._storages:
                yield from storage.messages(topics)

    def rig(self, topics: tuple[str, str] | None = None) -> Rig | None:
        """The calibration, if the bag holds one, or CameraInfo and TF for two image topics."""
        for _, message in self.messages([self.find("calibration")]):
            return parse_rig(message.data, f"in {self.path}")
        return self._drivers_rig(topics) if topics else None

    def image_topics(self) -> list[str]:
        """The topics that may be a camera's: all images but depth and our own overlay."""
        return [
            topic
            for topic, kind in sorted(self._kinds.items())
            if kind in (IMAGE, COMPRESSED_IMAGE)
            and not {"depth", "overlay"} & set(topic.lower().split("/"))
        ]

    def camera_topics(
        self, named: tuple[str, str] | None = None, exchanged: bool = False
    ) -> tuple[str, str]:
        """The left and right image topics: those named, or else the only ones that fit.

        With `exchanged`, the first of two numbered cameras is on the wearer's right.
        """
        images = self.image_topics()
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
            # Drivers and image_proc add rectified and converted copies.
            fits = [topic for topic in fits if "image_raw" in topic.split("/")] or fits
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

    def arrivals(self, topics: tuple[str, str]) -> Iterator[tuple[int, int]]:
        """The camera, 0 or 1, and the stamp of every image on two topics."""
        for topic, message in self.messages(topics):
            yield topics.index(topic), stamp_ns(message)

    def _drivers_rig(self, topics: tuple[str, str]) -> Rig | None:
        names = [info_topic(topic) for topic in topics]
        if not all(self._kinds.get(name) == TYPES["left/camera_info"] for name in names):
            return None
        trees = [topic for topic, kind in self._kinds.items() if kind == TYPES["/tf"]]
        infos: dict[str, Message] = {}
        edges: dict[str, Message] = {}
        problem = None
        for topic, message in self.messages(names + trees):
            known = len(infos) + len(edges)
            if topic in names:
                infos[topic] = message
            else:
                edges |= read_edges(message)
            if infos.keys() == set(names) and len(infos) + len(edges) > known:
                try:
                    return read_rig(infos[names[0]], infos[names[1]], edges)
                except InputError as error:
                    problem = error  # the rest of the tree may come later
        raise InputError(
            f"{self.path} holds no calibration that can be used. {problem} Or give the rig's "
            "(--calibration FILE..., or calibration:=FILE)."
        )

    def _describe_cut(self, index: int, file: Path) -> str:
        times = [time for storage in self._storages[: index + 1] for time in storage.times_ns]
        start, end = (times[0] / 1e9, times[-1] / 1e9) if times else (0.0, 0.0)
        return (
            f"The bag {self.path} was cut short: {file.name} ends {end - start:.2f} s into the "
            f"recording, at time {end:.3f}. Its {sum(self._counts.values())} whole messages "
            "are read."
        )

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a damaged bag fails in its storage library, in many ways
            raise InputError(
                f"Cannot read the bag {self.path} ({error}). Copy it again whole, or mend it with "
                "`mcap recover` and `ros2 bag reindex`."
            ) from error
