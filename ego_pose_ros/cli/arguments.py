"""Argument types and options that several commands share."""

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING

from ego_pose_ros.choices import CAM0_SIDES

if TYPE_CHECKING:
    from ego_pose_ros.recordings.inputs import Recording


def count(text: str) -> int:
    """A whole number above zero."""
    return int(_above(int(text), 0))


def whole(text: str) -> int:
    """A whole number, zero included."""
    return int(_above(int(text), -1))


def positive(text: str) -> float:
    """A finite number above zero."""
    return _above(float(text), 0)


def _above(value: float, bound: int) -> float:
    if not bound < value < math.inf:
        raise argparse.ArgumentTypeError(f"give a number above {bound}, not {value}")
    return value


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """The options of the commands that track a recording."""
    parser.add_argument(
        "--calibration",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="the rig's calibration, cam0 first (default: the recording's own)",
    )
    add_cam0_option(parser)
    parser.add_argument(
        "--topics", nargs=2, metavar=("LEFT", "RIGHT"), help="the cameras' image topics"
    )
    add_model_option(parser)


def open_input(options: argparse.Namespace, path: Path) -> "Recording":
    """Open a recording as the options of `add_input_options` say."""
    from ego_pose_ros.recordings.inputs import open_recording

    return open_recording(path, options.calibration, options.topics, options.cam0)


def add_cam0_option(parser: argparse.ArgumentParser) -> None:
    """The option of the commands that read a stereo calibration."""
    parser.add_argument(
        "--cam0",
        choices=CAM0_SIDES,
        default=CAM0_SIDES[0],
        help="the wearer's side that the calibration's first camera is on (default: %(default)s)",
    )


def add_model_option(parser: argparse.ArgumentParser) -> None:
    """The option of the commands that run a model."""
    parser.add_argument(
        "--model", metavar="M", help="a shipped model's name, or a model folder (default: default)"
    )
