"""How far a result's joints are from the truth."""

from dataclasses import dataclass

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.recordings.results import JointTrack

MISSING_MM = 500.0
PCK_MM = 100.0
_AUC_THRESHOLDS_MM = np.linspace(0, 150, 31)


@dataclass(frozen=True)
class Scores:
    """Over the joints that both have, in the helmet frame. A missing joint counts as 500 mm."""

    mpjpe_mm: float
    pa_mpjpe_mm: float  # after the best rotation, scale and shift of each frame
    pck: float  # percent of joints within 100 mm
    auc: float  # the mean of that percentage over thresholds from 0 to 150 mm
    coverage: float  # share of the truth's joints that the result gave, 0 to 1
    frames: int
    joint_mpjpe_mm: dict[str, float]


def evaluate(result: JointTrack, truth: JointTrack) -> Scores:
    """Score a result on every frame of the truth."""
    names = [name for name in truth.joint_names if name in result.joint_names]
    if not names:
        raise InputError(
            "The result and the truth share no joint name. Use names such as left_wrist."
        )
    true = truth.positions[:, [truth.joint_names.index(name) for name in names]]
    rows, matched = _match(result.stamps, truth.stamps)
    found = result.positions[rows][:, [result.joint_names.index(name) for name in names]]
    known = np.isfinite(true).all(axis=-1)
    if not known.any():
        raise InputError("The truth has no finite joint position. Give a file with true joints.")
    given = known & matched[:, None] & np.isfinite(found).all(axis=-1)
    found, true = (np.where(given[..., None], points, 0) for points in (found, true))

    errors, aligned = (
        np.where(given, 1000 * np.linalg.norm(points - true, axis=-1), MISSING_MM)
        for points in (found, procrustes(found, true, given))
    )
    return Scores(
        mpjpe_mm=float(errors[known].mean()),
        pa_mpjpe_mm=float(aligned[known].mean()),
        pck=float(100 * (errors[known] <= PCK_MM).mean()),
        auc=float(100 * np.mean([(errors[known] <= limit).mean() for limit in _AUC_THRESHOLDS_MM])),
        coverage=float(given.sum() / known.sum()),
        frames=int(known.any(axis=1).sum()),
        joint_mpjpe_mm={
            name: float(errors[known[:, j], j].mean())
            for j, name in enumerate(names)
            if known[:, j].any()
        },
    )


def procrustes(points: np.ndarray, targets: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Each frame's points (T, J, 3) under the similarity that best fits those `used` (T, J)."""
    weights = (used / np.maximum(used.sum(axis=1, keepdims=True), 1))[..., None]
    centre = (weights * targets).sum(axis=1, keepdims=True)
    points = points - (weights * points).sum(axis=1, keepdims=True)
    u, singular, vt = np.linalg.svd((weights * points).swapaxes(1, 2) @ (targets - centre))
    flip = np.sign(np.linalg.det(u @ vt))  # a mirror image is not a fit
    u[:, :, 2] *= flip[:, None]
    singular[:, 2] *= flip
    scale = singular.sum(axis=1) / np.maximum((weights * points**2).sum(axis=(1, 2)), 1e-18)
    return scale[:, None, None] * points @ u @ vt + centre


def _match(stamps: np.ndarray, true_stamps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each true frame, the nearest row, and whether that is within half a frame."""
    step = float(np.median(np.diff(np.sort(true_stamps)))) if len(true_stamps) > 1 else 0.04
    # Replaying a recording stamps it anew. Times that do not overlap are counted from their starts.
    if stamps.min() > true_stamps.max() + step or stamps.max() < true_stamps.min() - step:
        stamps = stamps - stamps.min() + true_stamps.min()
    order = np.argsort(stamps, kind="stable")
    rows = order[np.searchsorted((stamps[order][1:] + stamps[order][:-1]) / 2, true_stamps)]
    return rows, np.abs(stamps[rows] - true_stamps) < step / 2
