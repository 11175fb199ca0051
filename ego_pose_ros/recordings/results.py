"""The .npz result: written from tracked frames, and read, like truth files and bags, as joints."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.files import check_version, read_arrays, write_arrays
from ego_pose_ros.geometry.angles import ANGLE_NAMES, joint_angles
from ego_pose_ros.geometry.skeleton import BONES, JOINT_COUNT, JOINT_NAMES
from ego_pose_ros.geometry.virtual import depth_rays
from ego_pose_ros.messages.body import read_positions
from ego_pose_ros.messages.fields import stamp_ns
from ego_pose_ros.recordings.bag_reader import Bag, is_bag
from ego_pose_ros.recordings.columns import Result, blocks
from ego_pose_ros.recordings.recorded import recorded_result, skeleton_topic
from ego_pose_ros.records import DEPTH_SIZE, Status

FORMAT_VERSION = 1
# The type and the shape of one frame's values.
_COLUMNS: dict[str, tuple[type, tuple[int, ...]]] = {
    "stamps": (float, ()),
    "status": (np.uint8, ()),
    "positions": (np.float32, (JOINT_COUNT, 3)),
    "orientations": (np.float32, (JOINT_COUNT, 4)),
    "sigma": (np.float32, (JOINT_COUNT,)),
    "seen": (bool, (JOINT_COUNT,)),
    "used_depth": (bool, ()),
    "map_from_helmet": (np.float32, (4, 4)),
    "depth_valid": (bool, ()),
    "map_number": (int, ()),
    "floor": (np.float32, (4,)),
    "scene_range": (np.float32, (2, DEPTH_SIZE, DEPTH_SIZE)),
    "scene_filled": (bool, (2, DEPTH_SIZE, DEPTH_SIZE)),
}


@dataclass(frozen=True)
class JointTrack:
    """J joints over T frames."""

    joint_names: list[str]
    stamps: np.ndarray  # (T,) seconds
    positions: np.ndarray  # (T, J, 3) helmet frame; NaN where unknown


def write_result(path: Path, result: Result) -> None:
    """Write one row for each frame, with the joint angles."""
    arrays = {key: value for key, value in vars(result).items() if value is not None}
    frames = blocks(np.arange(len(result.stamps)))
    angles = [joint_angles(result.positions[rows]).astype(np.float32) for rows in frames]
    arrays |= {"angle_names": ANGLE_NAMES, "angles": np.concatenate(angles)}
    if result.scene_range is not None:
        arrays["scene_rays"] = np.stack([depth_rays()] * 2)
    write_arrays(path, {"format_version": FORMAT_VERSION, "joint_names": JOINT_NAMES} | arrays)


def is_result(path: Path) -> bool:
    """Whether a file is an .npz result, and not, say, the truth."""
    try:
        return bool(read_arrays(path, ["depth_valid"]))
    except InputError:
        return False


def holds_no_images(path: Path) -> bool:
    """Whether an input is an .npz file, or a bag with skeletons and no camera images."""
    if not (path.exists() and is_bag(path)):
        return path.suffix.lower() == ".npz"
    bag = Bag(path)
    return not bag.image_topics() and bag.find("skeleton") is not None


def read_result(path: Path, with_depth: bool = False) -> Result:
    """An .npz result of any release, or the results that a bag has recorded."""
    result = recorded_result(Bag(path), with_depth) if is_bag(path) else _from_npz(path, with_depth)
    joints, poses = result.positions, result.map_from_helmet
    known = np.isfinite(poses).all(axis=(1, 2))
    if not (
        np.isfinite(result.stamps).all()
        and np.isin(result.status, list(Status)).all()
        and ((result.sigma > 0) & (result.sigma < np.inf))[result.tracked].all()
        and not any((joints[:, a] == joints[:, b]).all(axis=1).any() for a, b in BONES)
        and np.allclose(np.linalg.det(poses[known, :3, :3]), 1, atol=0.01)
    ):
        raise InputError(
            f"{path} has a stamp, status, sigma, bone or helmet pose that no tracker gives. "
            "Track the recording again."
        )
    return result


def _from_npz(path: Path, with_depth: bool) -> Result:
    head = read_arrays(path, ["format_version", "joint_names"])
    _check_version(path, head)
    if head["joint_names"].tolist() != list(JOINT_NAMES):
        raise InputError(f"{path} does not have our 22 joints in order. Give a result of `track`.")
    keys = [key for key in _COLUMNS if with_depth or not key.startswith("scene_")]
    later = ["map_number", "floor", "smoothed", *(["scene_filled"] if with_depth else [])]
    arrays: dict[str, Any] = read_arrays(path, [key for key in keys if key not in later], later)
    frames = arrays["stamps"].size
    arrays.setdefault("map_number", arrays["depth_valid"])
    arrays.setdefault("floor", np.full((frames, 4), np.nan))
    for key in _COLUMNS.keys() & arrays.keys():
        (kind, shape), values = _COLUMNS[key], arrays[key]
        if not frames or values.shape != (frames, *shape) or values.dtype.kind not in "fiub":
            raise InputError(
                f"{path} has {key} of shape {values.shape}, where its stamps call for numbers of "
                f"shape {(frames or 1, *shape)}. Track the recording again."
            )
        arrays[key] = values.astype(kind, copy=False)
    smoothed = np.array_equal(arrays.pop("smoothed", False), True)
    return Result(**arrays, smoothed=smoothed)


def _check_version(path: Path, arrays: dict[str, np.ndarray]) -> None:
    version = np.asarray(arrays.get("format_version", FORMAT_VERSION))
    if version.size != 1 or version.dtype.kind not in "iuf" or not np.isfinite(version):
        raise InputError(f"The format_version of {path} is not a number. Is it the right file?")
    check_version(path, int(version.item()), FORMAT_VERSION)


def read_joints(path: Path) -> JointTrack:
    """The joints in a result, a truth file, or a bag's skeleton topic."""
    if is_bag(path):
        return _from_bag(Bag(path))
    arrays = read_arrays(path, ("joint_names", "stamps", "positions"), ["format_version"])
    _check_version(path, arrays)
    names, stamps, positions = arrays["joint_names"], arrays["stamps"], arrays["positions"]
    numeric = stamps.dtype.kind in "fiu" and positions.dtype.kind in "fiu"
    if not (
        numeric
        and stamps.size
        and positions.shape == (*stamps.shape, *names.shape, 3)
        and names.ndim == stamps.ndim == 1
    ):
        raise InputError(
            f"{path} has positions of shape {positions.shape} for {stamps.size} stamps and "
            f"{names.size} joint names. They must be numbers of shape (frames, joints, 3)."
        )
    if not np.isfinite(stamps).all():
        raise InputError(
            f"{path} has stamps that are not finite. Give each frame its time in seconds."
        )
    return JointTrack(
        [name.strip().lower() for name in names.astype(str).tolist()],
        stamps.astype(float),
        positions.astype(float),
    )


def _from_bag(bag: Bag) -> JointTrack:
    skeletons = skeleton_topic(bag)
    # A frame that was recorded but got no skeleton is a row of NaN.
    cameras = bag.find("left/image_raw/compressed") or bag.find("left/image_raw")
    rows: dict[int, np.ndarray] = {}
    for topic, message in bag.messages([skeletons, cameras]):
        if topic == skeletons:
            rows[stamp_ns(message)] = read_positions(message)
        else:
            rows.setdefault(stamp_ns(message), np.full((len(JOINT_NAMES), 3), np.nan))
    stamps = sorted(rows)
    return JointTrack(
        list(JOINT_NAMES), np.array(stamps) / 1e9, np.array([rows[s] for s in stamps])
    )
