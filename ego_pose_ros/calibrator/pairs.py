"""Stereo frames from cameras that have no calibration yet."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.rig import SIDES
from ego_pose_ros.recordings import video
from ego_pose_ros.recordings.bag_reader import Bag, is_bag
from ego_pose_ros.recordings.pictures import read_picture
from ego_pose_ros.records import StereoFrame

_IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".pgm", ".tif", ".tiff")
_VIDEOS = (".mp4", ".mkv", ".avi", ".mov")
_CAMERA = re.compile("left|right|cam0|cam1")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Footage:
    """Frames that can be read any number of times."""

    read: Callable[[], Iterator[StereoFrame]]
    length: int  # about
    files: Sequence[Path] = ()  # the left image of each frame, if they are image files

    def name(self, number: int) -> str:
        """What the user knows a frame as."""
        return self.files[number].name if self.files else f"frame {number}"


def open_footage(path: Path, topics: tuple[str, str] | None, exchanged: bool) -> Footage:
    """Open a bag, a side-by-side video, or a folder with two videos or with image pairs.

    `exchanged` says that cam0, or the first half of a side-by-side video, is on the wearer's right.
    """
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is not a file or a folder. Record the board, and give that.")
    if is_bag(path):
        bag = Bag(path)
        topics = bag.camera_topics(topics, exchanged)
        return Footage(partial(bag.frames, topics), bag.count(topics[0]))
    if path.is_file():
        return Footage(partial(video.read_side_by_side, path, exchanged), video.frame_count(path))
    if images := _paired(path, _IMAGES, exchanged):
        return Footage(partial(_stills, images), len(images), [left for left, _ in images])
    if len(videos := _paired(path, _VIDEOS, exchanged)) == 1:
        return Footage(partial(video.read_pair, *videos[0]), video.frame_count(videos[0][0]))
    raise InputError(
        f"{path} has no image pairs, and not one pair of videos. Name the two files of a pair "
        "alike but for left and right: left.mp4, left07.png or left/07.png."
    )


def _paired(folder: Path, suffixes: tuple[str, ...], exchanged: bool) -> list[tuple[Path, Path]]:
    """The files, up to two folders down, whose names differ only in the camera."""
    first, second = SIDES[::-1] if exchanged else SIDES
    found: dict[str, dict[str, Path]] = {side: {} for side in SIDES}
    for path in sorted(path for depth in ("*", "*/*", "*/*/*") for path in folder.glob(depth)):
        name = str(path.relative_to(folder).with_suffix("")).lower()
        camera = _CAMERA.search(name)
        if camera and path.suffix.lower() in suffixes and not path.name.startswith("."):
            side = {"cam0": first, "cam1": second}.get(camera[0], camera[0])
            if (other := found[side].setdefault(_CAMERA.sub("|", name), path)) != path:
                raise InputError(f"{other} and {path} have the same name. Keep one of them.")
    left, right = found.values()
    pairs = [(path, right[name]) for name, path in left.items() if name in right]
    if pairs and (lone := [(left | right)[name] for name in sorted(left.keys() ^ right.keys())]):
        _log.warning("Files with no partner are left out: %d, such as %s.", len(lone), lone[0])
    return pairs


def _stills(images: list[tuple[Path, Path]]) -> Iterator[StereoFrame]:
    for index, (left, right) in enumerate(images):
        yield StereoFrame(index, read_picture(left), read_picture(right))
