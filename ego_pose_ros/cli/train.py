"""Train a model on simulated clips, or go on with an unfinished run."""

import argparse
import logging
import os
import warnings
from pathlib import Path

from ego_pose_ros.cli.arguments import count, positive, whole


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("data", type=Path, nargs="+", metavar="CLIPS", help="folders from `ego-pose simulate`")
    add("--validation", type=Path, required=True, metavar="CLIPS", help="clips of the val split")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the run; the model goes to DIR/model",
    )
    add("--start", metavar="MODEL", help="fine-tune this model folder, or `default`")
    add("--detector-steps", type=count, default=15000, metavar="N", help="default: %(default)s")
    add("--prior-steps", type=count, default=2500, metavar="N", help="default: %(default)s")
    add("--lifter-steps", type=count, default=2500, metavar="N", help="default: %(default)s")
    add("--minutes", type=positive, help="stop after this long; the same command goes on")
    workers = max(1, (os.cpu_count() or 1) - 2)
    add("--workers", type=whole, default=workers, metavar="N", help="processes that load data")
    add("--seed", type=whole, default=0, help="of the initial weights")


def run(options: argparse.Namespace) -> None:
    """Train until the model is finished or the time is up."""
    from ego_pose_ros.pose.model import SHIPPED_MODEL
    from ego_pose_ros.training.recipe import Run, train

    for chatty in ("lightning.pytorch", "lightning.fabric", "onnxscript", "torch.onnx"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="lightning")
    start = SHIPPED_MODEL if options.start == "default" else options.start
    model = train(
        Run(
            data=options.data,
            validation=options.validation,
            folder=options.out,
            start=start and Path(start),
            detector_steps=options.detector_steps,
            prior_steps=options.prior_steps,
            lifter_steps=options.lifter_steps,
            minutes=options.minutes,
            workers=options.workers,
            seed=options.seed,
        )
    )
    print(f"Wrote {model}" if model else "Stopped at the time limit. The same command goes on.")
