"""Chooses, from any amount of footage, a bounded number of still and varied views of the board."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice

import cv2
import numpy as np
from tqdm import tqdm

from ego_pose_ros.calibrator.board import Board, Pair
from ego_pose_ros.calibrator.pairs import Footage
from ego_pose_ros.errors import InputError
from ego_pose_ros.geometry.lens import MAX_IMAGE_SIDE, MIN_IMAGE_SIDE
from ego_pose_ros.records import StereoFrame

_MAX_SEARCHED, _MAX_VIEWS = 240, 60
# Views are alike when the board is within this share of the image's side in both.
_ALIKE = 0.01
_THUMBNAIL = (96, 96)


@dataclass(frozen=True)
class View:
    """One pair of images with the board in it."""

    number: int  # of the frame, from 0
    greys: list[np.ndarray]
    sightings: Pair


def choose_views(board: Board, footage: Footage) -> list[View]:
    """Up to 60 views, no two alike, in each of which one camera or both see the board."""
    stride = max(1, -(-footage.length // _MAX_SEARCHED))
    found: dict[int, Pair] = {}
    outlines = []
    frames = tqdm(_greys(footage), total=footage.length, unit="frame", disable=None, leave=False)
    for _, run in groupby(frames, lambda frame: frame[0] // stride):
        # A still board is sharp, and in one place for cameras that do not fire together.
        number, (left, right), _ = min(run, key=lambda frame: frame[2])
        pair = board.find(left), board.find(right)
        if any(len(sighting.points) for sighting in pair):
            found[number] = pair
            outlines.append(_outline(board, pair) / max(left.shape))
    chosen = {list(found)[index] for index in _varied(np.array(outlines))} if found else set()
    # Reading twice keeps only the chosen images in memory.
    again = enumerate(islice(footage.read(), max(chosen, default=-1) + 1))
    return [View(n, _grey(frame), found[n]) for n, frame in again if n in chosen]


def _grey(frame: StereoFrame) -> list[np.ndarray]:
    return [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (frame.left, frame.right)]


def _greys(footage: Footage) -> Iterator[tuple[int, list[np.ndarray], float]]:
    """Each frame's number, its grey images, and how much it differs from the one before."""
    sizes, before = None, np.zeros(_THUMBNAIL, np.uint8)
    for number, frame in enumerate(footage.read()):
        greys = _grey(frame)
        own = [grey.shape[::-1] for grey in greys]
        sizes = sizes or own
        if own != sizes or not MIN_IMAGE_SIDE <= np.min(own) <= np.max(own) <= MAX_IMAGE_SIDE:
            raise InputError(
                f"The images of {footage.name(number)} are {own[0]} and {own[1]} pixels. Each "
                f"camera's must be of one size, {MIN_IMAGE_SIDE} to {MAX_IMAGE_SIDE} a side."
            )
        thumbnail = cv2.resize(greys[0], _THUMBNAIL, interpolation=cv2.INTER_AREA)
        yield number, greys, cv2.norm(thumbnail, before, cv2.NORM_L1)
        before = thumbnail


def _outline(board: Board, pair: Pair) -> np.ndarray:
    """Where the board is in each image, and its two half sides, (12,); zeros where not seen."""
    outline = np.zeros((2, 3, 2))
    for side, sighting in enumerate(pair):
        if len(sighting.points):
            flat = sighting.points / (*board.corners[-1, :2], 1) + (0, 0, 1)
            outline[side] = np.abs(np.linalg.lstsq(flat, sighting.pixels, rcond=None)[0])
    return outline.ravel()


def _varied(outlines: np.ndarray) -> Iterator[int]:
    """Indices of outlines, each the furthest from those before it."""
    gaps = np.full(len(outlines), np.inf)
    for _ in range(_MAX_VIEWS):
        if gaps[index := int(gaps.argmax())] < _ALIKE:
            return
        yield index
        gaps = np.minimum(gaps, np.abs(outlines - outlines[index]).max(axis=1))
