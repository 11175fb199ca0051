"""A result in memory: one array for each quantity, gathered frame by frame."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ego_pose_ros.records import FrameResult, SceneDepth

_BLOCK_FRAMES = 512
UNMAPPED = SceneDepth.invalid(0.0, "mapping is off")


@dataclass(frozen=True)
class Result:
    """T frames of `Pose` and `SceneDepth`, named as in the .npz file. NaN where unknown."""

    stamps: np.ndarray  # (T,)
    status: np.ndarray  # (T,)
    positions: np.ndarray  # (T, 22, 3)
    orientations: np.ndarray  # (T, 22, 4)
    sigma: np.ndarray  # (T, 22)
    seen: np.ndarray  # (T, 22)
    used_depth: np.ndarray  # (T,)
    map_from_helmet: np.ndarray  # (T, 4, 4)
    map_number: np.ndarray  # (T,)
    floor: np.ndarray  # (T, 4)
    depth_valid: np.ndarray  # (T,)
    scene_range: np.ndarray | None = None  # (T, 2, h, w)
    scene_filled: np.ndarray | None = None  # (T, 2, h, w)
    smoothed: bool = False

    @property
    def tracked(self) -> np.ndarray:
        """Whether each frame has a skeleton, (T,)."""
        return np.isfinite(self.positions).all(axis=(1, 2))

    def without_mapping(self) -> "Result":
        """The same skeletons, with nothing known of the scene."""
        blank = {
            key: np.broadcast_to(np.asarray(value, _kind(value)), getattr(self, key).shape)
            for key, value in scene_row(UNMAPPED, False).items()
        }
        return replace(self, scene_range=None, scene_filled=None, **blank)  # type: ignore[arg-type]


def blocks(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Rows a few at a time, so that working arrays stay small however long a result is."""
    return (rows[start : start + _BLOCK_FRAMES] for start in range(0, len(rows), _BLOCK_FRAMES))


def last_known(known: np.ndarray) -> np.ndarray:
    """For each place, the latest index at which `known` holds; before any, the first."""
    return np.maximum.accumulate(np.where(known, np.arange(len(known)), known.argmax()))


class Columns:
    """Bytes, since an hour of small arrays would take twice the memory of their values."""

    def __init__(self) -> None:
        self._bytes: dict[str, bytearray] = defaultdict(bytearray)
        self._row: dict[str, Any] = {}

    def add(self, **row: Any) -> None:
        """Append one frame, with the same keys and shapes as the others."""
        self._row = row
        for key, value in row.items():
            self._bytes[key] += np.asarray(value, _kind(value)).tobytes()

    def arrays(self) -> dict[str, Any]:
        """Every column, without a copy."""
        return {
            key: np.frombuffer(self._bytes[key], _kind(value)).reshape(-1, *np.shape(value))
            for key, value in self._row.items()
        }


class Collector:
    """Gathers tracked frames into a `Result`, with the depth images if asked."""

    def __init__(self, with_depth: bool = False) -> None:
        self._columns, self._with_depth = Columns(), with_depth

    def add(self, frame: FrameResult) -> FrameResult:
        """Keep a frame's values, and pass the frame on."""
        pose = frame.pose
        self._columns.add(
            stamps=float(pose.stamp),
            status=np.uint8(pose.status),
            positions=pose.positions,
            orientations=pose.orientations,
            sigma=pose.sigma,
            seen=pose.seen,
            used_depth=pose.used_depth,
            **scene_row(frame.scene or UNMAPPED, self._with_depth),
        )
        return frame

    def result(self) -> Result:
        """The frames, of which there must be at least one."""
        return Result(**self._columns.arrays())


def scene_row(scene: SceneDepth, with_depth: bool) -> dict[str, Any]:
    """A frame's values of the columns that come from mapping."""
    depth = {"scene_range": scene.range, "scene_filled": scene.filled} if with_depth else {}
    return depth | {
        "map_from_helmet": scene.map_from_helmet,
        "map_number": scene.map_number,
        "floor": scene.floor,
        "depth_valid": scene.valid,
    }


def _kind(value: Any) -> np.dtype:
    """One type for a whole column. Only a stamp, a plain float, needs double precision."""
    kind = np.asarray(value).dtype
    return np.dtype(np.float32) if kind.kind == "f" and np.ndim(value) else kind
