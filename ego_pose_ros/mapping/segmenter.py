"""Runs segment-anything in a process of its own, so that tracking never waits for it."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np

from ego_pose_ros.choices import SEGMENTERS
from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.rig import Rig
from ego_pose_ros.geometry.virtual import view_resamplers
from ego_pose_ros.mapping.sam import SamSegmenter, check_sam
from ego_pose_ros.records import BodyView

_VIEW_SIZE = 384
_KILLED = "Its process has ended, as when memory runs out. Free some, or take a smaller model."
_load = cache(SamSegmenter)


class BackgroundSegmenter:
    """Segments one stereo pair at a time. Make one with `open_segmenter`."""

    def __init__(self, rig: Rig, source: str, pool: Executor, wait: bool) -> None:
        self._resamplers = view_resamplers(rig, _VIEW_SIZE)
        self._source, self._pool, self._wait = source, pool, wait
        self._job: tuple[Future[np.ndarray], Callable[[np.ndarray], None]] | None = None
        self._started = pool.submit(int)  # a first job starts the process
        self.delivered = 0
        self.fault = ""  # why it has stopped, when it does not wait

    def take(
        self,
        images: tuple[np.ndarray, np.ndarray],
        body: BodyView,
        use: Callable[[np.ndarray], None],
    ) -> bool:
        """Begin on a pair, unless busy. `deliver` will call `use` with its masks."""
        if self._job or self.fault or not (self._wait or self._started.done()):
            return False
        views = np.stack(
            [resample(i) for resample, i in zip(self._resamplers, images, strict=True)]
        )
        with self._failing():
            # Python 3.10's pool hangs if its process ends while a large job is still unread.
            self._started.result()
            self._job = self._pool.submit(_segment, self._source, views, body), use
        return not self.fault

    def deliver(self) -> None:
        """Hand over the masks, if they are ready or this segmenter waits for them."""
        if self._job and (self._wait or self._job[0].done()):
            (future, use), self._job = self._job, None
            with self._failing():
                use(future.result())
                self.delivered += 1

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except (InputError, RuntimeError) as error:  # torch's, as when a GPU's memory is full
            reason = _KILLED if isinstance(error, BrokenExecutor) else str(error)
            if self._wait:
                raise InputError(f"Segment-anything failed. {reason}") from error
            self.fault = f"Segment-anything failed, so the detector's masks are used. {reason}"


@contextmanager
def open_segmenter(
    name: str, source: str, rig: Rig, wait: bool
) -> Iterator[BackgroundSegmenter | None]:
    """The segmenter `detector`, which is None, or `sam` with weights from `source`.

    With `wait` it takes every keyframe, so that offline results do not depend on the computer.
    """
    if name == "detector":
        yield None
    elif name == "sam":
        check_sam(source)
        others = set(multiprocessing.active_children())
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (wait,)) as pool:
            segmenter = BackgroundSegmenter(rig, source, pool, wait)
            (worker,) = set(multiprocessing.active_children()) - others
            try:
                yield segmenter
            finally:
                worker.kill()  # the pool would wait for the pair that it is on
    else:
        raise InputError(f"There is no segmenter '{name}'. Use {' or '.join(SEGMENTERS)}.")


def _start(wait: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops it
    os.nice(0 if wait else 19)


def _segment(source: str, views: np.ndarray, body: BodyView) -> np.ndarray:
    return _load(source)(views, body)
