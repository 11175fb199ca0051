"""Opens any kind of input as a rig and its stereo frames."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ego_pose_ros.choices import CAM0_SIDES
from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.calibration import cam0_on_right, load_rig
from ego_pose_ros.geometry.calibration.formats import UnknownSizeError
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.recordings import unrealego, video
from ego_pose_ros.recordings.bag_reader import Bag, is_bag
from ego_pose_ros.recordings.capture import is_live
from ego_pose_ros.records import StereoFrame


@dataclass(frozen=True)
class Recording:
    """Stereo frames that can be read any number of times."""

    path: Path
    rig: Rig
    length: int  # about how many frames
    _read: Callable[[], Iterator[StereoFrame]]
    # Where each camera has its own stamps: the camera, 0 or 1, and the stamp of every image.
    arrivals: Callable[[], Iterator[tuple[int, int]]] | None = None
    cut: str = ""  # where it ends, if it was cut short

    def __iter__(self) -> Iterator[StereoFrame]:
        frame = None
        for frame in self._read():
            self.rig.check_images(frame.left, frame.right)
            yield frame
        if frame is None:
            raise InputError(f"{self.path} has no frames. Record it again.")


def open_recording(
    path: Path,
    calibration: Path | Sequence[Path] | None = None,
    topics: tuple[str, str] | None = None,
    cam0: str = CAM0_SIDES[0],
) -> Recording:
    """Open a bag, a folder with left.mp4, right.mp4 and rig.yaml, a side-by-side video, or an
    UnrealEgo sequence.

    `calibration`, one file or several, replaces the recording's own. `topics` names a bag's left
    and right images. `cam0` is the side of the wearer on which the first camera of a calibration
    file is, be it given here or a folder's rig.yaml.

    "Left" in a topic's or file's name is always the wearer's left. What is only numbered follows
    `cam0`: the first half of a side-by-side video, and topics named cam0 or fisheye1. The
    calibration that a bag holds has the wearer's left first already, so `cam0` leaves it alone.
    """
    if is_live([path]):
        raise InputError(
            f"{path} is a camera or a pipe, not a recording. Run it with helmet.launch.py, and "
            "add record:=true to record it."
        )
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    files = [calibration] if isinstance(calibration, Path) else calibration or []
    exchanged = cam0_on_right(cam0)
    if is_bag(path):
        bag = Bag(path)
        topics = bag.camera_topics(topics, exchanged)
        rig = _required(_load(files, cam0, bag.frames(topics)) or bag.rig(topics), path)
        frames, arrivals = partial(bag.frames, topics), partial(bag.arrivals, topics)
        return Recording(path, rig, bag.count(topics[0]), frames, arrivals, bag.cut)
    if unrealego.is_sequence(path):
        if exchanged:
            raise InputError("An UnrealEgo sequence has its left camera first. Drop cam0.")
        sequence = unrealego.open_sequence(path)
        return Recording(path, sequence.rig(files), len(sequence.numbers), sequence.frames)
    if path.is_dir():
        left, right, own = (_member(path, name) for name in ("left.mp4", "right.mp4", "rig.yaml"))
        if left is None or right is None:
            raise InputError(
                f"{path} is not a recording. Give a folder with left.mp4 and right.mp4, a bag "
                "folder, an UnrealEgo sequence, or a side-by-side video."
            )
        files = files or ([own] if own else [])
        rig = _required(_load(files, cam0, video.read_pair(left, right)), path)
        return Recording(path, rig, video.frame_count(left), partial(video.read_pair, left, right))
    length, frames = video.frame_count(path), partial(video.read_side_by_side, path, exchanged)
    return Recording(path, _required(_load(files, cam0, frames()), path), length, frames)


def _load(files: Sequence[Path], cam0: str, frames: Iterator[StereoFrame]) -> Rig | None:
    """The rig of some files. Those that give no image size take the first frame's."""
    if not files:
        return None
    try:
        return load_rig(*files, cam0=cam0)
    except UnknownSizeError:
        if (frame := next(frames, None)) is None:
            raise
        height, width = frame.left.shape[:2]
        return load_rig(*files, image_size=(width, height), cam0=cam0)


def _member(folder: Path, name: str) -> Path | None:
    """A file of a folder, in any letter case."""
    return max((path for path in folder.iterdir() if path.name.lower() == name), default=None)


def _required(rig: Rig | None, path: Path) -> Rig:
    if rig is None:
        raise InputError(
            f"{path} holds no calibration. Give the rig's "
            "(--calibration FILE..., or calibration:=FILE)."
        )
    return rig
