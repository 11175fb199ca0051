"""The whole of training: a detector, then each lifter on it, and their comparison."""

import csv
import json
import logging
import shutil
from dataclasses import asdict, replace
from itertools import compress
from pathlib import Path

import torch

from ego_pose_ros.errors import InputError
from ego_pose_ros.files import staged
from ego_pose_ros.networks.detector import Detector
from ego_pose_ros.pose.manifest import DETECTOR_FILE, RELEASED, Manifest, find_model
from ego_pose_ros.pose.model import DetectorSession
from ego_pose_ros.simulation.clips import STILLS, read_clips
from ego_pose_ros.training.clip_sources import ClipSource, SimulatedClip
from ego_pose_ros.training.designs import DETECTORS, AnyDetector, Design, choose
from ego_pose_ros.training.export import export_detector
from ego_pose_ros.training.lifters import Bench, train_lifter
from ego_pose_ros.training.loop import fit
from ego_pose_ros.training.run import Run
from ego_pose_ros.training.unrealego import read_split_clips
from ego_pose_ros.training.views import Pairs, Views
from ego_pose_ros.training.weights import load_weights

log = logging.getLogger(__name__)


def train(run: Run) -> Path:
    """Go on with a run. Returns the model's folder or, for several, their comparison's table.

    Raises `loop.TimeUpError` at the time limit.
    """
    designs = [as_started(design, run.start) for design in choose(run.lifters)]
    outs = [run.folder / ("model" if len(designs) == 1 else f"models/{d.name}") for d in designs]
    if len(designs) == 1 and outs[0].exists():
        raise InputError(f"{run.folder} already holds a finished model. Choose another folder.")
    if run.end_to_end_steps and "jswap" not in [design.kind for design in designs]:
        raise InputError("Only jswap has an end-to-end stage. Drop --end-to-end-steps.")
    for_detector, for_lifters = _shares(_sources(run.data))
    _, validation = _shares(_sources([run.validation]))
    torch.manual_seed(run.seed)
    detector, manifest, frozen = _first_detector(run)
    lifters = [design.build(detector) for design in designs]
    with_maps = any("heatmaps" in lifter.inputs for lifter in lifters)
    if frozen:
        session = DetectorSession(frozen, 1)
        if with_maps and not session.gives_heatmaps:
            raise InputError(f"{frozen} gives no heatmaps. Fine-tune it with --start instead.")
        if run.end_to_end_steps and isinstance(detector, Detector) and not session.aimed:
            raise InputError(f"{frozen} is not aimed. Fine-tune it with --start instead.")
        exported = run.folder / "lifters" / DETECTOR_FILE
        if exported.exists() and exported.read_bytes() != frozen.read_bytes():
            raise InputError(f"{run.folder} is a run on another detector. Choose another folder.")
        with staged(exported) as draft:
            shutil.copy(frozen, draft)
    else:
        manifest, exported = _train_detector(run, (for_detector, validation), detector, manifest)

    bench = Bench(run, (for_lifters, validation), detector, exported, manifest, with_maps)
    for design, lifter, out in zip(designs, lifters, outs, strict=True):
        if not out.exists():
            fresh = not (run.start and _is_of(design, find_model(run.start)[1]))
            if not fresh:
                load_weights("lifter", lifter, find_model(run.start)[0])
            elif run.start:
                log.warning("%s has another lifter, so %s starts afresh", run.start, design.name)
            train_lifter(bench, design, lifter, fresh, out)
    return outs[0] if len(outs) == 1 else _compare(outs, run.folder / "comparison.csv")


def _sources(paths: list[Path]) -> list[ClipSource]:
    """The clips of folders from `simulate` and of UnrealEgo's split files."""
    clips: list[ClipSource] = []
    for path in paths:
        if path.is_file():
            clips += read_split_clips(path)
        elif any(path.glob("clip_*.npz")) or not (clips and any(path.glob("motions_*.npz"))):
            clips += [SimulatedClip(*entry) for entry in read_clips([path.resolve()]).items()]
    return clips


