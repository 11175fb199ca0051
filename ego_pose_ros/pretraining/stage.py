"""One resumable stage of training on endless batches. On a GPU, a step is one CUDA graph."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from ego_pose_ros.errors import InputError
from ego_pose_ros.files import staged
from ego_pose_ros.training.flaws import Batch
from ego_pose_ros.training.loop import Loss, Schedule
from ego_pose_ros.training.optimiser import Muon
from ego_pose_ros.training.precision import mixed_precision

_REPORT_SECONDS = 20
_STEPS_BEFORE_RECORDING = 3
log = logging.getLogger(__name__)


def restore(network: nn.Module, checkpoint: Path) -> int:
    """Load a checkpoint, if there is one. Returns the steps that it has done."""
    if not checkpoint.exists():
        return 0
    try:
        state = safetensors.torch.load_file(checkpoint)
        steps = int(state.pop("steps"))
        network.load_state_dict(state)
    except (KeyError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{checkpoint} is no checkpoint of this release. Choose another folder."
        ) from error
    return steps


def run_stage(
    network: nn.Module,
    loss: Loss,
    schedule: Schedule,
    batches: Callable[[], Batch],
    validate: Callable[[], Batch],
    checkpoint: Path,
) -> None:
    """Train until the schedule's end. The optimiser is not saved: it warms up again instead."""
    device = next(network.parameters()).device
    first = step = restore(network, checkpoint)
    rate = torch.zeros((), device=device)
    optimiser = Muon(network, rate, schedule.weight_decay)
    # Scales and biases decay too. A few large ones would leave the rest few of int8's levels.
    optimiser.param_groups[1]["weight_decay"] = schedule.weight_decay

    def learn(batch: Batch) -> Batch:
        optimiser.zero_grad()
        with mixed_precision(device, schedule.convolutional):
            figures = loss(network, batch)
        figures["loss"].backward()
        nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimiser.step()
        return {name: value.detach() for name, value in figures.items()}

    network.train()
    learner = _Recorded(learn) if device.type == "cuda" else learn
    since, rows = time.monotonic(), []
    while step < schedule.steps:
        rate.fill_(
            schedule.rate * min(schedule.factor(step), (step - first + 1) / schedule.warm_up)
        )
        figures = learner(batches())
        rows.append(torch.stack(list(figures.values())))
        step += 1
        if time.monotonic() > since + _REPORT_SECONDS or step == schedule.steps:
            means = dict(zip(figures, torch.stack(rows).mean(0).cpu(), strict=True))
            pace = len(rows) / (time.monotonic() - since)
            if not all(part.isfinite().all() for part in network.state_dict().values()):
                raise FloatingPointError(f"Training diverged before step {step}: {_text(means)}")
            _save(network, step, checkpoint)
            network.eval()
            with torch.no_grad():
                held_out = validate()
            network.train()
            log.info("step %d of %d, %.1f a second: %s", step, schedule.steps, pace, _text(means))
            log.info("  validation: %s", _text(held_out))
            since, rows = time.monotonic(), []
    network.eval()


class _Recorded:
    """Records a function's GPU work after a few calls, and replays it on each new batch."""

    def __init__(self, function: Callable[[Batch], Batch]) -> None:
        self._function, self._calls = function, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def __call__(self, batch: Batch) -> Batch:
        self._calls += 1
        if self._calls <= _STEPS_BEFORE_RECORDING:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                figures = self._function(batch)
            torch.cuda.synchronize()
            return figures
        if self._calls == _STEPS_BEFORE_RECORDING + 1:
            self._batch = batch
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._figures = self._function(batch)
        for key, part in batch.items():
            self._batch[key].copy_(part)
        self._graph.replay()
        return self._figures


def _save(network: nn.Module, steps: int, checkpoint: Path) -> None:
    state = {key: part.cpu().contiguous() for key, part in network.state_dict().items()}
    with staged(checkpoint) as draft:
        safetensors.torch.save_file(state | {"steps": torch.tensor(steps)}, draft)


def _text(figures: dict[str, Tensor]) -> str:
    return ", ".join(f"{name} {float(value):.4g}" for name, value in figures.items())
