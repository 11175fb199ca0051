"""Track every frame of a recording, offline, into an .npz file or a bag."""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ego_pose_ros.cli.arguments import add_input_options
from ego_pose_ros.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add(
        "input", type=Path, metavar="INPUT", help="bag, folder of two videos, or side-by-side video"
    )
    add("--out", type=Path, required=True, metavar="FILE", help="NAME.npz, or NAME for a bag")
    add_input_options(parser)
    add("--no-mapping", action="store_true", help="skip scene mapping")
    add("--with-depth", action="store_true", help="store scene depth in the .npz")


def run(options: argparse.Namespace) -> None:
    """Track, write, and say how it went."""
    from tqdm import tqdm

    from ego_pose_ros.pipeline import process
    from ego_pose_ros.recordings.bag_writer import write_bag
    from ego_pose_ros.recordings.inputs import open_recording
    from ego_pose_ros.recordings.results import check_replaceable, write_result
    from ego_pose_ros.records import FrameResult, Status

    suffix = options.out.suffix.lower()
    if suffix not in (".npz", ""):
        raise InputError(f"Cannot write {suffix} files. Give --out NAME.npz, or NAME for a bag.")
    if options.with_depth and options.no_mapping:
        raise InputError("Depth comes from mapping. Drop --with-depth or --no-mapping.")
    recording = open_recording(options.input, options.calibration, options.topics)
    counts: Counter[str] = Counter()

    def results() -> Iterator[FrameResult]:
        frames = tqdm(recording, total=recording.length, unit="frame", disable=None, leave=False)
        for result in process(frames, recording.rig, options.model, not options.no_mapping):
            counts["frames"] += 1
            counts["tracked"] += result.pose.status is Status.TRACKING
            counts["mapped"] += result.scene is not None and result.scene.valid
            yield result

    if suffix:
        check_replaceable(options.out)
        write_result(options.out, results(), options.with_depth)
    else:
        write_bag(options.out, results(), recording.rig)
    print(
        f"Wrote {options.out}: {counts['frames']} frames, {counts['tracked']} with a skeleton, "
        f"{counts['mapped']} with valid depth"
    )
