"""Score a result against the true joints."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("result", type=Path, metavar="RESULT", help=".npz or bag with skeletons")
    parser.add_argument(
        "truth", type=Path, metavar="TRUTH", help="truth.npz, or the folder that has it"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace) -> None:
    """Print the scores."""
    from ego_pose_ros.evaluation.metrics import evaluate
    from ego_pose_ros.recordings.results import read_joints

    inside = options.truth / "truth.npz"
    scores = evaluate(
        read_joints(options.result), read_joints(inside if inside.exists() else options.truth)
    )
    if options.json:
        print(json.dumps(asdict(scores), indent=2))
        return
    print(
        f"MPJPE     {scores.mpjpe_mm:6.1f} mm\n"
        f"PA-MPJPE  {scores.pa_mpjpe_mm:6.1f} mm\n"
        f"PCK       {scores.pck:6.1f} % within 100 mm\n"
        f"AUC       {scores.auc:6.1f} % up to 150 mm\n"
        f"Coverage  {100 * scores.coverage:6.1f} % of {len(scores.joint_mpjpe_mm)} joints "
        f"in {scores.frames} frames"
    )
