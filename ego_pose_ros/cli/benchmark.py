"""Measure speed, memory and accuracy on this computer."""

import argparse
import json
import math
import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from ego_pose_ros.cli.arguments import add_input_options, count, open_input, positive
from ego_pose_ros.errors import InputError
from ego_pose_ros.mapping import can_map

if TYPE_CHECKING:
    from ego_pose_ros.recordings.inputs import Recording

Table = dict[str, dict[str, float]]
_PARTS = (
    "pose",
    "inputs",
    "mapping",
    "accuracy",
    "stock",
    "endurance",
    "live",
    "live-pose",
    "track",
    "exports",
)
_LIVE_FRAMES = 150
_SIZES, _MAX_FPS = range(256, 2049), 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("inputs", type=Path, nargs="*", metavar="INPUT", help="default: the shipped recording")
    add_input_options(parser)
    add("--parts", nargs="+", choices=_PARTS, help="default: the first three")
    add(
        "--size",
        type=count,
        default=872,
        help="pose, live, track: pixels a side (default: %(default)s)",
    )
    add("--fps", type=count, default=25, help="live (default: %(default)s)")
    add(
        "--minutes",
        type=positive,
        default=0.5,
        help="live, endurance, exports (default: %(default)s)",
    )
    add("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace) -> None:
    """Measure, and print a table for each part."""
    import cv2

    from ego_pose_ros.nodes.graph import DEMO_RECORDING

    if options.size not in _SIZES or options.fps > _MAX_FPS:
        raise InputError(
            f"Give a --size of {_SIZES[0]} to {_SIZES[-1]}, and at most {_MAX_FPS} fps."
        )
    paths = options.inputs or [DEMO_RECORDING]
    recordings = [open_input(options, path) for path in paths]
    cv2.setNumThreads(1)  # as in the nodes
    parts = options.parts or _PARTS[: 3 if can_map() else 2]
    report = {part: _measure(part, recordings, options) for part in _PARTS if part in parts}
    print(_as_json(report) if options.json else "\n\n".join(map(_as_text, report.items())))


def _measure(part: str, recordings: list["Recording"], options: argparse.Namespace) -> Table:
    from threadpoolctl import threadpool_limits

    from ego_pose_ros.benchmarks import offline, pose

    first, model = recordings[0], options.model
    if part in ("pose", "inputs"):
        return (
            pose.stages(first, model, options.size) if part == "pose" else pose.inputs(first, model)
        )
    if part == "track":
        return offline.tracking(first, model, options.size)
    if part == "exports":
        return offline.exports(first, model, options.minutes)
    if part.startswith("live"):
        return {f"{options.size}px": _live(first, options, mapping=part == "live")}

    from ego_pose_ros.benchmarks import accuracy, mapping

    with threadpool_limits(1):
        if part == "accuracy":
            return {str(r.path): accuracy.measure(r, model) for r in recordings}
        if part == "endurance":
            return {
                str(n): row
                for n, row in enumerate(mapping.endure(first, model, options.minutes), 1)
            }
        return {str(r.path): mapping.measure(r, model, part == "stock") for r in recordings}


def _live(recording: "Recording", options: argparse.Namespace, mapping: bool) -> dict[str, float]:
    from ego_pose_ros.benchmarks.scaling import rescaled, to_and_fro, write_side_by_side
    from ego_pose_ros.evaluation.scenes import read_truth
    from ego_pose_ros.nodes.graph import Options, describe, environment
    from ego_pose_ros.nodes.meter import measure

    os.environ.setdefault("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    os.environ.update(environment())  # without the nodes' profile, we may find them 3 s late
    rig, pairs = rescaled(recording, (options.size, options.size), _LIVE_FRAMES)
    order, path = to_and_fro(len(pairs)), None
    if truth := read_truth(recording.path):
        path = truth["map_from_helmet"][order, :3, 3]
    with tempfile.TemporaryDirectory() as folder:
        files = write_side_by_side(Path(folder), rig, [pairs[i] for i in order], options.fps)
        video, calibration, model = (str(name or "") for name in (*files, options.model))
        graph = Options(
            input=video, calibration=calibration, model=model, loop=True, mapping=mapping
        )
        return measure(describe(graph), 60 * options.minutes, path)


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
