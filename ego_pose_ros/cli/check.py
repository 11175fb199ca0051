"""Diagnose a calibration, a recording or the live cameras: name each fault and its fix."""

import argparse
import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from ego_pose_ros.cli.arguments import add_input_options, open_input, positive
from ego_pose_ros.errors import InputError

if TYPE_CHECKING:
    from ego_pose_ros.diagnosis.examination import Report

# The JSON has them all, as null where they were not measured.
_FIGURES = (
    "baseline_m",
    "left_fps",
    "right_fps",
    "left_dropped_percent",
    "right_dropped_percent",
    "skew_ms",
    "frames_examined",
    "tracked_percent",
    "stereo_error_degrees",
)
_MAX_SECONDS = 3600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add(
        "input",
        type=Path,
        nargs="?",
        metavar="INPUT",
        help="a recording; without one, the calibration if it is given, or else the live topics",
    )
    add_input_options(parser)
    add("--live", action="store_true", help="check the live topics against --calibration")
    add(
        "--seconds",
        type=positive,
        default=10,
        metavar="S",
        help="how long to listen to live cameras (default: %(default)s)",
    )
    add("--json", action="store_true", help="print JSON")


def run(options: argparse.Namespace) -> int:
    """Examine and print. Returns 1 if there is a fault."""
    from ego_pose_ros.diagnosis.examination import Report
    from ego_pose_ros.diagnosis.findings import Finding
    from ego_pose_ros.geometry.rig import ImplausibleRigError

    if options.input and options.live:
        raise InputError("--live checks topics, not a recording. Drop it, or drop INPUT.")
    if options.seconds > _MAX_SECONDS:
        raise InputError(f"Give --seconds of at most {_MAX_SECONDS}, or check a recording.")
    try:
        report = _examine(options)
    except ImplausibleRigError as error:
        report = Report([Finding("implausible_calibration", str(error))])
    print(_as_json(report) if options.json else _as_text(report))
    return int(bool(report.findings))


def _examine(options: argparse.Namespace) -> "Report":
    from ego_pose_ros.diagnosis.examination import Report, examine
    from ego_pose_ros.geometry.calibration import load_rig

    if options.input:
        return examine(open_input(options, options.input), options.model)
    if options.live or options.topics or not options.calibration:
        return _listen(options)
    report = Report()
    report.add_rig(load_rig(*options.calibration, cam0=options.cam0))
    return report


def _listen(options: argparse.Namespace) -> "Report":
    from ego_pose_ros.geometry.calibration import load_rig
    from ego_pose_ros.geometry.calibration.formats import UnknownSizeError
    from ego_pose_ros.messages.topics import CAMERA_TOPICS
    from ego_pose_ros.nodes.probe import examine_live
    from ego_pose_ros.nodes.settings import StereoSettings

    files = [str(file) for file in options.calibration or []]
    if files:
        with suppress(UnknownSizeError):  # the first image will tell
            load_rig(*files)
    left, right = options.topics or CAMERA_TOPICS
    settings = StereoSettings(
        left_topic=left, right_topic=right, calibration=files, cam0=options.cam0
    )
    return examine_live(settings, options.model, options.seconds)


def _as_json(report: "Report") -> str:
    figures = {name: report.figures.get(name) for name in _FIGURES}
    findings = [asdict(finding) for finding in report.findings]
    return json.dumps({"ok": not findings, **figures, "findings": findings}, indent=2)


def _as_text(report: "Report") -> str:
    figures, count = report.figures, len(report.findings)
    lines = [f"{name:23}{figures[name]:g}" for name in _FIGURES if name in figures]
    if "frames_examined" in figures and "stereo_error_degrees" not in figures:
        lines.append(f"{'stereo_error_degrees':23}could not be measured")
    faults = [f"{one.code}: {one.fault}\n  Fix: {one.fix}" for one in report.findings]
    verdict = f"{count} fault{'s' * (count > 1)} found." if count else "No fault found."
    return "\n\n".join(filter(None, ["\n".join(lines), "\n".join(faults), verdict]))
