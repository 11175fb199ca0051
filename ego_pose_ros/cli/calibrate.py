"""Calibrate the cameras with a board, or mend a calibration from an ordinary recording."""

import argparse
import re
from pathlib import Path

from ego_pose_ros.choices import CAM0_SIDES
from ego_pose_ros.cli.arguments import add_cam0_option, open_input, positive
from ego_pose_ros.errors import InputError

_SQUARE_MM = (3, 500)
_LEAST_COVERAGE, _GOOD_COVERAGE, _GOOD_PIXELS = 0.5, 0.8, 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add(
        "input",
        type=Path,
        nargs="?",
        metavar="INPUT",
        help="bag, side-by-side video, or folder of two videos or of image pairs",
    )
    add("--out", type=Path, default="rig.yaml", metavar="FILE", help="default: %(default)s")
    add("--topics", nargs=2, metavar=("LEFT", "RIGHT"), help="a bag's image topics")
    add_cam0_option(parser)
    add = parser.add_argument_group("with a board").add_argument
    add("--print-board", type=Path, metavar="FILE", help="write the board to print, as NAME.pdf")
    add("--paper", type=str.lower, choices=("a4", "letter"), default="a4", help="default: a4")
    add("--square", type=positive, metavar="MM", help="a square's side (default: 30, as printed)")
    add("--chessboard", type=_corners, metavar="9x6", help="a plain chessboard's inner corners")
    add = parser.add_argument_group("without a board").add_argument
    add("--refine", action="store_true", help="mend the rotation between the cameras")
    add(
        "--calibration",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="the calibration to mend (default: the recording's own)",
    )


def _corners(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d\d?)x(\d\d?)", text.lower())
    if not match or min(map(int, match.groups())) < 3:
        raise argparse.ArgumentTypeError("give the inner corners as in 9x6, each from 3 to 99")
    return int(match[1]), int(match[2])


def run(options: argparse.Namespace) -> None:
    """Check the options, and do one of the three jobs."""
    from ego_pose_ros.calibrator.printout import board_pdf
    from ego_pose_ros.files import check_new, write_new

    if bool(options.input) == bool(options.print_board):
        raise InputError("Give either --print-board board.pdf, or a recording as INPUT.")
    if (options.refine or options.print_board) and (options.square or options.chessboard):
        raise InputError("--square and --chessboard describe a recorded board. Drop them here.")
    if options.calibration and not options.refine:
        raise InputError("--calibration names what --refine mends. Add that, or drop it.")
    if options.print_board:
        check_new(options.print_board, ".pdf")
        write_new(options.print_board, board_pdf(options.paper))
        print(f"Wrote {options.print_board}. Print it at 100%, and stick it to something flat.")
        return
    check_new(options.out, ".yaml", ".yml")
    exchanged = options.cam0 == CAM0_SIDES[1]
    (_refine if options.refine else _calibrate)(options, exchanged)
    print(f"Wrote {options.out}" + (". Use it with --cam0 right." if exchanged else ""))


def _refine(options: argparse.Namespace, exchanged: bool) -> None:
    from ego_pose_ros.calibrator.outputs import write_rig
    from ego_pose_ros.calibrator.refine import refine

    recording = open_input(options, options.input)
    flex = refine(recording)
    print(f"The cameras had turned {flex.degrees:.2f} degrees, by {flex.matches} matches:")
    axes = ("convergence", "pitch", "yaw")
    for axis, angle, sigma in zip(axes, flex.between, flex.sigma, strict=True):
        print(f"  {axis:12}{angle:+.3f} +- {sigma:.3f}")
    origin = f"refined by {flex.degrees:.2f} degrees"
    write_rig(options.out, flex.mended(recording.rig), exchanged, origin)


def _calibrate(options: argparse.Namespace, exchanged: bool) -> None:
    import numpy as np

    from ego_pose_ros.calibrator.board import Board
    from ego_pose_ros.calibrator.coverage import measure_coverage
    from ego_pose_ros.calibrator.outputs import write_coverage, write_rig
    from ego_pose_ros.calibrator.pairs import open_footage
    from ego_pose_ros.calibrator.solve import solve
    from ego_pose_ros.calibrator.views import choose_views

    square = options.square or (0 if options.chessboard else 1000 * Board.square)
    if not _SQUARE_MM[0] <= square <= _SQUARE_MM[1]:
        raise InputError(
            f"Give a square's side in millimetres with --square, from {_SQUARE_MM[0]} to "
            f"{_SQUARE_MM[1]}."
        )
    columns, rows = options.chessboard or (Board.columns, Board.rows)
    board = Board(columns, rows, square / 1000, markers=not options.chessboard)
    footage = open_footage(options.input, options.topics, exchanged)
    solution = solve(board, choose_views(board, footage))
    left, right = (measure_coverage(solution, side) for side in range(2))
    picture = write_coverage(options.out, np.hstack([left.picture, right.picture]))

    share = min(left.share, right.share)
    advice = f"Record it again, and show it also in the red parts of {picture}."
    if share < _LEAST_COVERAGE:
        raise InputError(f"The board covers only {share:.0%} of a lens. {advice}")
    rejected = ", ".join(map(footage.name, solution.rejected)) or "none"
    print(
        f"Views               {len(solution.views)}; left out: {rejected}\n"
        f"Reprojection error  {solution.error:.3f} px RMS, "
        f"over {sum(map(len, solution.misses))} corners\n"
        f"Background          {solution.background} matches\n"
        f"Baseline            {1000 * solution.rig.baseline:.1f} mm, for {square:g} mm squares\n"
        f"Coverage            {left.share:.0%} and {right.share:.0%}, "
        f"out to {left.widest:.0f} and {right.widest:.0f} degrees: see {picture}"
    )
    if share < _GOOD_COVERAGE:
        print(f"Warning: where the board has not been, the lenses are only guessed. {advice}")
    if solution.error > _GOOD_PIXELS:
        print("Warning: the error is large. Use a flatter board and more light, and hold it still.")
    if not solution.background:
        print("Warning: the room is too bare to help. Follow this with --refine on a recording.")
    origin = f"{len(solution.views)} views, {solution.error:.3f} px, {share:.0%} covered"
    write_rig(options.out, solution.rig, exchanged, origin)
