"""Whether the wearer is seen, and with the cameras the way round that the calibration says.

Two things can be the wrong way round. With cam0 on the other side, the helmet frame points
backward, and the detector finds no wearer in a view that is upside down. With each camera's images
going to the other's lens, the wearer is found, but the rays to each joint part instead of meeting.
While the arrangement in use does not fit, the three others are tried.
"""

import os
from collections import deque
from itertools import cycle

import numpy as np

from ego_pose_ros.diagnosis.findings import Finding
from ego_pose_ros.diagnosis.recent import Recent
from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.virtual import from_view
from ego_pose_ros.pose.tracker import PoseTracker
from ego_pose_ros.records import Pose, Status, StereoFrame

# Whether the rig's cameras are exchanged, and whether the images are.
Arrangement = tuple[bool, bool]
_OTHERS = ((False, True), (True, False), (True, True))
_MIN_POSES, _TRIALS, _MIN_FITS = 5, 5, 3
_MIN_CONFIDENCE = 0.5  # summed over the joints
_BLANK = {Status.LENS_COVERED: "Both pictures are", Status.ONE_CAMERA: "One picture is"}


class Mounting:
    """Judges the last `memory` seconds, and tries another arrangement every `trial_seconds`."""

    def __init__(
        self, rig: Rig, model: str | os.PathLike[str] | None, memory: float, trial_seconds: float
    ) -> None:
        self._rig, self._model, self._memory = rig, model, memory
        self._trial_seconds = trial_seconds
        self._trackers: dict[bool, PoseTracker] = {}
        self._turns = cycle(_OTHERS)
        self.reset()

    def reset(self) -> None:
        """Forget what was seen."""
        self._poses, self._trial_due = Recent(self._memory), 0.0
        self._latest: deque[bool] = deque(maxlen=_MIN_POSES)
        self._fits = {other: deque[bool](maxlen=_TRIALS) for other in _OTHERS}

    def add(self, now: float, frame: StereoFrame, pose: Pose) -> None:
        """Note a frame and what the tracker made of it."""
        vote = _convergence(pose)
        self._poses.add(now, (pose.status, vote))
        self._latest.append(pose.status is Status.NO_WEARER or vote < 0)
        if sum(self._latest) >= _MIN_FITS and self._latest[-1] and now >= self._trial_due:
            self._trial_due = now + self._trial_seconds
            other = next(self._turns)
            self._fits[other].append(self._try(other, frame))

    def findings(self) -> list[Finding]:
        """The faults of the mounting, and of what the cameras see."""
        if len(self._poses) < _MIN_POSES:
            return []
        statuses, votes = self._poses.values().T
        for status, pictures in _BLANK.items():
            if (share := (statuses == status).mean()) > 0.5:
                return [Finding("lens_covered", f"{pictures} blank in {share:.0%} of the frames.")]
        unseen = (statuses == Status.NO_WEARER).mean()
        parting = (votes < 0).sum() >= max(_MIN_POSES, 3 * (votes > 0).sum())
        if unseen <= 0.5 and not parting:
            return []
        best = max(_OTHERS, key=lambda other: sum(self._fits[other]))
        if sum(self._fits[best]) >= _MIN_FITS and (votes > 0).mean() < 0.25:
            return _explain(best)
        if unseen <= 0.5:
            return _explain((False, True))
        return [Finding("body_out_of_view", f"No wearer is seen in {unseen:.0%} of the frames.")]

    def _try(self, arrangement: Arrangement, frame: StereoFrame) -> bool:
        turned, swapped = arrangement
        images = (frame.right, frame.left) if swapped else (frame.left, frame.right)
        try:
            if turned not in self._trackers:
                rig = self._rig.exchanged() if turned else self._rig
                self._trackers[turned] = PoseTracker(rig, self._model, threads=1, device="cpu")
            # A stamp that does not advance makes each trial stand alone.
            return _convergence(self._trackers[turned].step(*images, 0.0)) > 0
        except InputError:  # the cameras differ in shape, or the model knows only one mounting
            return False


def _convergence(pose: Pose) -> int:
    """1 if the two cameras' rays to the joints meet, -1 if they part, and 0 if that is unclear."""
    weights = pose.view.confidence.min(axis=0)
    if pose.status is not Status.TRACKING or weights.sum() < _MIN_CONFIDENCE:
        return 0
    left, right = from_view(pose.view.joints)[..., 1]
    agreement = np.sign(right - left) @ weights / weights.sum()
    return int(np.sign(agreement)) if abs(agreement) > 0.5 else 0


def _explain(arrangement: Arrangement) -> list[Finding]:
    turned, swapped = arrangement
    found = []
    if turned:
        fault = "The calibration has the cameras on the wrong sides: the wearer is seen backward."
        found.append(Finding("cam0_side", fault))
    if swapped:
        fault = "The cameras are swapped: the left images come from the wearer's right."
        if turned:
            fault += " In a side-by-side picture, setting cam0 mends this too."
        found.append(Finding("swapped_cameras", fault))
    return found
