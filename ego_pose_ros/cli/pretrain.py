"""Train the default model from scratch on a GPU, which renders every example afresh."""

import argparse
import os
from pathlib import Path

from ego_pose_ros.cli.arguments import count, whole
from ego_pose_ros.cli.train import quieten_libraries


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add, usual = parser.add_argument, " (default: %(default)s)"
    add("assets", type=Path, metavar="ASSETS", help="folder of motion, bodies and textures")
    add("--validation", type=Path, required=True, metavar="DIR", help="clips from `simulate`")
    add("--out", type=Path, required=True, metavar="DIR", help="the model goes to DIR/model")
    add("--steps", type=count, default=30000, metavar="N", help="of both networks" + usual)
    add("--takes", type=count, default=120000, metavar="N", help="for the lifter alone" + usual)
    add("--lifter-steps", type=count, default=20000, metavar="N", help="on those" + usual)
    add("--batch", type=count, default=256, metavar="N", help="stereo pairs" + usual)
    workers = max(1, (os.cpu_count() or 1) - 2)
    add("--workers", type=count, default=workers, metavar="N", help="processes that make scenes")
    add("--seed", type=whole, default=0, help="of the initial weights and the scenes")


def run(options: argparse.Namespace) -> None:
    """Train, or go on with an unfinished run."""
    from ego_pose_ros.pretraining.recipe import Plan, pretrain

    quieten_libraries()
    settings = ("steps", "takes", "lifter_steps", "batch", "workers", "seed")
    budget = {name: getattr(options, name) for name in settings}
    print(f"Wrote {pretrain(Plan(options.assets, options.validation, options.out, **budget))}")
