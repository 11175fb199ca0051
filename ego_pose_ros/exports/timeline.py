"""A result's frames on one clock, with the frames that its stamps show to be missing."""

from dataclasses import dataclass

import numpy as np

DROPPED = -1
_DEFAULT_PERIOD = 0.04
# A longer silence is taken for a clock that was set, which could mean years of dropped frames.
_LONGEST_GAP_FRAMES = 1500


@dataclass(frozen=True)
class Timeline:
    """N frames in order: a result's, and those dropped between them."""

    period: float  # seconds
    times: np.ndarray  # (N,) rising seconds from the first frame
    rows: np.ndarray  # (N,) each frame's row of the result, or DROPPED

    @classmethod
    def of(cls, stamps: np.ndarray) -> "Timeline":
        """A stamp that repeats, goes back or leaps counts as one dropped frame."""
        seconds = np.diff(stamps)
        period = _period(seconds[seconds > 0])
        broken = (seconds <= 0) | (seconds > _LONGEST_GAP_FRAMES * period)
        seconds[broken] = 2 * period
        steps = np.maximum(np.rint(seconds / period), 1).astype(int)
        places = np.append(0, steps.cumsum())
        rows = np.full(places[-1] + 1, DROPPED)
        rows[places] = np.arange(len(stamps))
        times = np.interp(np.arange(len(rows)), places, np.append(0, seconds.cumsum()))
        if not broken.all():
            period = seconds[~broken].sum() / steps[~broken].sum()
        return cls(float(period), times, rows)

    @property
    def dropped(self) -> int:
        """How many frames are missing."""
        return int((self.rows == DROPPED).sum())

    def every(self, seconds: float) -> np.ndarray:
        """The nearest of `rows` at a steady rate, for formats that have no clock."""
        ticks = np.arange(round(self.times[-1] / seconds) + 1) * seconds
        return self.rows[np.searchsorted((self.times[1:] + self.times[:-1]) / 2, ticks)]


def _period(seconds: np.ndarray) -> float:
    if not len(seconds):
        return _DEFAULT_PERIOD
    short, usual = np.quantile(seconds, (0.1, 0.5), method="lower")
    # A slow computer drops most frames. Its steps are then whole multiples of the short ones.
    multiples = seconds / short
    skipping = usual > 1.5 * short > usual / 4 and np.mean(abs(multiples - multiples.round())) < 0.1
    return float(short if skipping else usual)
