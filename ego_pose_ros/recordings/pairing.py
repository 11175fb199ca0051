"""Pairs left and right images by their stamps, live and from bags."""

from collections import deque
from typing import Generic, TypeVar

Item = TypeVar("Item")
_WAITING = 32
_MAX_SKEW_NS = 20_000_000


class StereoPairer(Generic[Item]):
    """Pairs stamps that are within 20 ms and within half a frame of each other."""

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
        elif last is not None:
            self._periods.append(stamp_ns - last)

        # Until the rate is known, only near-equal stamps are surely of one frame.
        tolerance = min(_MAX_SKEW_NS, min(self._periods, default=_MAX_SKEW_NS // 2) // 2)
        gaps = [abs(stamp - stamp_ns) for stamp, _ in theirs]
        if not gaps or min(gaps) > tolerance:
            mine.append((stamp_ns, item))
            return None
        for _ in range(gaps.index(min(gaps))):
            theirs.popleft()
        mine.clear()
        partner = theirs.popleft()[1]
        return (item, partner) if side == 0 else (partner, item)
