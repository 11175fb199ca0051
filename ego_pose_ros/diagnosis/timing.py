"""What the two cameras' stamps say: rate, dropped frames and skew."""

import numpy as np
from scipy.spatial import KDTree

from ego_pose_ros.diagnosis.findings import Finding
from ego_pose_ros.diagnosis.recent import Recent
from ego_pose_ros.geometry.rig import SIDES

MIN_RATE = 15
_RATE_TOLERANCE = 0.95
_MAX_DROPPED = 0.05
# A head that turns at 100 degrees a second turns by half a degree in this time.
_MAX_SKEW_SECONDS = 0.005
# One camera's images may take this much longer to arrive than the other's.
_MAX_DELAY_SECONDS = 0.25
_MIN_GAPS = 8
# Live, a longer gap is a seek or a restart, and says nothing of the camera as it runs now.
_RESTART_SHARE = 0.2


class Timing:
    """Judges the last `memory` seconds of each camera's stamps."""

    def __init__(self, memory: float) -> None:
        self._memory = memory
        self._last: list[int | None] = [None, None]
        self._clocks = [0.0, 0.0]
        self._gaps = [Recent(memory), Recent(memory)]
        self._stamps = [Recent(memory), Recent(memory)]
        self._leads = [Recent(memory), Recent(memory)]
        self._side = 0

    def add(self, side: int, stamp_ns: int) -> None:
        """Note an image of camera 0 or 1, as it arrives."""
        last, other = self._last[side], self._last[1 - side]
        self._last[side] = stamp_ns
        alternates, self._side = side != self._side, side
        if last is None:
            return
        gap = (stamp_ns - last) / 1e9
        if not 0 <= gap <= _RESTART_SHARE * self._memory:
            return
        # Stamps that stand still must age too.
        self._clocks[side] += gap or 1 / MIN_RATE
        self._gaps[side].add(self._clocks[side], gap)
        self._stamps[side].add(self._clocks[side], stamp_ns / 1e9)
        if alternates and other is not None:
            self._leads[side].add(self._clocks[side], (stamp_ns - other) / 1e9)

    def figures(self) -> dict[str, float]:
        """Each camera's `*_fps` and `*_dropped_percent`, and `skew_ms`, once they are known."""
        figures, periods = {}, []
        for side, recent in zip(SIDES, self._gaps, strict=True):
            gaps = recent.values()
            if len(gaps := gaps[gaps > 0]) >= _MIN_GAPS:
                periods.append(_period(gaps))
                frames = max(gaps.sum() / periods[-1], len(gaps))
                figures[f"{side}_fps"] = len(gaps) / gaps.sum()
                figures[f"{side}_dropped_percent"] = 100 * (1 - len(gaps) / frames)
        if len(periods) == 2 and min(map(len, self._leads)) >= _MIN_GAPS / 2:
            figures["skew_ms"] = 1000 * self._skew(min(periods))
        return {name: round(float(value), 1) for name, value in figures.items()}

    def findings(self) -> list[Finding]:
        """The faults of the stamps."""
        figures, found = self.figures(), []
        for side, recent in zip(SIDES, self._gaps, strict=True):
            if len(recent) >= _MIN_GAPS and (stuck := (recent.values() == 0).mean()) > _MAX_DROPPED:
                fault = f"{stuck:.0%} of the {side} camera's images repeat the stamp before."
                found.append(Finding("bad_stamps", fault))
            if f"{side}_fps" not in figures:
                continue
            rate, dropped = figures[f"{side}_fps"], figures[f"{side}_dropped_percent"] / 100
            if dropped > _MAX_DROPPED:
                fault = f"{dropped:.0%} of the {side} camera's frames are missing."
                found.append(Finding("dropped_frames", fault))
            if rate < _RATE_TOLERANCE * MIN_RATE * (1 - dropped):
                fault = f"The {side} camera gives {rate:g} frames a second, under {MIN_RATE}."
                found.append(Finding("low_rate", fault))
        if figures.get("skew_ms", 0) > 1000 * _MAX_SKEW_SECONDS:
            fault = (
                f"The cameras' stamps differ by {figures['skew_ms']:g} ms, "
                f"over {1000 * _MAX_SKEW_SECONDS:g}."
            )
            found.append(Finding("stamp_skew", fault))
        return found

    def _skew(self, period: float) -> float:
        left, right = (leads.values() for leads in self._leads)
        apart = abs(np.median(left) - np.median(right)) / 2
        if apart > _MAX_DELAY_SECONDS + period:
            return float(apart)
        left, right = (stamps.values()[:, None] for stamps in self._stamps)
        nearest = KDTree(right).query(left)[0]
        # A whole frame to the nearest stamp is a partner that was dropped.
        return float(np.median(np.abs(nearest - period * np.rint(nearest / period))))


def _period(gaps: np.ndarray) -> float:
    """The camera's own frame time: the mean of the gaps that span no dropped frame."""
    short = np.percentile(gaps, 30, method="higher")
    # Stamps that jitter have long gaps too, but each beside a short one. Over two, they even out.
    whole = gaps < 1.7 * short
    made_up = gaps[:-1] + gaps[1:] < 2.5 * max(short, gaps[whole].mean())
    whole[:-1] |= made_up
    whole[1:] |= made_up
    return float(gaps[whole].mean())
