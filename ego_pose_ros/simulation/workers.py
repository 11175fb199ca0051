"""Simulation on all cores. Every job has its own seed, so the core count changes nothing."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from ego_pose_ros.simulation.assets import Assets

Result = TypeVar("Result")


@dataclass(frozen=True)
class Source:
    """Where a simulation's content and randomness come from."""

    folder: Path
    split: str
    seed: int

    @property
    def assets(self) -> Assets:
        """The assets, read once in each process."""
        return _assets(self.folder, self.split)

    def rng(self, *job: int) -> np.random.Generator:
        """The random numbers of one job."""
        return np.random.default_rng([self.seed, *self.split.encode(), *job])


def in_parallel(
    work: Callable[[int], Result], jobs: Sequence[int], workers: int | None
) -> Iterator[Result]:
    """Yield `work(job)` in order, computed by `workers` processes, or one for each core."""
    pool = start_workers(workers)
    try:
        yield from pool.map(work, jobs)
    finally:
        pool.shutdown(cancel_futures=True)


def start_workers(workers: int | None) -> ProcessPoolExecutor:
    """That many processes of one thread each, or one for each core."""
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _use_one_thread)


@cache
def _assets(folder: Path, split: str) -> Assets:
    return Assets(folder, split)


def _use_one_thread() -> None:
    cv2.setNumThreads(1)
    threadpool_limits(1)
