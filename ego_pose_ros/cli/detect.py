"""Find the wearer's 2D joints in one camera's image."""

import argparse
import json
from pathlib import Path

from ego_pose_ros.cli.arguments import add_cam0_option, add_model_option
from ego_pose_ros.errors import InputError

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("image", type=Path, metavar="IMAGE", help="a whole frame, at any scale")
    add(
        "--calibration",
        type=Path,
        nargs="+",
        required=True,
        metavar="FILE",
        help="of a stereo rig, or of one camera with the wearer at the bottom of its image",
    )
    add_cam0_option(parser)
    add("--side", choices=("left", "right"), help="the stereo rig's camera (default: left)")
    add("--json", action="store_true", help="print JSON: {joint: [column, row, confidence]}")
    add(
        "--out", type=Path, metavar="PICTURE", help="draw the visible joints into a new PNG or JPEG"
    )
    add_model_option(parser)


def run(options: argparse.Namespace) -> None:
    """Detect, draw and print."""

    from ego_pose_ros.evaluation.drawing import draw_skeleton
    from ego_pose_ros.files import check_new
    from ego_pose_ros.geometry.calibration import load_calibration
    from ego_pose_ros.geometry.rig import SIDES, Rig
    from ego_pose_ros.geometry.skeleton import JOINT_NAMES
    from ego_pose_ros.pose.single_view import ViewDetector
    from ego_pose_ros.recordings.pictures import read_picture, write_picture

    if options.out:
        check_new(options.out, *_PICTURE_SUFFIXES)
    image = read_picture(options.image)
    size = image.shape[1], image.shape[0]
    calibration = load_calibration(*options.calibration, image_size=size, cam0=options.cam0)
    if options.side and not isinstance(calibration, Rig):
        raise InputError("The calibration has one camera. Drop --side, or give the stereo rig's.")
    found = ViewDetector(calibration, SIDES.index(options.side or "left"), options.model)(image)

    if options.out:
        draw_skeleton(image, found.pixels, found.confidence > 0.5)
        write_picture(options.out, image)
    joints = {
        name: [*pixel.round(1).tolist(), round(float(confidence), 3)]
        for name, pixel, confidence in zip(JOINT_NAMES, found.pixels, found.confidence, strict=True)
    }
    if options.json:
        print(json.dumps(joints))
        return
    print(f"{'joint':16}{'column':>8}{'row':>8}  confidence")
    for name, (column, row, confidence) in joints.items():
        print(f"{name:16}{column:8.1f}{row:8.1f}  {confidence:.2f}")
