"""The .npz result: written from tracked frames, and read, like truth files and bags, as joints."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.files import check_version, read_arrays, write_arrays
from ego_pose_ros.geometry.skeleton import JOINT_NAMES
from ego_pose_ros.geometry.virtual import depth_rays
from ego_pose_ros.messages.body import read_positions
from ego_pose_ros.messages.fields import stamp_ns
from ego_pose_ros.recordings.bag_reader import Bag, is_bag
from ego_pose_ros.records import FrameResult, SceneDepth

FORMAT_VERSION = 1


@dataclass(frozen=True)
class JointTrack:
    """J joints over T frames."""

    joint_names: list[str]
    stamps: np.ndarray  # (T,) seconds
    positions: np.ndarray  # (T, J, 3) helmet frame; NaN where unknown


def check_replaceable(path: Path) -> None:
    """Refuse to write a result over anything but an earlier result, such as over the truth."""
    if path.exists() and (path.is_dir() or path.stat().st_size):
        try:
            read_arrays(path, ["depth_valid"])
        except InputError as error:
            raise InputError(f"{path} exists and is not a result. Choose another name.") from error


def write_result(path: Path, results: Iterable[FrameResult], with_depth: bool) -> None:
    """Write one row for each frame."""
    # Bytes, since an hour of small arrays would take twice the memory of their values.
    columns: dict[str, bytearray] = defaultdict(bytearray)
    row: dict[str, Any] = {}
    for result in results:
        pose = result.pose
        scene = result.scene or SceneDepth.invalid(pose.stamp, "mapping is off")
        row = {
            "stamps": float(pose.stamp),
            "status": np.uint8(pose.status),
            "positions": pose.positions,
            "orientations": pose.orientations,
            "sigma": pose.sigma,
            "seen": pose.seen,
            "used_depth": pose.used_depth,
            "map_from_helmet": scene.map_from_helmet,
            "map_number": scene.map_number,
            "floor": scene.floor,
            "depth_valid": scene.valid,
        }
        if with_depth:
            row["scene_range"] = scene.range
            row["scene_filled"] = scene.filled
        for key, value in row.items():
            columns[key] += np.asarray(value, _kind(value)).tobytes()
    constants = {"format_version": FORMAT_VERSION, "joint_names": JOINT_NAMES}
    if with_depth:
        constants["scene_rays"] = np.stack([depth_rays()] * 2)
    arrays = {
        key: np.frombuffer(columns[key], _kind(value)).reshape(-1, *np.shape(value))
        for key, value in row.items()
    }
    write_arrays(path, constants | arrays)


def _kind(value: Any) -> np.dtype:
    """One type for a whole column. Only a stamp, a plain float, needs double precision."""
    kind = np.asarray(value).dtype
    return np.dtype(np.float32) if kind.kind == "f" and np.ndim(value) else kind


def read_joints(path: Path) -> JointTrack:
    """The joints in a result, a truth file, or a bag's skeleton topic."""
    if is_bag(path):
        return _from_bag(Bag(path))
    arrays = read_arrays(path, ("joint_names", "stamps", "positions"), ["format_version"])
    check_version(path, int(arrays.get("format_version", FORMAT_VERSION)), FORMAT_VERSION)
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
    skeletons = bag.find("skeleton")
    if skeletons is None:
        raise InputError(f"{bag.path} has no skeleton topic. Run `ego-pose track` on it first.")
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
