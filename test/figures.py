"""Bodies in known poses, and results made of them."""

import numpy as np
from scipy.spatial.transform import Rotation

from ego_pose_ros.geometry.angles import SPINE_LEAN_DEGREES
from ego_pose_ros.geometry.skeleton import BONES, JOINT, JOINT_COUNT, orientations
from ego_pose_ros.geometry.transforms import rigid
from ego_pose_ros.recordings.columns import Result
from ego_pose_ros.records import BodyView, Pose, Status

_LEFT_BONES = {
    "shoulder": (0, 0.18, 0.08),
    "elbow": (0, 0, -0.28),
    "wrist": (0, 0, -0.25),
    "fingertip": (0, 0, -0.17),
    "hip": (0, 0.1, -0.02),
    "knee": (0, 0, -0.42),
    "ankle": (0, 0, -0.41),
    "toe": (0.14, 0, -0.05),
}


def posed(**turns):
    """An upright body below a helmet, with joints turned by degrees about y, x' and z''."""
    bones = np.zeros((JOINT_COUNT, 3))
    leans = np.radians(SPINE_LEAN_DEGREES)[[0, 0, 1, 1, 2]]
    lengths = np.array([0.09, 0.14, 0.13, 0.18, 0.1])[:, None]
    bones[1:6] = lengths * np.stack([np.sin(leans), 0 * leans, np.cos(leans)], axis=1)
    for part, bone in _LEFT_BONES.items():
        bones[JOINT[f"left_{part}"]] = bone
        bones[JOINT[f"right_{part}"]] = np.multiply(bone, (1, -1, 1))
    axes = np.tile(np.eye(3), (JOINT_COUNT, 1, 1))
    for name, degrees in turns.items():
        axes[JOINT[name]] = Rotation.from_euler("YXZ", degrees, degrees=True).as_matrix()
    positions = np.zeros((JOINT_COUNT, 3))
    for parent, child in BONES:
        positions[child] = positions[parent] + axes[parent] @ bones[child]
        axes[child] = axes[parent] @ axes[child]
    return positions - positions[JOINT["head"]] - (0.15, 0, 0.08)


def walk(count=40, mapped=True):
    """The result of a perfect tracker on a body that swings its limbs along a curved path."""
    stamps = np.arange(count) / 25
    positions = np.array(
        [
            posed(
                pelvis=(5 * swing, 0, 15 * swing),
                spine_mid=(10, 5 * swing, -20 * swing),
                left_shoulder=(40 * swing, 30, -20),
                left_elbow=(-70, 0, 0),
                right_shoulder=(-60, -50 * swing, 0),
                right_wrist=(0, 30, 0),
                left_hip=(-60 - 50 * swing, 10, 0),
                left_knee=(70 + 50 * swing, 0, 0),
                right_hip=(20 * swing, 0, 0),
                right_knee=(30, 0, 0),
            )
            for swing in np.sin(4 * stamps)
        ],
        np.float32,
    )
    turns = Rotation.from_euler("ZY", np.column_stack([3 * stamps, 0.2 * np.sin(9 * stamps)]))
    path = rigid(turns.as_matrix(), np.column_stack([stamps, stamps**2, 1.6 + 0 * stamps]))
    result = Result(
        stamps=100 + stamps,
        status=np.zeros(count, np.uint8),
        positions=positions,
        orientations=orientations(positions).astype(np.float32),
        sigma=np.full((count, JOINT_COUNT), 0.05, np.float32),
        seen=np.tile(np.arange(JOINT_COUNT) < 14, (count, 1)),
        used_depth=np.ones(count, bool),
        map_from_helmet=path.astype(np.float32),
        map_number=np.ones(count, int),
        floor=path[:, 2].astype(np.float32),
        depth_valid=np.ones(count, bool),
    )
    return result if mapped else result.without_mapping()


def lose_skeleton(result, rows):
    result.status[rows], result.seen[rows] = Status.NO_WEARER, False
    result.positions[rows] = result.orientations[rows] = result.sigma[rows] = np.nan


def lose_map(result, rows):
    result.depth_valid[rows], result.map_number[rows] = False, 0
    result.map_from_helmet[rows] = result.floor[rows] = np.nan


def drop(result, rows):
    columns = {key: value for key, value in vars(result).items() if np.ndim(value)}
    return Result(**{key: np.delete(value, rows, axis=0) for key, value in columns.items()})


def pose_of(result, row):
    """A row as the tracker's record."""
    masks = np.zeros((2, 4, 4), bool)
    view = BodyView(0, np.zeros((2, 22, 2)), np.zeros((2, 22)), masks, result.positions[row])
    values = (getattr(result, key)[row] for key in ("positions", "orientations", "sigma", "seen"))
    return Pose(result.stamps[row], Status(result.status[row]), *values, True, view)
