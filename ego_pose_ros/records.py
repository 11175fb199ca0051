"""The plain records that the stages exchange. Metres, seconds, x y z w quaternions.

Arrays with a leading 2 hold the left view, then the right.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

# Frame t's depth reaches the pose tracker in time for frame t + 2.
DEPTH_LAG_FRAMES = 2
DEPTH_SIZE = 64
# The lifter looks at this many frames, this far apart, each with depth of this many pixels square.
WINDOW_FRAMES = 5
WINDOW_STEP_SECONDS = 0.12
LIFTER_DEPTH_SIZE = 16
# It also looks at where the helmet was, at this many such steps.
PATH_FRAMES = 8
# How many numbers tell the lifter what a view shows at a joint.
DESCRIPTOR_SIZE = 16


class Status(IntEnum):
    """Why a frame has a skeleton, or has none."""

    TRACKING = 0
    NO_WEARER = 1
    LENS_COVERED = 2  # both
    ONE_CAMERA = 3  # the other is covered or dead, and the joints are less accurate

    @property
    def has_skeleton(self) -> bool:
        """Whether a frame with this status has joints."""
        return self in (Status.TRACKING, Status.ONE_CAMERA)


@dataclass(frozen=True)
class BenchmarkFrame:
    """What an imported checkpoint needs of an UnrealEgo frame, besides its images."""

    helmet_from_device: np.ndarray  # (4, 4)
    # Reads the released depth and region mask, each (2, h, w) uint8, if the frame has them.
    metashape: Callable[[], tuple[np.ndarray, np.ndarray] | None]


@dataclass(frozen=True)
class StereoFrame:
    """Two RGB uint8 images, (height, width, 3), taken together."""

    stamp_ns: int  # a float would round a wall-clock stamp, and ROS tools match stamps exactly
    left: np.ndarray
    right: np.ndarray
    benchmark: BenchmarkFrame | None = None

    @property
    def stamp(self) -> float:
        """Seconds."""
        return self.stamp_ns / 1e9


@dataclass(frozen=True)
class BodyView:
    """What the detector sees of the wearer, in the virtual view."""

    stamp: float
    joints: np.ndarray  # (2, 22, 2) from -1 to 1 across the view, x right and y down
    confidence: np.ndarray  # (2, 22) the chance that the joint is visible
    masks: np.ndarray  # (2, h, w) bool, True on the wearer and the helmet
    positions: np.ndarray  # (22, 3) the skeleton, by which mapping finds the floor; NaN if none


@dataclass(frozen=True)
class Pose:
    """The wearer's skeleton in the helmet frame. Floats are NaN unless `status.has_skeleton`."""

    stamp: float
    status: Status
    positions: np.ndarray  # (22, 3)
    orientations: np.ndarray  # (22, 4)
    sigma: np.ndarray  # (22,) expected RMS distance from the true joint
    seen: np.ndarray  # (22,) bool: visible to a camera, not only inferred
    used_depth: bool
    view: BodyView


@dataclass(frozen=True)
class SceneDepth:
    """The scene at one frame, without the wearer. Every array is NaN unless `valid`."""

    stamp: float
    reason: str  # why it is not valid; empty when it is
    range: np.ndarray  # (2, h, w) along `geometry.virtual.depth_rays`; NaN where unknown
    filled: np.ndarray  # (2, h, w) bool: the range is the floor plane's, not a measured one
    # (4,) the floor underfoot in the helmet frame: its upward unit normal and the helmet's height
    # above it. NaN between floors, as on stairs.
    floor: np.ndarray
    map_number: int  # poses of different maps are unrelated; 0 unless valid
    map_from_helmet: np.ndarray  # (4, 4)
    odom_from_helmet: np.ndarray  # (4, 4)
    twist: np.ndarray  # (6,) the helmet's linear and angular velocity, in its own frame

    @classmethod
    def invalid(cls, stamp: float, reason: str) -> "SceneDepth":
        """The record of a frame that could not be mapped."""
        ranges, pose = np.full((2, DEPTH_SIZE, DEPTH_SIZE), np.nan), np.full((4, 4), np.nan)
        return cls(stamp, reason, ranges, ranges > 0, pose[2], 0, pose, pose, np.full(6, np.nan))

    @property
    def valid(self) -> bool:
        """Whether the depth and the poses can be trusted."""
        return not self.reason


@dataclass(frozen=True)
class FrameResult:
    """Everything that is known of one frame."""

    stamp_ns: int
    pose: Pose
    scene: SceneDepth | None  # None without mapping


@dataclass(frozen=True)
class SurfaceMesh:
    """The reconstructed scene, in the map frame."""

    vertices: np.ndarray  # (V, 3)
    triangles: np.ndarray  # (F, 3)
