"""Pairs left and right images by their stamps, live and from bags."""

from collections import deque
from statistics import fmean
from typing import Generic, TypeVar

Item = TypeVar("Item")
# A camera that is silent for this long, while the other is not, is taken for dead.
DEAD_SECONDS = 0.25
_WAITING = 32
# Half a frame at 15 frames a second.
_MAX_SKEW_NS = 34_000_000
# Until the rate is known, only near-equal stamps are surely of one frame.
_FIRST_SKEW_NS = 5_000_000


class StereoPairer(Generic[Item]):
    """Pairs stamps that are within half a frame, and 34 ms, of each other."""

    def __init__(self) -> None:
        self._waiting: list[deque[tuple[int, Item]]] = [deque(maxlen=_WAITING) for _ in range(2)]
        self._last: list[int | None] = [None, None]
        self._periods: deque[int] = deque(maxlen=_WAITING)

    def add(self, side: int, stamp_ns: int, item: Item) -> tuple[Item, Item] | None:
        """Take an image from camera 0 or 1. Returns the left and right images that it completes."""
        mine, theirs = self._waiting[side], self._waiting[1 - side]
        last, self._last[side] = self._last[side], stamp_ns
        if last is not None and stamp_ns <= last:
            mine.clear()  # a bag has looped: what was waiting will find no partner
            if stamp_ns < last:
                self._periods.clear()
        elif last is not None:
            self._periods.append(stamp_ns - last)

        gaps = [abs(stamp - stamp_ns) for stamp, _ in theirs]
        if not gaps or min(gaps) > self._tolerance():
            mine.append((stamp_ns, item))
            return None
        for _ in range(gaps.index(min(gaps))):
            theirs.popleft()
        mine.clear()
        partner = theirs.popleft()[1]
        return (item, partner) if side == 0 else (partner, item)

    def _tolerance(self) -> float:
        if not self._periods:
            return _FIRST_SKEW_NS
        # Periods that span a dropped frame are left out, and the jitter of the rest evens out.
        limit = 1.5 * min(self._periods)
        return min(_MAX_SKEW_NS, fmean(period for period in self._periods if period < limit) / 2)
