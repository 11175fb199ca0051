"""The casts that are ready on the device. Workers keep replacing the oldest."""

from collections import deque
from concurrent.futures import Executor, Future
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor

from ego_pose_ros.pretraining.casts import make_cast
from ego_pose_ros.simulation.workers import Source


class Pool:
    """Up to `size` casts of a source, with `ahead` more being made. It waits for that many."""

    def __init__(
        self, source: Source, workers: Executor, size: int, ahead: int, device: torch.device
    ) -> None:
        self.source, self.device, self._size = source, device, size
        self.arrays: dict[str, Tensor] = {}
        self.made = 0
        self._jobs = (workers.submit(make_cast, source, number) for number in count())
        self._coming: deque[Future] = deque()
        self._ahead = ahead
        for job in list(islice(self._jobs, ahead)):
            self._store(job.result())

    def __len__(self) -> int:
        return min(self.made, self._size)

    def refresh(self) -> None:
        """Take in the casts that are finished, and order more."""
        while self._coming and self._coming[0].done():
            self._store(self._coming.popleft().result())
        self._coming += islice(self._jobs, self._ahead - len(self._coming))

    def _store(self, cast: dict[str, np.ndarray]) -> None:
        for key, array in cast.items():
            row = torch.from_numpy(array)
            if key not in self.arrays:
                self.arrays[key] = row.new_zeros((self._size, *row.shape), device=self.device)
            # A copy from pageable memory would wait for all the GPU's work.
            row = row.pin_memory() if self.device.type == "cuda" else row
            self.arrays[key][self.made % self._size].copy_(row, non_blocking=True)
        self.made += 1
