"""Timings and memory, as the benchmarks report them."""

import resource
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

Figures = dict[str, float]


class Stopwatch:
    """Collects the milliseconds of each block that it times."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self.laps: list[float] = []

    @contextmanager
    def lap(self) -> Iterator[None]:
        """Time a block."""
        start = self._clock()
        yield
        self.laps.append(1000 * (self._clock() - start))

    def figures(self) -> Figures:
        """The mean, the median and the 99th percentile."""
        median, slow = np.percentile(self.laps, [50, 99]).tolist()
        return {"mean_ms": float(np.mean(self.laps)), "median_ms": median, "p99_ms": slow}


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
