"""Argument types and options that several commands share."""

import argparse
import math
from pathlib import Path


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
        help="the rig's calibration, left camera first (default: the recording's own)",
    )
    parser.add_argument("--topics", nargs=2, metavar=("LEFT", "RIGHT"), help="a bag's image topics")
    add_model_option(parser)


def add_model_option(parser: argparse.ArgumentParser) -> None:
    """The option of the commands that run a model."""
    parser.add_argument(
        "--model", type=Path, metavar="M", help="model folder (default: the shipped one)"
    )
