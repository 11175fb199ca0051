"""Sorts any folder of images into the simulator's four kinds of texture."""

import logging
import re
from pathlib import Path

import cv2
import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.simulation.textures import TILE
from ego_pose_ros.sources.folders import find_files, nothing_usable, read_each

_log = logging.getLogger(__name__)
_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
# How words of a path start. A kind's own name counts before the other words.
_KEYWORDS = {
    "fabric": "cloth|denim|knit|leather|textile|wool",
    "floor": "carpet|laminate|marble|parquet|plank|terrazzo|tile|wood",
    "ground": "asphalt|dirt|grass|gravel|paving|road|rock|sand|snow",
    "wall": "brick|concrete|paint|plaster",
}
# The maps that come with a material's colour image.
_NOT_COLOUR = re.compile(
    r"[_-](ambientocclusion|ao|arm|bump|disp|displacement|height|metalness|metallic|opacity"
    r"|nor_gl|nor_dx|normal(gl|dx)?|rough|roughness|spec|specular)([_-]\d+k)?$"
)
# The atlas is one image, and OpenCV samples none taller than 32,767 pixels.
_MAX_TILES_A_KIND = 900


def write_textures(source: Path, out: Path) -> int:
    """Write square tiles into a folder for each kind. Returns how many images were read."""
    paths = [p for p in find_files(source, *_SUFFIXES) if not _NOT_COLOUR.search(p.stem.lower())]
    tiles = [(_kind(p.relative_to(source)), tile) for p, tile in read_each(paths, _read_tile)]
    if not tiles:
        raise nothing_usable(source, "colour image")
    for kind in _KEYWORDS:
        chosen = [tile for named, tile in tiles if named in (kind, None)]
        chosen = chosen or [tile for _, tile in tiles]
        if len(chosen) > _MAX_TILES_A_KIND:
            _log.warning("Kept %d of %d %s textures.", _MAX_TILES_A_KIND, len(chosen), kind)
        (out / kind).mkdir(parents=True)
        picks = np.linspace(0, len(chosen) - 1, min(len(chosen), _MAX_TILES_A_KIND))
        for number, pick in enumerate(picks):
            (out / kind / f"{number:03d}.png").write_bytes(chosen[round(pick)])
    return len(tiles)


def _kind(relative: Path) -> str | None:
    for patterns in ({kind: kind for kind in _KEYWORDS}, _KEYWORDS):
        for part in relative.parts:
            for kind, starts in patterns.items():
                if re.search(f"(?<![a-z])({starts})", part.lower()):
                    return kind
    return None


def _read_tile(path: Path) -> bytes:
    """The image's central square as a small PNG."""
    image = cv2.imread(str(path))
    if image is None:
        raise InputError("It is not a readable image. Replace or remove it.")
    side = min(image.shape[:2])
    top, left = ((length - side) // 2 for length in image.shape[:2])
    square = image[top : top + side, left : left + side]
    tile = cv2.resize(square, (TILE, TILE), interpolation=cv2.INTER_AREA)
    return cv2.imencode(".png", tile)[1].tobytes()
