"""Play a recording through the real nodes, and leave a bag and a video of the result."""

import argparse
import itertools
import os
import signal
import tempfile
from pathlib import Path

from ego_pose_ros.cli.arguments import add_input_options, open_input
from ego_pose_ros.errors import InputError

_START_SECONDS = 90


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "input", type=Path, nargs="?", metavar="INPUT", help="default: the shipped recording"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder under out/")
    add_input_options(parser)


def run(options: argparse.Namespace) -> None:
    """Check the input, run the graph, and film the bag."""
    from ego_pose_ros.evaluation.film import write_film
    from ego_pose_ros.geometry.calibration import cam0_on_right, format_rig
    from ego_pose_ros.nodes.graph import DEMO_RECORDING, Options, describe
    from ego_pose_ros.nodes.processes import play_to_end
    from ego_pose_ros.pose.tracker import PoseTracker

    folder = options.out or _unused(Path("out"))
    for taken in (folder / "bag", folder / "demo.mp4"):
        if taken.exists():
            raise InputError(f"{taken} exists, and is never overwritten. Choose another --out.")
    recording = open_input(options, options.input or DEMO_RECORDING)
    # Nodes only report bad input and keep running, so find it first.
    PoseTracker(recording.rig, options.model)
    stamps = [frame.stamp for frame in recording]
    seconds = sum(abs(after - before) for before, after in itertools.pairwise(stamps))

    left_topic, right_topic = options.topics or ("", "")
    scratch = tempfile.TemporaryDirectory()
    calibration = Path(scratch.name) / "rig.yaml"
    graph = Options(
        input=str(recording.path),
        calibration=str(calibration),
        cam0=options.cam0,
        left_topic=left_topic,
        right_topic=right_topic,
        model=str(options.model or ""),
        record=True,
        bag=str(folder / "bag"),
    )
    # The camera node needs `cam0` to tell the images apart, so the file must be in that order.
    rig = recording.rig.exchanged() if cam0_on_right(options.cam0) else recording.rig
    calibration.write_text(format_rig(rig))
    folder.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the nodes are stopped too
    print(f"Playing {len(stamps)} frames through the camera, pose and mapping nodes", flush=True)
    with scratch:
        play_to_end(describe(graph), _START_SECONDS + 3 * seconds)
    write_film(folder / "bag", folder / "demo.mp4")
    print(f"Wrote {folder / 'bag'} and {folder / 'demo.mp4'}")


def _unused(parent: Path) -> Path:
    names = (
        parent / ("demo" if number == 1 else f"demo-{number}") for number in itertools.count(1)
    )
    return next(name for name in names if not name.exists())
