"""How far a result's joints are from the truth."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.recordings.results import JointTrack

MISSING_MM = 500.0
PCK_MM = 100.0
_THRESHOLDS_MM = np.linspace(0, 150, 31)
_SPINE = ("spine_low", "spine_mid", "spine_upper", "neck", "head")
# The first paper reports the first three.
JOINT_GROUPS = {
    "upper_body": (*_SPINE, "shoulder", "elbow", "wrist", "fingertip"),
    "lower_body": ("pelvis", "hip", "knee", "ankle", "toe"),
    "feet": ("ankle", "toe"),
    "trunk": ("pelvis", *_SPINE, "shoulder", "hip"),
    "arms": ("elbow", "wrist", "fingertip"),
    "wrists": ("wrist",),
    "legs": ("knee", "ankle", "toe"),
}


@dataclass(frozen=True)
class Accuracy:
    """The figures of one kind of distance."""

    mpjpe_mm: float
    pck: float  # percent of joints within 100 mm
    pck_150: float  # and within 150 mm
    auc: float  # the mean of that percentage over thresholds from 0 to 150 mm


@dataclass(frozen=True)
class Scores(Accuracy):
    """Over the joints that both have, in the helmet frame. A missing joint counts as 500 mm."""

    pa_mpjpe_mm: float  # after the best rotation, scale and shift of each frame
    pelvis_relative: Accuracy | None  # None unless both have a pelvis, or both hips
    foot_penetration_mm: float | None  # None without a true floor, or without feet
    coverage: float  # share of the truth's joints that the result gave, 0 to 1
    frames: int
    joint_mpjpe_mm: dict[str, float]


@dataclass(frozen=True)
class Errors:
    """Millimetres for J joints in the truth's T frames, each (T, J); NaN where there is none."""

    joint_names: list[str]
    stamps: np.ndarray
    plain: np.ndarray
    aligned: np.ndarray
    pelvis_relative: np.ndarray
    penetration: np.ndarray  # how far a given foot joint is below the floor, or 0
    given: np.ndarray  # bool


class Tally:
    """Sums of any number of results' errors, in which every joint of every frame counts alike."""

    def __init__(self) -> None:
        self._frames = 0
        self._sums: dict[str, np.ndarray] = {}

    def add(self, errors: Errors) -> "Tally":
        """Count one result in."""
        self._frames += int(np.isfinite(errors.plain).any(axis=1).sum())
        given = np.where(np.isfinite(errors.plain), errors.given, np.nan)
        kinds = errors.plain, errors.aligned, errors.pelvis_relative, errors.penetration, given
        for joint, name in enumerate(errors.joint_names):
            sums = np.array([_sums(values[:, joint]) for values in kinds])
            if sums[0, 0]:
                self._sums[name] = self._sums.get(name, 0) + sums
        return self

    def scores(self) -> Scores:
        """Over all joints."""
        return self._scores(list(self._sums))

    def group_scores(self) -> dict[str, Scores]:
        """Over each of `JOINT_GROUPS` that has a joint. The alignments are the whole body's."""
        names = np.array(list(self._sums))
        groups = {group: names[in_group(names, group)].tolist() for group in JOINT_GROUPS}
        return {group: self._scores(members) for group, members in groups.items() if members}

    def _scores(self, names: list[str]) -> Scores:
        plain, aligned, relative, penetration, given = np.sum([self._sums[n] for n in names], 0)
        return Scores(
            **vars(_accuracy(plain)),
            pa_mpjpe_mm=_mean(aligned),
            pelvis_relative=_accuracy(relative) if relative[0] else None,
            foot_penetration_mm=_mean(penetration) if penetration[0] else None,
            coverage=_mean(given),
            frames=self._frames,
            joint_mpjpe_mm={name: _mean(self._sums[name][0]) for name in names},
        )


def in_group(joint_names: Iterable[str], group: str) -> np.ndarray:
    """For each joint, whether it belongs to one of `JOINT_GROUPS`."""
    parts = (name.removeprefix("left_").removeprefix("right_") for name in joint_names)
    return np.array([part in JOINT_GROUPS[group] for part in parts], bool)


def compare(
    result: JointTrack,
    truth: JointTrack,
    floor: np.ndarray | None = None,
    scored: Iterable[str] | None = None,
) -> Errors:
    """A result's errors on every frame of the truth, for the joints `scored` or else for all.

    `floor` (T, 4) is the true floor in the helmet frame, with its normal up; NaN where unknown.
    """
    shared = [name for name in dict.fromkeys(truth.joint_names) if name in result.joint_names]
    names = shared if scored is None else [name for name in scored if name in shared]
    if not names:
        raise InputError(
            "The result and the truth share no joint name. Use names such as left_wrist."
        )
    rows, matched = _match(result.stamps, truth.stamps)

    def points(chosen: list[str]) -> np.ndarray:
        found, true = (
            track.positions[:, [track.joint_names.index(name) for name in chosen]]
            for track in (result, truth)
        )
        both = np.stack([np.where(matched[:, None, None], found[rows], np.nan), true])
        return np.where(np.isfinite(both).all(axis=-1, keepdims=True), both, np.nan)

    found, true = both = points(names)
    if np.isnan(true).all():
        raise InputError("The truth has no finite joint position. Give a file with true joints.")
    given = np.isfinite(found + true)[..., 0]
    fitted = procrustes(np.nan_to_num(found), np.nan_to_num(true), given)
    fitted[~given] = np.nan
    roots = [root for root in (["pelvis"], ["left_hip", "right_hip"]) if set(root) <= set(shared)]
    origins = points(roots[0]).mean(axis=2, keepdims=True) if roots else np.nan
    floor = np.full((len(true), 4), np.nan) if floor is None else floor
    heights = (found * floor[:, None, :3]).sum(axis=-1) + floor[:, 3:]
    return Errors(
        names,
        truth.stamps,
        plain=_distances(found, true),
        aligned=_distances(fitted, true),
        pelvis_relative=_distances(*(both - origins)),
        penetration=np.where(in_group(names, "feet"), 1000 * np.maximum(-heights, 0), np.nan),
        given=given,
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


def _distances(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    distances = np.nan_to_num(1000 * np.linalg.norm(found - true, axis=-1), nan=MISSING_MM)
    return np.where(np.isnan(true[..., 0]), np.nan, distances)


def _sums(values: np.ndarray) -> np.ndarray:
    """Of the values that are not NaN: their count, their sum, and how many meet each threshold."""
    values = np.sort(values[~np.isnan(values)])
    return np.array([len(values), values.sum(), *values.searchsorted(_THRESHOLDS_MM, "right")])


def _mean(sums: np.ndarray) -> float:
    return float(sums[1] / sums[0])


def _accuracy(sums: np.ndarray) -> Accuracy:
    curve = 100 * sums[2:] / sums[0]
    pck = float(curve[_THRESHOLDS_MM.searchsorted(PCK_MM)])
    return Accuracy(_mean(sums), pck, float(curve[-1]), float(curve.mean()))
