"""Score results against the true joints."""

import argparse
import json
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "result",
        type=Path,
        metavar="RESULT",
        help=".npz, bag with skeletons or UnrealEgo prediction files, or a folder of them",
    )
    parser.add_argument(
        "truth",
        type=Path,
        metavar="TRUTH",
        help="truth.npz, its folder or an UnrealEgo sequence; a folder of those; or a split file",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw error over time, as .png")


def run(options: argparse.Namespace) -> None:
    """Print the scores."""
    from tqdm import tqdm

    from ego_pose_ros.evaluation.cases import find_cases
    from ego_pose_ros.evaluation.report import Report
    from ego_pose_ros.evaluation.timeline import Timeline

    report, timeline = Report(), Timeline(options.plot) if options.plot else None
    cases = find_cases(options.result, options.truth)
    for case in tqdm(cases, desc="Scoring", unit="sequence", disable=None, delay=1):
        errors = case.errors()
        report.add(case.name, case.category, errors)
        if timeline:
            timeline.add(errors)
    print(json.dumps(report.as_json(), indent=2) if options.json else report.as_text())
    if timeline:
        timeline.save()
