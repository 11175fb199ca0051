"""The pose's error on a recording with truth: as it is live, without mapping, and on one camera."""

from dataclasses import replace

import numpy as np
from scipy.stats import spearmanr

from ego_pose_ros.benchmarks.clock import Figures
from ego_pose_ros.errors import InputError
from ego_pose_ros.evaluation.metrics import MISSING_MM, in_group
from ego_pose_ros.files import read_arrays
from ego_pose_ros.geometry.skeleton import JOINT
from ego_pose_ros.geometry.transforms import apply
from ego_pose_ros.mapping.mapper import SceneMapper
from ego_pose_ros.pipeline import process
from ego_pose_ros.pose.manifest import ModelName
from ego_pose_ros.pose.tracker import PoseTracker
from ego_pose_ros.recordings.inputs import Recording
from ego_pose_ros.recordings.results import read_joints
from ego_pose_ros.records import FrameResult

_GROUPS = ("trunk", "arms", "wrists", "legs")
# A foot joint is planted when it is this low and this slow.
_PLANTED_METRES, _PLANTED_SPEED = 0.12, 0.2


def measure(recording: Recording, model: ModelName) -> Figures:
    """Errors in millimetres over the truth's joints, and how well sigma foretells them."""
    path = recording.path / "truth.npz"
    truth = read_joints(path)
    joints = [JOINT[name] for name in truth.joint_names]
    groups = {name: in_group(truth.joint_names, name) for name in _GROUPS}

    def run(mapping: bool, one_camera: bool = False) -> tuple[list[FrameResult], np.ndarray]:
        frames = (replace(f, right=0 * f.right) if one_camera else f for f in recording)
        mapper = SceneMapper(recording.rig) if mapping else None
        results = list(process(frames, PoseTracker(recording.rig, model, threads=1), mapper))
        if len(results) != len(truth.stamps):
            raise InputError(f"{path} is not of this recording's length. Give its own truth.")
        offsets = [result.pose.positions[joints] for result in results] - truth.positions
        return results, np.nan_to_num(1000 * np.linalg.norm(offsets, axis=-1), nan=MISSING_MM)

    (results, errors), (_, unmapped), (_, one_eyed) = run(True), run(False), run(False, True)
    sigma = 1000 * np.array([result.pose.sigma[joints] for result in results])
    known = np.isfinite(sigma)

    true = apply(read_arrays(path, ["map_from_helmet"])["map_from_helmet"], truth.positions)
    speeds = np.linalg.norm(np.gradient(true, truth.stamps, axis=0), axis=-1)
    planted = (true[..., 2] < _PLANTED_METRES) & (speeds < _PLANTED_SPEED) & groups["legs"]
    found = np.array(
        [apply(r.scene.map_from_helmet, r.pose.positions[joints]) for r in results if r.scene]
    )
    lifts = (found - true)[planted & np.isfinite(found[..., 2]), 2]
    figures = {
        "mpjpe": errors.mean(),
        **{name: errors[:, members].mean() for name, members in groups.items()},
        "unmapped": unmapped.mean(),
        "unmapped_legs": unmapped[:, groups["legs"]].mean(),
        "one_camera": one_eyed.mean(),
        "planted_feet": 1000 * np.abs(lifts).mean() if len(lifts) else np.nan,
        "in_2_sigma_percent": 100 * (errors < 2 * sigma).mean(),
        "median_sigmas": np.median(errors[known] / sigma[known]),
        "sigma_rank": spearmanr(errors[known], sigma[known]).statistic,
    }
    return {name: float(value) for name, value in figures.items()}
