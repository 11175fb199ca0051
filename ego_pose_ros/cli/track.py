"""Track every frame of a recording, offline, into an .npz file or a bag."""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ego_pose_ros.choices import SAM_WEIGHTS, SEGMENTERS
from ego_pose_ros.cli.arguments import add_input_options
from ego_pose_ros.errors import InputError

if TYPE_CHECKING:
    from ego_pose_ros.mapping.mapper import SceneMapper
    from ego_pose_ros.recordings.inputs import Recording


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
    add("--mesh", type=Path, metavar="FILE", help="save the last map's surface as NAME.ply")
    add("--segmenter", choices=SEGMENTERS, default=SEGMENTERS[0], help="of mapping's body masks")
    add("--sam-weights", default=SAM_WEIGHTS, metavar="SOURCE", help="default: %(default)s")


def run(options: argparse.Namespace) -> None:
    """Check the options, and track with or without a mapper."""
    from ego_pose_ros.recordings.inputs import open_recording

    suffix = options.out.suffix.lower()
    if suffix not in (".npz", ""):
        raise InputError(f"Cannot write {suffix} files. Give --out NAME.npz, or NAME for a bag.")
    if options.no_mapping and (options.with_depth or options.mesh or options.segmenter == "sam"):
        raise InputError("Depth, the mesh and SAM belong to mapping. Drop them, or --no-mapping.")
    recording = open_recording(options.input, options.calibration, options.topics)
    if options.no_mapping:
        _track(options, recording, None)
        return

    from ego_pose_ros.mapping.export import check_new_mesh, write_mesh
    from ego_pose_ros.mapping.mapper import SceneMapper
    from ego_pose_ros.mapping.segmenter import open_segmenter

    if options.mesh:
        check_new_mesh(options.mesh)
    with open_segmenter(options.segmenter, options.sam_weights, recording.rig, wait=True) as sam:
        mapper = SceneMapper(recording.rig, sam)
        _track(options, recording, mapper)
    if options.mesh:
        write_mesh(options.mesh, mapper.mesh(whole=True))
        print(f"Wrote {options.mesh}")


def _track(
    options: argparse.Namespace, recording: "Recording", mapper: "SceneMapper | None"
) -> None:
    from tqdm import tqdm

    from ego_pose_ros.pipeline import process
    from ego_pose_ros.pose.tracker import PoseTracker
    from ego_pose_ros.recordings.bag_writer import write_bag
    from ego_pose_ros.recordings.results import check_replaceable, write_result
    from ego_pose_ros.records import FrameResult

    tracker = PoseTracker(recording.rig, options.model)
    counts: Counter[str] = Counter()

    def results() -> Iterator[FrameResult]:
        frames = tqdm(
            recording.read_ahead(), total=recording.length, unit="frame", disable=None, leave=False
        )
        for result in process(frames, tracker, mapper):
            counts["frames"] += 1
            counts["tracked"] += result.pose.status.has_skeleton
            counts["mapped"] += result.scene is not None and result.scene.valid
            yield result

    if options.out.suffix:
        check_replaceable(options.out)
        write_result(options.out, results(), options.with_depth)
    else:
        write_bag(options.out, results(), recording.rig)
    print(
        f"Wrote {options.out}: {counts['frames']} frames, {counts['tracked']} with a skeleton, "
        f"{counts['mapped']} with valid depth"
    )
