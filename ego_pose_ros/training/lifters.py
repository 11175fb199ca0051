"""Trains one lifter on a frozen detector, scores it, and writes the model."""

import copy
import logging
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

from ego_pose_ros.errors import InputError
from ego_pose_ros.evaluation.metrics import procrustes
from ego_pose_ros.files import staged
from ego_pose_ros.geometry.skeleton import JOINT
from ego_pose_ros.networks.layers import PaperLifter
from ego_pose_ros.networks.lifter import Lifter
from ego_pose_ros.pose.manifest import DETECTOR_FILE, LIFTER_FILE, Manifest
from ego_pose_ros.simulation.motions import read_motions
from ego_pose_ros.training.clip_sources import ClipSource
from ego_pose_ros.training.designs import LIFTERS, AnyDetector, AnyLifter, Design
from ego_pose_ros.training.export import export_detector, export_lifter
from ego_pose_ros.training.flaws import spoiled
from ego_pose_ros.training.loop import Schedule, fit
from ego_pose_ros.training.losses import prior_loss
from ego_pose_ros.training.paper_losses import end_to_end_loss
from ego_pose_ros.training.paths import Motions
from ego_pose_ros.training.run import Run
from ego_pose_ros.training.sequences import detect_all, mapped
from ego_pose_ros.training.views import Pairs
from ego_pose_ros.training.weights import save_weights
from ego_pose_ros.training.windows import Windows

_PRIOR = Schedule(0, batch_size=1024, rate=3e-3, weight_decay=0.1)
_END_TO_END = Schedule(0, batch_size=16, rate=1e-4, weight_decay=0, muon=False)
_ARMS = slice(JOINT["left_elbow"], JOINT["left_hip"])
_LEGS = slice(JOINT["left_knee"], None)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bench:
    """What all lifters of a run share."""

    run: Run
    clips: tuple[list[ClipSource], list[ClipSource]]  # for training and validation
    detector: AnyDetector
    exported: Path  # the detector; the lifters' checkpoints are beside it
    manifest: Manifest  # so far, of the detector alone
    with_maps: bool  # whether any lifter needs heatmaps

    def detections(self, training: bool) -> dict[str, Path]:
        """Of the training or the validation clips."""
        return detect_all(self.clips[not training], self.exported, training, self.with_maps)


def train_lifter(bench: Bench, design: Design, lifter: AnyLifter, fresh: bool, out: Path) -> None:
    """Go on with a lifter, `fresh` or from a model, until its model is in `out`."""
    run, folder = bench.run, bench.exported.with_name(design.name)
    data = bench.detections(True), bench.detections(False)
    windows = [Windows(d, lifter.inputs, lifter.frames, d is data[0]) for d in data]
    figures = {}
    if isinstance(lifter, Lifter):
        motions = _motions(data[0], run.data), _motions(data[1], [run.validation])
        if run.prior_steps and len(motions[0]) and len(motions[1]):
            log.info("Training the motion prior on %d stretches", len(motions[0]))
            schedule = replace(_PRIOR, steps=run.prior_steps)
            fit(lifter.prior, prior_loss, schedule, motions, run.folder / "prior", run.computer)
            figures["prior_steps"] = run.prior_steps
        elif fresh:
            raise InputError(
                "A new motion prior needs --prior-steps, and data with a floor for both training "
                "and validation. Use simulated clips, or --start default."
            )
    elif fresh:
        lifter.mean_pose.copy_(torch.from_numpy(mapped(data[0]["positions"]).mean(axis=(0, 1))))

    method = LIFTERS[design.kind]
    schedule = method.schedule(run.paper, len(windows[0]), run.lifter_steps, run.lifter_batch)
    log.info("Training %s on %d windows", design.name, len(windows[0]))
    fit(lifter, method.loss, schedule, (windows[0], windows[1]), folder, run.computer, spoiled)
    figures |= {"lifter_steps": schedule.steps, "lifter_batch": schedule.batch_size}
    if design.kind == "jswap" and run.end_to_end_steps:
        bench = _end_to_end(bench, lifter, folder / f"end_to_end_{run.end_to_end_steps}")
        figures["end_to_end_steps"] = run.end_to_end_steps
    manifest = replace(bench.manifest, training=bench.manifest.training | figures)
    write_model(
        bench.detector, bench.exported, design, lifter, bench.detections(False), manifest, out
    )


def write_model(
    detector: AnyDetector,
    exported: Path,
    design: Design,
    lifter: AnyLifter,
    validation: dict[str, Path],
    manifest: Manifest,
    out: Path,
) -> None:
    """Score a lifter on the `exported` detector's detections, fit its sigma, and write both."""
    windows = Windows(validation, lifter.inputs, lifter.frames, False)
    found, sigma, true = _predictions(lifter, windows)
    errors = np.linalg.norm(found - true, axis=-1)
    if isinstance(lifter, PaperLifter):
        lifter.sigma.copy_(torch.from_numpy(np.sqrt((errors**2).mean(axis=0))))
    else:
        # Sigma is learnt on the training clips, where the errors are smaller.
        lifter.scale_sigma(float(np.sqrt(np.mean((errors / sigma) ** 2))))
    aligned = np.linalg.norm(procrustes(found, true, np.ones_like(errors, bool)) - true, axis=-1)
    parts = {
        "mpjpe": errors,
        "pa_mpjpe": aligned,
        "arms": errors[:, _ARMS],
        "legs": errors[:, _LEGS],
    }
    manifest = replace(
        manifest,
        lifter=design.kind,
        settings=asdict(design.settings),
        validation={f"{key}_mm": round(1000 * float(e.mean()), 1) for key, e in parts.items()},
    )
    with staged(out) as draft:
        draft.mkdir()
        shutil.copy(exported, draft)
        example = {key: windows[0][key][None] for key in lifter.inputs}
        export_lifter(lifter, example, draft / LIFTER_FILE)
        save_weights({"detector": detector, "lifter": lifter}, draft)
        manifest.write(draft)


def _end_to_end(bench: Bench, lifter: AnyLifter, folder: Path) -> Bench:
    """Tune a copy of the detector together with a lifter."""
    detector, run = copy.deepcopy(bench.detector), bench.run
    pairs, held_out = (
        Pairs(clips, detector, clips is bench.clips[0], lifting=True) for clips in bench.clips
    )
    networks = nn.ModuleDict({"detector": detector, "lifter": lifter})
    schedule = replace(_END_TO_END, steps=run.end_to_end_steps)
    fit(networks, end_to_end_loss, schedule, (pairs, held_out), folder, run.computer)
    export_detector(detector, pairs, folder / DETECTOR_FILE)
    return replace(bench, detector=detector, exported=folder / DETECTOR_FILE)


def _motions(detections: dict[str, Path], folders: list[Path]) -> Motions:
    known = mapped(detections["mapped"])
    own = [mapped(detections[key])[known] for key in ("positions", "map_from_helmet")]
    return Motions([own, *read_motions(folders)])


def _predictions(lifter: AnyLifter, windows: Windows) -> list[np.ndarray]:
    """The positions, their sigma, and the truth."""
    with torch.inference_mode():
        parts = [
            (*lifter(*(batch[key] for key in lifter.inputs)), batch["positions"][:, -1].clone())
            for batch in DataLoader(windows, 64)
        ]
    return [torch.cat(part).detach().numpy() for part in zip(*parts, strict=True)]
