"""The whole of training: the detector, the motion prior, the lifter on both, the model."""

import json
import logging
import os
import shutil
import time
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import torch
from tqdm.contrib.concurrent import thread_map

from ego_pose_ros.errors import InputError
from ego_pose_ros.files import read_arrays, staged, write_arrays
from ego_pose_ros.networks.detector import Detector
from ego_pose_ros.networks.lifter import Lifter
from ego_pose_ros.pose import model
from ego_pose_ros.simulation.clips import Clip, read_clips
from ego_pose_ros.simulation.motions import read_motions
from ego_pose_ros.training.export import export_detector, export_lifter
from ego_pose_ros.training.loop import Schedule, fit
from ego_pose_ros.training.losses import detector_loss, lifter_loss, prior_loss
from ego_pose_ros.training.paths import Motions
from ego_pose_ros.training.sequences import Sequences, detect
from ego_pose_ros.training.views import Views
from ego_pose_ros.training.weights import load_weights, save_weights
from ego_pose_ros.training.windows import Windows

_CALIBRATION_PAIRS = 64
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """What to train on, for how long, and the folder that keeps its progress."""

    data: list[Path]
    validation: Path
    folder: Path
    start: Path | None  # a model to fine-tune
    detector_steps: int
    prior_steps: int
    lifter_steps: int
    minutes: float | None
    workers: int
    seed: int


def train(run: Run) -> Path | None:
    """Go on with a run. Returns the finished model's folder, or None at the time limit."""
    deadline = None if run.minutes is None else time.monotonic() + 60 * run.minutes
    if (run.folder / "model").exists():
        raise InputError(f"{run.folder} already holds a finished model. Choose another folder.")
    torch.manual_seed(run.seed)
    clips, held_out = read_clips(run.data), read_clips([run.validation])
    views = Views(clips, augment=True), Views(held_out, augment=False)

    resuming = (run.folder / "detector/last.ckpt").exists()
    detector, lifter = Detector(imagenet=not (resuming or run.start)), Lifter()
    if run.start:
        load_weights("detector", detector, run.start)
        load_weights("lifter", lifter, run.start)
    detector.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    schedule = Schedule(run.detector_steps, batch_size=32, rate=3e-3, weight_decay=0.05)
    log.info("Training the detector on %d views", views[0].distinct)
    if not fit(
        detector, detector_loss, schedule, views, run.folder / "detector", deadline, run.workers
    ):
        return None

    # Everything from here on belongs to the detector as it is after this many steps.
    folder = run.folder / f"lifter_on_{run.detector_steps}"
    exported = folder / model.DETECTOR_FILE
    if not exported.exists():
        chosen = np.random.default_rng(run.seed).integers(2**31, size=(_CALIBRATION_PAIRS, 2))
        pairs = [np.stack([views[0][a]["view"], views[0][b]["view"][:, ::-1]]) for a, b in chosen]
        export_detector(detector, pairs, exported)
    detected = _detections(clips, exported, augment=True)
    windows = Windows(detected, True), Windows(_detections(held_out, exported, False), False)

    motions = _motions(run.data, clips), _motions([run.validation], held_out)
    schedule = Schedule(run.prior_steps, batch_size=1024, rate=3e-3, weight_decay=0.1)
    log.info("Training the motion prior on %d stretches", len(motions[0]))
    if not fit(
        lifter.prior, prior_loss, schedule, motions, run.folder / "prior", deadline, run.workers
    ):
        return None
    lifter.prior.requires_grad_(False)

    schedule = Schedule(run.lifter_steps, batch_size=128, rate=2e-3, weight_decay=0.1)
    log.info("Training the lifter on %d sequences", len(detected.baseline))
    if not fit(lifter, lifter_loss, schedule, windows, folder, deadline, run.workers):
        return None

    with staged(run.folder / "model") as draft:
        draft.mkdir()
        shutil.copy(exported, draft)
        example = model.LifterInput(
            *(windows[1][0][key][None] for key in model.LifterInput._fields)
        )
        export_lifter(lifter, example, draft / model.LIFTER_FILE)
        save_weights({"detector": detector, "lifter": lifter}, draft)
        manifest = {
            "format_version": model.FORMAT_VERSION,
            "detector_steps": run.detector_steps,
            "prior_steps": run.prior_steps,
            "lifter_steps": run.lifter_steps,
            "training_views": views[0].distinct,
        }
        (draft / model.MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
    return run.folder / "model"


def _motions(folders: list[Path], clips: dict[Path, Clip]) -> Motions:
    own = [
        np.array([getattr(c, key) for c in clips.values()])
        for key in ("positions", "map_from_helmet")
    ]
    return Motions([own, *read_motions(folders)])


def _detections(clips: dict[Path, Clip], detector: Path, augment: bool) -> Sequences:
    """The detector's pass over the clips, kept beside it for a resumed run."""
    name = "train" if augment else "val"
    cache = detector.with_name(f"detections_{name}_of_{len(clips)}.npz")
    if not cache.exists():
        session = model.DetectorSession(detector, threads=1)
        worn = [(path, clip) for path, clip in clips.items() if clip.worn]

        def run(index: int) -> Sequences:
            return detect(*worn[index], session, index if augment else None)

        parts = thread_map(
            run,
            range(len(worn)),
            max_workers=os.cpu_count(),
            desc=f"Detecting {name}",
            disable=None,
        )
        write_arrays(cache, vars(Sequences.join(parts)))
    return Sequences(**read_arrays(cache, [field.name for field in fields(Sequences)]))
