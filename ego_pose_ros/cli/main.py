"""The entry point: chooses a command, and turns a user's mistake into one message."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence

from ego_pose_ros.cli import (
    assets,
    benchmark,
    calibrate,
    check,
    demo,
    detect,
    evaluate,
    import_model,
    pretrain,
    simulate,
    track,
    train,
)
from ego_pose_ros.errors import InputError, install_remedy

# Each module has `add_arguments` and `run`, and imports heavy libraries only inside `run`.
_COMMANDS = (
    demo,
    track,
    check,
    calibrate,
    detect,
    evaluate,
    benchmark,
    assets,
    simulate,
    pretrain,
    train,
    import_model,
)
_REMEDIES = {
    "pycolmap open3d": f"{install_remedy('mapping')}.",
    "rclpy": "Use ./run, or source a ROS 2 workspace in which this package is built.",
    "torch timm lightning onnx onnxscript safetensors embreex PIL": f"{install_remedy('train')}.",
    "cupy": f"{install_remedy('gpu')}.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run `ego-pose`. Returns 0 on success, 1 when `check` finds a fault, 2 after a mistake."""
    parser = argparse.ArgumentParser(
        prog="ego-pose", description="3D body pose and scene depth from a stereo fisheye helmet."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        name = command.__name__.rpartition(".")[2].replace("_", "-")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    options = parser.parse_args(arguments)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("ego_pose_ros").setLevel(logging.INFO)
    try:
        return options.run(options) or 0
    except InputError as error:
        return _refuse(str(error))
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _refuse(f"{error}. Check the path, its permissions and the free space.")
    except ModuleNotFoundError as error:
        for modules, remedy in _REMEDIES.items():
            if error.name in modules.split():
                return _refuse(f"{error.name} is not installed. {remedy}")
        raise
    except KeyboardInterrupt:
        return 130


def _refuse(message: str) -> int:
    print(f"ego-pose: {message}", file=sys.stderr)
    return 2
