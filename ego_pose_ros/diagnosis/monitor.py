"""Monitor: a running rig's stamps, images and poses in; its faults and figures out."""

import math
import os

from ego_pose_ros.diagnosis.exposure import Exposure
from ego_pose_ros.diagnosis.findings import Finding
from ego_pose_ros.diagnosis.mounting import Mounting
from ego_pose_ros.diagnosis.timing import Timing
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.records import Pose, StereoFrame

SAMPLE_SECONDS = 0.1
_TRIAL_SECONDS = 0.4


class Monitor:
    """Watches one rig, for the pose node's diagnostics and for `ego-pose check`.

    Call `add_stamp` for every image that arrives, paired or not, and `add_frame` for every frame
    that is tracked. Read `findings` and `figures` about once a second. Time goes by the stamps, so
    call `reset` when the images stop or start again, or old findings stay.

    A healthy rig costs a fraction of a millisecond ten times a second. While no wearer is found,
    or the cameras seem swapped, it tracks one more frame every 0.4 s to learn why.

    Args:
        rig: As the tracker has it.
        model: As the tracker has it.
        memory: The seconds that are judged. A finding comes or goes within this time. Infinity
            judges everything, and takes what time it needs to find out more.
    """

    def __init__(
        self, rig: Rig, model: str | os.PathLike[str] | None = None, memory: float = 5.0
    ) -> None:
        self._rig, self._memory = rig, memory
        self._mounting = Mounting(rig, model, memory, _TRIAL_SECONDS * math.isfinite(memory))
        self.reset()

    def reset(self) -> None:
        """Forget everything that was seen."""
        self._timing, self._exposure = Timing(self._memory), Exposure(self._rig, self._memory)
        self._mounting.reset()
        self._now, self._sampled = 0.0, -math.inf

    def add_stamp(self, side: int, stamp_ns: int) -> None:
        """Note an image of the left (0) or right (1) camera, in the order of arrival."""
        self._timing.add(side, stamp_ns)

    def add_frame(self, frame: StereoFrame, pose: Pose) -> None:
        """Note a frame, at any scale, with the tracker's pose of it."""
        if 0 < frame.stamp - self._sampled < SAMPLE_SECONDS and math.isfinite(self._memory):
            return
        # A clock of our own goes on when a bag loops.
        self._now += min(max(frame.stamp - self._sampled, SAMPLE_SECONDS), 1.0)
        self._sampled = frame.stamp
        self._exposure.add(self._now, frame.left, frame.right)
        self._mounting.add(self._now, frame, pose)

    def findings(self) -> list[Finding]:
        """What is wrong now; nothing until enough is seen. A code may come once for each camera.

        `lens_covered` and `body_out_of_view` are the lasting forms of the pose's own status.
        """
        return self._timing.findings() + self._exposure.findings() + self._mounting.findings()

    def figures(self) -> dict[str, float]:
        """`left_fps`, `left_dropped_percent`, the same for right, and `skew_ms`, once known."""
        return self._timing.figures()
