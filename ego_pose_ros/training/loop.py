"""One resumable training stage, run by Lightning on whatever hardware there is."""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import Tensor, nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from ego_pose_ros.errors import InputError
from ego_pose_ros.training.optimiser import Muon
from ego_pose_ros.training.precision import mixed_precision

Loss = Callable[[nn.Module, dict[str, Tensor]], dict[str, Tensor]]
Augment = Callable[[dict[str, Tensor]], dict[str, Tensor]]
_VALIDATIONS, _VALIDATION_EXAMPLES = 8, 800
_CHECKPOINT_EVERY = timedelta(minutes=2)


@dataclass(frozen=True)
class Schedule:
    """The learning rate warms up, holds, and falls to zero over the last `decay` of the steps."""

    steps: int
    batch_size: int  # on each device
    rate: float
    weight_decay: float
    warm_up: int = 60
    decay: float = 0.7
    muon: bool = True  # or Adam
    convolutional: bool = False  # all through, for `mixed_precision`

    def factor(self, step: int) -> float:
        """The share of `rate` at a step."""
        falling = (1 - step / self.steps) / self.decay if self.decay else 1.0
        return max(0.0, min((step + 1) / self.warm_up, 1.0, falling))


@dataclass(frozen=True)
class Computer:
    """What training may use."""

    workers: int = 0  # processes that load data, for each device
    devices: int = 1  # GPUs or, without any, CPU processes
    deadline: float | None = None  # of `time.monotonic()`


class TimeUpError(Exception):
    """The deadline has passed. The checkpoint holds all progress."""


class _Stage(lightning.LightningModule):
    def __init__(
        self,
        network: nn.Module,
        loss: Loss,
        schedule: Schedule,
        data: Any,
        workers: int,
        augment: Augment,
    ) -> None:
        super().__init__()
        self.network, self._loss, self._schedule = network, loss, schedule
        self._data, self._workers, self._augment = data, workers, augment

    def training_step(self, batch: dict[str, Tensor], _: int) -> Tensor:
        batch = self._augment(batch)
        with mixed_precision(self.device, self._schedule.convolutional):
            figures = self._loss(self.network, batch)
        self.log_dict(figures)
        return figures["loss"]

    def validation_step(self, batch: dict[str, Tensor], _: int) -> None:
        figures = {f"val_{name}": value for name, value in self._loss(self.network, batch).items()}
        self.log_dict(figures, batch_size=len(next(iter(batch.values()))), sync_dist=True)

    def configure_optimizers(self) -> Any:
        schedule = self._schedule
        optimiser: torch.optim.Optimizer = (
            Muon(self.network, schedule.rate, schedule.weight_decay)
            if schedule.muon
            else torch.optim.Adam(self.network.parameters(), schedule.rate)
        )
        rates = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: schedule.factor(step))
        return [optimiser], [{"scheduler": rates, "interval": "step"}]

    def train_dataloader(self) -> DataLoader[Any]:
        order = _Order(self)
        return DataLoader(
            self._data, self._schedule.batch_size, sampler=order, num_workers=self._workers
        )

    def example_indices(self) -> Iterator[int]:
        """Endless shuffled passes. An index's multiple of the length seeds its augmentation."""
        rng = np.random.default_rng([self.global_step, self.global_rank])
        while True:
            count = len(self._data)
            yield from (rng.permutation(count) + count * rng.integers(1, 2**31)).tolist()


class _Progress(lightning.Callback):
    """A bar over the whole schedule, also after resuming, and a line for each validation."""

    def on_train_start(self, trainer: lightning.Trainer, *_: Any) -> None:
        hidden = None if trainer.is_global_zero else True
        self._bar = tqdm(
            total=trainer.max_steps, initial=trainer.global_step, unit="step", disable=hidden
        )

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: Any) -> None:  # type: ignore[override]
        self._bar.set_postfix(loss=float(trainer.callback_metrics["loss"]), refresh=False)
        self._bar.update()

    def on_validation_end(self, trainer: lightning.Trainer, *_: Any) -> None:
        figures = trainer.callback_metrics.items()
        shown = ", ".join(f"{name} {value:.3g}" for name, value in figures if "val_" in name)
        if trainer.is_global_zero:
            tqdm.write(f"step {trainer.global_step} of {trainer.max_steps}: {shown}", sys.stderr)

    def on_train_end(self, *_: Any) -> None:
        self._bar.close()


class _Ending(lightning.Callback):
    """Stops at the deadline, and saves. Lightning's timer would count earlier commands' time."""

    def __init__(self, checkpoint: Path, deadline: float | None) -> None:
        self._checkpoint, self._deadline = checkpoint, deadline

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: Any) -> None:  # type: ignore[override]
        if self._deadline is not None:
            trainer.should_stop = trainer.strategy.broadcast(time.monotonic() > self._deadline)

    def on_train_end(self, trainer: lightning.Trainer, *_: Any) -> None:
        trainer.save_checkpoint(self._checkpoint, weights_only=False)  # with the optimiser's state


@dataclass(frozen=True)
class _Order:
    """Asks for the order only once iteration starts, when a checkpoint has been restored."""

    stage: _Stage

    def __iter__(self) -> Iterator[int]:
        return self.stage.example_indices()


def fit(
    network: nn.Module,
    loss: Loss,
    schedule: Schedule,
    data: tuple[Any, Any],
    folder: Path,
    computer: Computer,
    augment: Augment = dict,
) -> None:
    """Train on `data[0]` and validate on `data[1]`, going on from the checkpoint in `folder`.

    `augment` changes each training batch. Raises `TimeUpError` if the deadline comes first.
    """
    checkpoint = folder / "last.ckpt"
    if checkpoint.exists() and (done := _steps_done(checkpoint)) > schedule.steps:
        raise InputError(f"{folder} is at step {done} already. Ask for more, or start another run.")
    if (gpus := torch.cuda.device_count()) and gpus < computer.devices:
        raise InputError(f"This computer has {gpus} GPUs, not {computer.devices}. Ask for fewer.")
    saver = ModelCheckpoint(
        folder, "last", train_time_interval=_CHECKPOINT_EVERY, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        accelerator="gpu" if gpus else "cpu",
        devices=computer.devices,
        # Spawned processes last for one stage, so that all between the stages happens once.
        strategy="ddp_spawn" if computer.devices > 1 else "auto",
        use_distributed_sampler=False,  # each process has its own random order
        max_steps=schedule.steps,
        val_check_interval=max(1, schedule.steps // _VALIDATIONS),
        check_val_every_n_epoch=None,
        num_sanity_val_steps=0,
        gradient_clip_val=5.0,
        logger=CSVLogger(folder, name="log"),
        callbacks=[saver, _Progress(), _Ending(checkpoint, computer.deadline)],
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    stage = _Stage(network.train(), loss, schedule, data[0], computer.workers, augment)
    spread = range(0, len(data[1]), -(-len(data[1]) // _VALIDATION_EXAMPLES))
    validation = DataLoader(
        data[1], schedule.batch_size, sampler=spread, num_workers=computer.workers
    )
    trainer.fit(
        stage,
        stage.train_dataloader(),
        validation,
        ckpt_path=checkpoint if checkpoint.exists() else None,
        weights_only=True,
    )
    network.cpu().eval()
    if _steps_done(checkpoint) < schedule.steps:
        raise TimeUpError


def _steps_done(checkpoint: Path) -> int:
    return torch.load(checkpoint, "cpu", weights_only=True, mmap=True)["global_step"]
