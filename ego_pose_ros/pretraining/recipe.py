"""The default model from scratch: both networks on stills, then the lifter on videos."""

import logging
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from tqdm import trange

from ego_pose_ros.errors import InputError
from ego_pose_ros.networks.detector import Detector
from ego_pose_ros.pose.manifest import DETECTOR_FILE, Manifest
from ego_pose_ros.pretraining.pool import Pool
from ego_pose_ros.pretraining.stage import restore, run_stage
from ego_pose_ros.pretraining.stills import Stills, look, still_loss
from ego_pose_ros.pretraining.studio import Studio
from ego_pose_ros.pretraining.videos import Videos, watch
from ego_pose_ros.simulation.clips import read_clips
from ego_pose_ros.simulation.workers import Source, start_workers
from ego_pose_ros.training.clip_sources import ClipSource, SimulatedClip
from ego_pose_ros.training.designs import choose
from ego_pose_ros.training.export import export_detector
from ego_pose_ros.training.flaws import Batch, spoiled
from ego_pose_ros.training.lifters import write_model
from ego_pose_ros.training.loop import Schedule
from ego_pose_ros.training.losses import lifter_loss
from ego_pose_ros.training.precision import mixed_precision
from ego_pose_ros.training.sequences import detect_all

_STILLS = Schedule(0, batch_size=0, rate=3e-3, weight_decay=0.05, warm_up=200, convolutional=True)
_VIDEOS = Schedule(0, batch_size=0, rate=2e-3, weight_decay=0.05, warm_up=200, decay=0.9)
# For each pair of a batch: the casts in the pool, and the windows in a batch of the second stage.
_CASTS, _WINDOWS = 8, 4
_HELD_OUT_BATCHES, _CALIBRATION_PAIRS = 4, 256
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    """What to train on, for how long, and the folder that keeps its progress."""

    assets: Path
    validation: Path  # clips, which score the model and fit its sigma
    folder: Path
    steps: int  # on stills
    takes: int
    lifter_steps: int
    batch: int  # stereo pairs
    workers: int
    seed: int


def pretrain(plan: Plan) -> Path:
    """Go on with a run, on a GPU if there is one. Returns the model's folder."""
    if (out := plan.folder / "model").exists():
        raise InputError(f"{plan.folder} already holds a finished model. Choose another folder.")
    clips: list[ClipSource] = [
        SimulatedClip(*c) for c in read_clips([plan.validation.resolve()]).items()
    ]
    workers = start_workers(plan.workers)
    try:
        run = Pretraining(plan, workers)
        run.on_stills()
        run.on_videos()
        pairs = [run.stills() for _ in range(min(4, -(-_CALIBRATION_PAIRS // plan.batch)))]
    finally:
        workers.shutdown(cancel_futures=True)
    run.networks.cpu()
    examples = [
        {"views": views.cpu().numpy(), "rays": rays.cpu().numpy()}
        for batch in pairs
        for views, rays in zip(batch["views"], batch["rays"], strict=True)
    ]
    exported = plan.folder / f"detector_{plan.steps}" / DETECTOR_FILE
    export_detector(run.detector, examples, exported)
    budget = {"detector_steps": plan.steps, "detector_batch": 2 * plan.batch, "takes": plan.takes}
    budget |= {"lifter_steps": plan.lifter_steps, "lifter_batch": _WINDOWS * plan.batch}
    validation = detect_all(clips, exported, False, False)
    write_model(
        run.detector, exported, run.design, run.lifter, validation, Manifest(training=budget), out
    )
    return out


class Pretraining:
    """The networks and the studios of a run."""

    def __init__(self, plan: Plan, workers: Executor) -> None:
        self._plan, self._checkpoint = plan, plan.folder / "stills.safetensors"
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        sources = [Source(plan.assets, split, plan.seed) for split in ("train", "val")]
        for source in sources:
            _ = source.assets  # refuses a bad folder before anything is fetched
        torch.manual_seed(plan.seed)
        torch.backends.cudnn.benchmark = True
        self.design, self.detector = choose(["default"])[0], Detector(not self._checkpoint.exists())
        self.lifter = self.design.build(self.detector)
        self.networks = nn.ModuleDict({"detector": self.detector, "lifter": self.lifter})
        self._done = restore(self.networks, self._checkpoint)
        if self._done > plan.steps:
            raise InputError(f"{plan.folder} is at step {self._done} already. Ask for more.")
        self.networks.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        # A run that goes on must not meet its first casts again.
        sources[0] = replace(sources[0], seed=plan.seed + self._done)
        first = max(2, plan.batch // 4)
        self._studio, self._held_out = (
            Studio(Pool(source, workers, size, first, self._device))
            for source, size in zip(sources, (_CASTS * plan.batch, first), strict=True)
        )
        self._stills = Stills(self._studio, plan.batch)

    def stills(self) -> Batch:
        """A batch of the first stage."""
        self._studio.pool.refresh()
        return self._stills()

    def on_stills(self) -> None:
        """The first stage."""
        log.info("Training both networks on stills, on the %s", self._device.type.upper())
        looker = torch.compile(look, dynamic=False) if self._device.type == "cuda" else look
        validate = self._validator(
            self.networks, still_loss, Stills(self._held_out, self._plan.batch)
        )
        schedule = replace(_STILLS, steps=self._plan.steps)
        loss: Any = partial(still_loss, looker=looker)
        run_stage(self.networks, loss, schedule, self.stills, validate, self._checkpoint)

    def on_videos(self) -> None:
        """The second stage."""
        plan = self._plan
        checkpoint = plan.folder / f"videos_on_{plan.steps}.safetensors"
        if restore(self.lifter, checkpoint) >= plan.lifter_steps:
            self.lifter.eval()
            return
        parts = []
        for _ in trange(-(-plan.takes // plan.batch), desc="Detecting", disable=None):
            self._studio.pool.refresh()
            parts.append(watch(self._studio, self.detector, plan.batch))
        log.info("Training the lifter on %d takes", len(parts) * plan.batch)
        held_out = [
            watch(self._held_out, self.detector, plan.batch) for _ in range(_HELD_OUT_BATCHES)
        ]
        videos, others = (Videos(takes, _WINDOWS * plan.batch) for takes in (parts, held_out))
        validate = self._validator(self.lifter, _video_loss, others)
        schedule = replace(_VIDEOS, steps=plan.lifter_steps)
        run_stage(self.lifter, _video_loss, schedule, videos, validate, checkpoint)

    def _validator(
        self, network: nn.Module, loss: Any, batches: Callable[[], Batch]
    ) -> Callable[[], Batch]:
        fixed = [batches() for _ in range(_HELD_OUT_BATCHES)]

        def validate() -> Batch:
            with mixed_precision(self._device, True):
                rows = [loss(network, batch) for batch in fixed]
            return {name: torch.stack([row[name] for row in rows]).mean() for name in rows[0]}

        return validate


def _video_loss(lifter: nn.Module, batch: Batch) -> Batch:
    return lifter_loss(lifter, spoiled(batch, fresh=True))
