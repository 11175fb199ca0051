"""Measure this computer: the time that mapping takes, and its accuracy where truth is at hand."""

import argparse
import json
import math
from pathlib import Path

from ego_pose_ros.cli.arguments import add_input_options, positive

Table = dict[str, dict[str, float]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("inputs", type=Path, nargs="*", metavar="INPUT", help="default: the shipped recording")
    add_input_options(parser)
    add("--stock", action="store_true", help="also time stock pycolmap: about a minute an input")
    add("--minutes", type=positive, help="instead, map the first input to and fro for this long")
    add("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace) -> None:
    """Measure, and print a table for each part."""
    import cv2
    from threadpoolctl import threadpool_limits

    from ego_pose_ros.benchmarks import mapping
    from ego_pose_ros.nodes.graph import DEMO_RECORDING
    from ego_pose_ros.recordings.inputs import open_recording

    paths = options.inputs or [DEMO_RECORDING]
    recordings = [open_recording(path, options.calibration, options.topics) for path in paths]
    report: dict[str, Table] = {}
    cv2.setNumThreads(1)  # as in the nodes
    with threadpool_limits(1):
        if options.minutes:
            parts = mapping.endure(recordings[0], options.model, options.minutes)
            report["endurance"] = {f"part {n}": part for n, part in enumerate(parts, 1)}
        else:
            report["mapping"] = {
                str(recording.path): mapping.measure(recording, options.model, options.stock)
                for recording in recordings
            }
    print(_as_json(report) if options.json else "\n\n".join(map(_as_text, report.items())))


def _as_json(report: dict[str, Table]) -> str:
    """Strict JSON has no NaN."""
    return json.dumps(json.loads(json.dumps(report), parse_constant=lambda _: None), indent=2)


def _as_text(titled: tuple[str, Table]) -> str:
    title, table = titled
    columns = list(dict.fromkeys(column for row in table.values() for column in row))
    names = {name: Path(name).name for name in table}
    width = max(map(len, [title, *names.values()]))
    lines = ["  ".join([title.ljust(width), *(f"{column:>6}" for column in columns)])]
    for name, row in table.items():
        cells = (f"{row.get(column, math.nan):{max(6, len(column))}.2f}" for column in columns)
        lines.append("  ".join([names[name].ljust(width), *cells]))
    return "\n".join(lines)
