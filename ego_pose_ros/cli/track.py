"""Track every frame of recordings, offline, or convert results, into data, animation or video."""

import argparse
import logging
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from ego_pose_ros.choices import SAM_WEIGHTS, SEGMENTERS
from ego_pose_ros.cli.arguments import add_input_options, open_input
from ego_pose_ros.errors import InputError
from ego_pose_ros.mapping import can_map

if TYPE_CHECKING:
    from ego_pose_ros.exports.outputs import Job
    from ego_pose_ros.mapping.mapper import SceneMapper
    from ego_pose_ros.recordings.columns import Result
    from ego_pose_ros.recordings.inputs import Recording

_log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add(
        "inputs",
        type=Path,
        nargs="+",
        metavar="INPUT",
        help="bag, folder of two videos, side-by-side video, UnrealEgo sequence or split file; or, "
        "to convert it, an .npz result or a bag of skeletons",
    )
    add(
        "--out",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="NAME.npz, .csv, .bvh, .trc or .mp4, or NAME for a bag. Repeat it for several "
        "formats. {name} in it stands for each input's name",
    )
    add("--smooth", action="store_true", help="use future frames too, for less error and jitter")
    add("--predictions", type=Path, metavar="DIR", help="write UnrealEgo's prediction files there")
    add_input_options(parser)
    add("--no-mapping", action="store_true", help="skip scene mapping, or ignore a result's")
    add("--with-depth", action="store_true", help="store scene depth in the .npz")
    add("--mesh", type=Path, metavar="FILE", help="save the last map's surface as NAME.ply")
    add("--segmenter", choices=SEGMENTERS, default=SEGMENTERS[0], help="of mapping's body masks")
    add("--sam-weights", default=SAM_WEIGHTS, metavar="SOURCE", help="default: %(default)s")


def run(options: argparse.Namespace) -> None:
    """Do every input that can be done, and then name those that could not."""
    from ego_pose_ros.exports.outputs import BAG, plan

    if not (options.out or options.predictions):
        raise InputError("There is nothing to write. Give --out FILE, such as --out result.npz.")
    if options.no_mapping and _needs_mapping(options):
        raise InputError("Depth, the mesh and SAM belong to mapping. Drop them, or --no-mapping.")
    jobs = plan(options.inputs, options.out, options.mesh)
    if options.smooth and BAG in jobs[0].outputs:
        raise InputError(
            "A bag holds what the nodes publish. Drop --smooth, or write another format."
        )
    if len(jobs) == 1:
        _do(options, jobs[0])
        return

    total: Counter[str] = Counter()
    failed = []
    for number, job in enumerate(jobs, 1):
        print(f"[{number}/{len(jobs)}] {job.source}", flush=True)
        try:
            total.update(_do(options, job))
        except ModuleNotFoundError:
            raise
        except Exception as error:
            expected = isinstance(error, InputError | OSError)
            _log.error("%s failed: %s", job.source, error, exc_info=not expected)
            failed.append(str(job.source))
    print(f"{len(jobs) - len(failed)} of {len(jobs)} inputs done: {_summary(total)}", flush=True)
    if failed:
        raise InputError(f"These failed, for the reasons above: {', '.join(failed)}")


def _needs_mapping(options: argparse.Namespace) -> bool:
    return bool(options.with_depth or options.mesh or options.segmenter == "sam")


def _do(options: argparse.Namespace, job: "Job") -> dict[str, int]:
    """Write one input's outputs. Returns how many frames it had of each kind."""
    from ego_pose_ros.exports.outputs import MESH
    from ego_pose_ros.exports.placement import place
    from ego_pose_ros.exports.smoothing import smooth
    from ego_pose_ros.exports.timeline import Timeline
    from ego_pose_ros.files import check_empty
    from ego_pose_ros.recordings import unrealego

    job.check()
    if options.predictions:
        sequence = unrealego.open_sequence(job.source)
        check_empty(unrealego.prediction_folder(options.predictions, sequence))
    result, recording, mapper = _obtain(options, job)
    result = smooth(result) if options.smooth else result
    job.write(result, recording)
    written = list(job.outputs.values())
    if options.predictions:
        written.append(unrealego.write_predictions(options.predictions, sequence, result.positions))
    if mapper and options.mesh:
        from ego_pose_ros.mapping.export import write_mesh

        write_mesh(job.outputs[MESH], mapper.mesh(whole=True))

    counts = {
        "frames": len(result.stamps),
        "tracked": int(result.tracked.sum()),
        "mapped": int(result.depth_valid.sum()),
        "dropped": Timeline.of(result.stamps).dropped,
    }
    print(f"Wrote {', '.join(map(str, written))}: {_summary(counts)}", flush=True)
    if job.outputs.keys() & {".bvh", ".trc"} and (held := place(result).held.sum()):
        print(
            f"{held} skeletons have no place in the map: BVH holds their pelvis still, and TRC "
            "leaves them out. With --no-mapping, both have every skeleton about a fixed pelvis."
        )
    return counts


def _obtain(
    options: argparse.Namespace, job: "Job"
) -> "tuple[Result, Recording | None, SceneMapper | None]":
    """Track a recording, or read a result."""
    from ego_pose_ros.exports.outputs import BAG
    from ego_pose_ros.recordings.results import holds_no_images, read_result

    if not options.topics and holds_no_images(job.source):
        if options.model or options.mesh or options.segmenter == "sam" or BAG in job.outputs:
            raise InputError(
                f"{job.source} has skeletons but no camera images, which --model, --mesh, SAM and "
                "a bag as output need. Give the recording, or convert it to another format."
            )
        print(f"Converting the skeletons in {job.source}, which has no camera images", flush=True)
        result = read_result(job.source, options.with_depth)
        return result.without_mapping() if options.no_mapping else result, None, None
    recording = open_input(options, job.source)
    if options.no_mapping or not (_needs_mapping(options) or can_map()):
        return _track(options, job, recording, None), recording, None

    from ego_pose_ros.mapping.mapper import SceneMapper
    from ego_pose_ros.mapping.segmenter import open_segmenter

    with open_segmenter(options.segmenter, options.sam_weights, recording.rig, wait=True) as sam:
        mapper = SceneMapper(recording.rig, sam)
        return _track(options, job, recording, mapper), recording, mapper


def _track(
    options: argparse.Namespace, job: "Job", recording: "Recording", mapper: "SceneMapper | None"
) -> "Result":
    from tqdm import tqdm

    from ego_pose_ros.exports.outputs import BAG
    from ego_pose_ros.pipeline import process
    from ego_pose_ros.pose.tracker import PoseTracker
    from ego_pose_ros.recordings.bag_writer import write_bag
    from ego_pose_ros.recordings.columns import Collector

    tracker = PoseTracker(recording.rig, options.model, threads=0)
    collector = Collector(options.with_depth and ".npz" in job.outputs)
    frames = tqdm(recording, total=recording.length, unit="frame", disable=None, leave=False)
    results = map(collector.add, process(frames, tracker, mapper))
    if BAG in job.outputs:
        write_bag(job.outputs[BAG], results, recording.rig)
    for _ in results:
        pass
    return collector.result()


def _summary(counts: dict[str, int]) -> str:
    return (
        f"{counts['frames']} frames, {counts['tracked']} with a skeleton, "
        f"{counts['mapped']} with valid depth, {counts['dropped']} dropped"
    )
