"""Render training clips, or a recording with its truth, from an assets folder."""

import argparse
from functools import partial
from pathlib import Path

from ego_pose_ros.cli.arguments import count, positive, whole
from ego_pose_ros.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("assets", type=Path, metavar="ASSETS", help="folder of motion, bodies and textures")
    add("--out", type=Path, required=True, metavar="DIR", help="folder to write")
    add("--split", choices=("train", "val", "test"), default="train", help="default: %(default)s")
    add("--seed", type=whole, default=0, help="the same seed gives the same output")
    add("--workers", type=count, metavar="N", help="processes (default: one for each core)")
    kind = parser.add_mutually_exclusive_group(required=True)
    kind.add_argument("--clips", type=count, metavar="N", help="write N training clips")
    kind.add_argument("--motions", type=count, metavar="N", help="write N files of 100 motions")
    kind.add_argument(
        "--seconds", type=positive, metavar="S", help="write one recording of S seconds"
    )
    add("--unusual", action="store_true", help="clips, motions: favour rare poses and turned heads")
    add("--stills", action="store_true", help="clips: of unrelated frames, for the detector alone")
    add(
        "--calibration",
        type=Path,
        metavar="FILE",
        help="recording: its rig (default: a random one)",
    )
    add(
        "--mount",
        type=float,
        nargs=2,
        metavar=("CM", "DEGREES"),
        help="recording: the cameras' distance from the brow and tilt toward the body",
    )
    add("--category", help="recording: the kind of motion, such as walk, desk or stairs")
    add("--passer-by", action="store_true", help="recording: someone else walks past")
    add("--blank-floor", action="store_true", help="recording: the floor has no texture")


def run(options: argparse.Namespace) -> None:
    """Simulate, with a progress bar."""
    from tqdm import tqdm

    from ego_pose_ros.geometry.calibration import format_rig, load_rig
    from ego_pose_ros.simulation.assets import MOTION_FPS
    from ego_pose_ros.simulation.body import Placing
    from ego_pose_ros.simulation.clips import write_clip
    from ego_pose_ros.simulation.motions import write_motions
    from ego_pose_ros.simulation.recording import Script, write_recording
    from ego_pose_ros.simulation.workers import Source, in_parallel

    source = Source(options.assets, options.split, options.seed)
    if options.stills and not options.clips:
        raise InputError("--stills is for clips. Drop it, or give --clips.")
    if jobs := options.clips or options.motions:
        scene = options.category or options.passer_by or options.blank_floor
        if options.calibration or options.mount or scene:
            raise InputError("Clips cover every rig, motion and scene. Drop a recording's options.")
        where = source, options.out, options.unusual
        clip, motions = (
            partial(write_clip, *where, options.stills),
            partial(write_motions, *where),
        )
        work = clip if options.clips else motions
        done = in_parallel(work, range(jobs), options.workers)
        list(tqdm(done, total=jobs, unit="file", disable=None))
    else:
        if options.unusual:
            raise InputError("--unusual is for clips. Drop it, or give --clips.")
        camchain = format_rig(load_rig(options.calibration)) if options.calibration else None
        frames = max(1, round(options.seconds * MOTION_FPS))
        placing = options.mount and Placing(options.mount[0] / 100, options.mount[1])
        if placing and not (0 <= placing.ahead <= 0.5 and abs(placing.tilt) <= 90):
            raise InputError("Give a --mount of 0 to 50 cm, and -90 to 90 degrees.")
        script = Script(
            source,
            frames,
            options.category,
            camchain,
            options.passer_by,
            options.blank_floor,
            placing,
        )
        progress = partial(tqdm, total=script.frames, unit="frame", disable=None)
        write_recording(script, options.out, options.workers, progress)
    print(f"Wrote {options.out}")
