"""Make a model of the checkpoints that the stereo video paper's authors released."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("heatmap", type=Path, metavar="HEATMAP", help="best_net_HeatMap.pth")
    parser.add_argument("pose", type=Path, metavar="POSE", help="best_net_Pose.pth")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the new model")


def run(options: argparse.Namespace) -> None:
    """Convert both networks."""
    from ego_pose_ros.training.importing import import_released

    import_released(options.heatmap, options.pose, options.out)
    print(f"Wrote {options.out}. Use it with --model.")