def _shares(clips: list[ClipSource]) -> tuple[list[ClipSource], list[ClipSource]]:
    """The detector's clips, which are the stills if there are any, and the lifters'.

    A detector remembers its own clips, hidden legs included. A lifter that learns from those trusts
    it too far.
    """
    stills = [isinstance(c, SimulatedClip) and c.path.stem.endswith(STILLS) for c in clips]
    moving = [clip for clip, still in zip(clips, stills, strict=True) if not still]
    if not moving:
        raise InputError("Stills cannot train or validate a lifter. Add clips without --stills.")
    return list(compress(clips, stills)) or moving, moving


def _first_detector(run: Run) -> tuple[AnyDetector, Manifest, Path | None]:
    """The detector before any training, and its exported file if it is to stay as it is."""
    kind = run.detector if run.detector in DETECTORS else None
    taken = None if kind else run.detector
    if not (taken or run.start):
        manifest = Manifest(kind or Manifest.detector)
        resuming = (run.folder / "detector/last.ckpt").exists()
        return DETECTORS[manifest.detector].network(imagenet=not resuming), manifest, None
    folder, source = find_model(taken or run.start)
    if source.lifter == RELEASED or source.detector not in DETECTORS:
        raise InputError(f"{folder} was not made by `ego-pose train`, so it cannot be trained on.")
    if kind not in (None, source.detector):
        raise InputError(f"{folder} has a {source.detector} detector. Drop --start or --detector.")
    folder, detector = source.detector_folder(folder), DETECTORS[source.detector].network(False)
    load_weights("detector", detector, folder)
    return detector, Manifest(source.detector), folder / DETECTOR_FILE if taken else None


def _train_detector(
    run: Run,
    clips: tuple[list[ClipSource], list[ClipSource]],
    detector: AnyDetector,
    manifest: Manifest,
) -> tuple[Manifest, Path]:
    kind = Views if isinstance(detector, Detector) else Pairs
    data = kind(clips[0], detector, True), kind(clips[1], detector, False)
    method = DETECTORS[manifest.detector]
    schedule = method.schedule(run.paper, len(data[0]), run.detector_steps)
    schedule = replace(schedule, convolutional=True)
    # Everything from here on belongs to the detector as it is after this many steps.
    exported = run.folder / f"lifters_on_{schedule.steps}" / DETECTOR_FILE
    log.info("Training the detector on %d clips", len(clips[0]))
    detector.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    fit(detector, method.loss, schedule, data, run.folder / "detector", run.computer)
    if not exported.exists():
        export_detector(detector, Pairs(clips[0], detector, True), exported)
    figures = {"clips": len(clips[0]), "detector_steps": schedule.steps}
    return replace(manifest, training=figures), exported


def as_started(design: Design, start: str | None) -> Design:
    """A plain `default` takes the size of the model that it is to fine-tune."""
    manifest = find_model(start)[1] if start else None
    if manifest and design.name == manifest.lifter == "default":
        settings = (f"{key}={value}" for key, value in manifest.settings.items())
        return replace(choose([",".join(["default", *settings])])[0], name=design.name)
    return design


def _is_of(design: Design, manifest: Manifest) -> bool:
    """Whether a model's lifter has this design. JSON makes lists of tuples."""
    settings = json.loads(json.dumps(asdict(design.settings)))
    return (design.kind, settings) == (manifest.lifter, manifest.settings)


def _compare(models: list[Path], path: Path) -> Path:
    rows = []
    for model in models:
        manifest = find_model(model)[1]
        windows = manifest.training["lifter_steps"] * manifest.training["lifter_batch"]
        rows.append({"lifter": model.name, "windows": windows, **manifest.validation})
    with staged(path) as draft, draft.open("w", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    return path
