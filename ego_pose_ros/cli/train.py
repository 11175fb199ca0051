"""Train models on simulated clips or an UnrealEgo set, or go on with an unfinished run."""

import argparse
import logging
import os
import time
import warnings
from pathlib import Path

from ego_pose_ros.cli.arguments import count, positive, whole


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("data", type=Path, nargs="+", metavar="DATA", help="folders from `simulate`, or train.txt")
    add("--validation", type=Path, required=True, metavar="DATA", help="held-out data of that kind")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the run; the model goes to DIR/model",
    )
    add(
        "--model",
        nargs="+",
        default=["default"],
        metavar="LIFTER",
        help="default, stereo_video, jswap, autoencoder or autoencoder_video, with settings as in "
        "jswap,depth=false. Several, or `all`, are compared",
    )
    add(
        "--detector",
        metavar="NAME",
        help="mobilenet (default) or stereo_resnet to train one; a model to take its, frozen",
    )
    add("--start", metavar="MODEL", help="fine-tune this model's folder, or a shipped model")
    add("--schedule", choices=("tuned", "paper"), default="tuned", help="default: %(default)s")
    add("--detector-steps", type=count, metavar="N", help="default: the schedule's")
    add("--prior-steps", type=whole, default=2500, metavar="N", help="default: %(default)s")
    add("--lifter-steps", type=count, metavar="N", help="default: the schedule's")
    add("--lifter-batch", type=count, metavar="N", help="default: the schedule's")
    add("--end-to-end-steps", type=whole, default=0, metavar="N", help="of jswap's third stage")
    add("--minutes", type=positive, help="stop after this long; the same command goes on")
    add("--devices", type=count, default=1, metavar="N", help="GPUs, or else CPU processes")
    workers = max(1, (os.cpu_count() or 1) - 2)
    add("--workers", type=whole, default=workers, metavar="N", help="processes that load data")
    add("--seed", type=whole, default=0, help="of the initial weights")


def quieten_libraries() -> None:
    """Leave out the notices of Lightning and of the ONNX exporter."""
    for chatty in ("lightning.pytorch", "lightning.fabric", "onnx_ir", "onnxscript", "torch.onnx"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")


def run(options: argparse.Namespace) -> None:
    """Train until every model is finished or the time is up."""
    from ego_pose_ros.training.loop import Computer, TimeUpError
    from ego_pose_ros.training.recipe import train
    from ego_pose_ros.training.run import Run

    quieten_libraries()
    deadline = options.minutes and time.monotonic() + 60 * options.minutes
    wanted = Run(
        data=options.data,
        validation=options.validation,
        folder=options.out,
        lifters=options.model,
        detector=options.detector,
        start=options.start,
        paper=options.schedule == "paper",
        detector_steps=options.detector_steps,
        prior_steps=options.prior_steps,
        lifter_steps=options.lifter_steps,
        lifter_batch=options.lifter_batch,
        end_to_end_steps=options.end_to_end_steps,
        computer=Computer(options.workers, options.devices, deadline),
        seed=options.seed,
    )
    try:
        written = train(wanted)
    except TimeUpError:
        print("Stopped at the time limit. The same command goes on.")
    else:
        print(f"{written.read_text() if written.is_file() else ''}Wrote {written}")
