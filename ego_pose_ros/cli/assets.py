"""Build the simulator's assets folder from BVH files, MakeHuman garments and textures."""

import argparse
from functools import partial
from pathlib import Path

from ego_pose_ros.cli.arguments import count, whole


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    folder = partial(parser.add_argument, type=Path, required=True, metavar="DIR")
    folder("--motion", help="BVH files, with a subfolder for each performer")
    folder("--garments", help="MakeHuman .mhclo files with their .obj meshes")
    folder("--textures", help="images of fabrics, floors, ground and walls")
    folder("--out", help="folder to write")
    parser.add_argument(
        "--bodies",
        type=count,
        default=100,
        metavar="N",
        help="how many; every split has one from 18 up (default: %(default)s)",
    )
    parser.add_argument("--seed", type=whole, default=0, help="the same seed gives the same bodies")


def run(options: argparse.Namespace) -> None:
    """Build, with a progress bar."""
    from tqdm import tqdm

    from ego_pose_ros.sources.build import Sources, build_assets

    sources = Sources(
        options.motion, options.garments, options.textures, options.bodies, options.seed
    )
    build_assets(sources, options.out, partial(tqdm, unit="performer", disable=None))
    print(f"Wrote {options.out}")
