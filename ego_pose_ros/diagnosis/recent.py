"""The values of the last few seconds."""

from collections import deque

import numpy as np
from numpy.typing import ArrayLike


class Recent:
    """Keeps values for `seconds` of a clock that never runs backward."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._entries: deque[tuple[float, ArrayLike]] = deque()

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, now: float, value: ArrayLike) -> None:
        """Append a value, and forget those that are too old by now."""
        self._entries.append((now, value))
        while now - self._entries[0][0] > self._seconds:
            self._entries.popleft()

    def values(self) -> np.ndarray:
        """The values, oldest first."""
        return np.array([value for _, value in self._entries], float)
