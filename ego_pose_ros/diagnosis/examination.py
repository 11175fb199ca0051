"""A whole examination of a rig, from a sample of its frames and all of their stamps."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from ego_pose_ros.diagnosis.findings import Finding
from ego_pose_ros.diagnosis.monitor import Monitor
from ego_pose_ros.diagnosis.setup import rig_findings, size_findings
from ego_pose_ros.diagnosis.timing import Timing
from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.flex import measure_flex
from ego_pose_ros.geometry.matches import CornerMatcher, Matches
from ego_pose_ros.geometry.rig import SIDES, Rig
from ego_pose_ros.pose.tracker import PoseTracker
from ego_pose_ros.recordings.inputs import Recording
from ego_pose_ros.records import StereoFrame

# The most frames that are tracked. They are spread over all there are.
SAMPLES = 50
_MIN_SAMPLES = 12
_MAX_SILENCE_SECONDS = 1.0
_MIN_CORNERS = 400
_HIDING_STEREO = {"swapped_cameras", "cam0_side", "lens_covered", "underexposed", "overexposed"}

# An image's camera, 0 or 1, and its stamp in nanoseconds.
Arrival = tuple[int, int]


@dataclass
class Report:
    """What was found. A figure that could not be measured is absent."""

    findings: list[Finding] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)

    def add_rig(self, rig: Rig) -> None:
        """Judge a calibration by itself."""
        self.figures["baseline_m"] = round(rig.baseline, 6)
        self.findings += rig_findings(rig)

    def add_arrivals(self, arrivals: list[Arrival]) -> None:
        """Judge the stamps of both cameras' images, in the order in which they came."""
        timing = Timing(math.inf)
        for arrival in arrivals:
            timing.add(*arrival)
        self.figures |= timing.figures()
        self.findings += timing.findings()
        if not arrivals:
            return
        # The silent camera's clock may differ, so this goes by the other's alone.
        side, end = arrivals[-1]
        alone = list(takewhile(lambda arrival: arrival[0] == side, reversed(arrivals)))
        seconds = (end - alone[-1][1]) / 1e9
        if seconds > _MAX_SILENCE_SECONDS and len(alone) < len(arrivals):
            fault = f"The {SIDES[1 - side]} camera stops {seconds:.1f} s before the other."
            self.findings.append(Finding("no_images", fault))

    def add_frames(self, rig: Rig, frames: Iterable[StereoFrame], model: str | None) -> None:
        """Judge what the cameras see. Frames that cannot be read are a finding, not an error."""
        tracker, monitor = PoseTracker(rig, model), Monitor(rig, model, math.inf)
        match, tracked = CornerMatcher(rig), 0
        matches: list[Matches] = []
        try:
            for frame in frames:
                pose = tracker.step(frame.left, frame.right, frame.stamp)
                monitor.add_frame(frame, pose)
                if not matches:
                    self.findings += size_findings(rig, frame.left, frame.right)
                matches.append(match(frame.left, frame.right))
                tracked += pose.status.has_skeleton
        except InputError as error:
            self.findings.append(Finding("bad_images", str(error)))
        else:
            if len(matches) < _MIN_SAMPLES:
                fault = f"There are only {len(matches)} stereo frames, too few to judge by."
                self.findings.append(Finding("too_short", fault))
        self.figures["frames_examined"] = len(matches)
        if matches:
            self.figures["tracked_percent"] = round(100 * tracked / len(matches), 1)
        found = monitor.findings()
        self.findings += found
        # Through the wrong lens, or with little to see, the stereo error means nothing.
        if not _HIDING_STEREO & {finding.code for finding in found}:
            self._add_matches(matches)

    def _add_matches(self, matches: list[Matches]) -> None:
        corners = sum(len(frame.error) for frame in matches)
        if flex := measure_flex(matches):
            self.figures["stereo_error_degrees"] = round(flex.degrees, 2)
            if flex.fault:
                fault = f"The cameras have turned {flex.degrees:.1f} degrees since the calibration."
                self.findings.append(Finding("stale_calibration", fault))
        elif corners >= _MIN_CORNERS and len(matches) >= _MIN_SAMPLES:
            fault = f"Most of {corners} corners that both cameras see do not fit the calibration."
            self.findings.append(Finding("calibration_mismatch", fault))


def examine(recording: Recording, model: str | None) -> Report:
    """Examine all of a recording."""
    report = Report()
    report.add_rig(recording.rig)
    if recording.cut:
        report.findings.append(Finding("cut_short", recording.cut))
    stride = max(1, math.ceil(recording.length / SAMPLES))
    stamps: list[int] = []

    def sampled() -> Iterator[StereoFrame]:
        for frame in recording:
            if len(stamps) % stride == 0:
                yield frame
            stamps.append(frame.stamp_ns)

    report.add_frames(recording.rig, sampled(), model)
    if recording.arrivals:
        report.add_arrivals(list(recording.arrivals()))
    else:
        report.add_arrivals([(side, stamp) for stamp in stamps for side in range(2)])
        report.figures.pop("skew_ms", None)  # a video has one stamp for both
    return report
