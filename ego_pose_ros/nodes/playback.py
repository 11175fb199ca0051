"""Paces a recording for the camera node."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from ego_pose_ros.recordings.inputs import Recording
from ego_pose_ros.records import StereoFrame

_SEAM_NS = 40_000_000
# A longer pause is taken for a clock that was set, which could mean years.
_LONGEST_PAUSE_NS = 60_000_000_000
_DECODE_NS = 20_000_000
# An endless loop that falls further behind than this slows down, or its stamps would age for ever.
_MAX_LATE_NS = 15_000_000


def play(
    recording: Recording, loop: bool, show: Callable[[StereoFrame, int], None]
) -> Iterator[float]:
    """Show each frame, with its wall time. Yields each `time.monotonic()` at which to resume."""
    start, start_ns, elapsed_ns, previous = 0.0, 0, 0, None
    while True:
        for frame in recording:
            # Halves of a side-by-side picture are copied now, while nothing waits for them.
            left, right = (np.ascontiguousarray(half) for half in (frame.left, frame.right))
            if previous is None:
                start, start_ns, period_ns = time.monotonic(), time.time_ns(), 0
            else:
                pause_ns = frame.stamp_ns - previous
                period_ns = pause_ns if 0 < pause_ns < _LONGEST_PAUSE_NS else _SEAM_NS
            elapsed_ns += period_ns
            previous = frame.stamp_ns
            yield start + elapsed_ns / 1e9
            late_ns = round(1e9 * (time.monotonic() - start)) - elapsed_ns
            if loop and late_ns > _MAX_LATE_NS:
                elapsed_ns += late_ns
            show(StereoFrame(frame.stamp_ns, left, right), start_ns + elapsed_ns)
            # Decoding the next frame at once would take a core from the pose node.
            yield start + (elapsed_ns + min(period_ns - _DECODE_NS, _DECODE_NS)) / 1e9
        if not loop:
            return
