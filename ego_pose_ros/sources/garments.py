"""MakeHuman garments: an .mhclo file ties each vertex of an .obj mesh to the body's vertices."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path, PureWindowsPath

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.sources.bodies import BODY_VERTICES, dense_weights, strongest_weights
from ego_pose_ros.sources.folders import find_files, nothing_usable, read_each, read_text

Arrays = dict[str, np.ndarray]
# For a garment without its own: the head's width, height and depth on MakeHuman's default body.
_SCALES = {
    "x_scale": (5399, 11998, 1.434),
    "y_scale": (791, 881, 2.41),
    "z_scale": (962, 5320, 2.0),
}
_REMEDY = "Download or export it again."


def read_garments(folder: Path) -> dict[Path, Arrays]:
    """Every readable garment of a folder, by its .mhclo file."""
    garments = dict(read_each(find_files(folder, ".mhclo"), read_garment))
    if not garments:
        raise nothing_usable(folder, "garment")
    return garments


def read_garment(path: Path) -> Arrays:
    """A garment's `ref`, `bary`, `offset`, `scale`, `hide` and `tris`."""
    settings, scales, section = {"obj_file": f"{path.stem}.obj"}, dict(_SCALES), ""
    ties: list[list[float]] = []
    hide = np.zeros(BODY_VERTICES, bool)
    for number, words in _lines(path):
        keyword = words[0].lower()
        try:
            if keyword in ("verts", "delete_verts", "weights"):
                section = keyword
            elif keyword in scales:
                first, second, length = words[1:]
                scales[keyword] = (_vertex(first), _vertex(second), float(length))
            elif keyword[0].isalpha():  # settings may interrupt a section
                settings[keyword] = " ".join(words[1:])
            elif section == "verts":
                ties.append(_tie(words))
            elif section == "delete_verts":
                for span in re.sub(r" ?- ?", "-", " ".join(words)).split():
                    first, dash, second = span.partition("-")
                    hide[_vertex(first) : _vertex(second if dash else first) + 1] = True
        except ValueError as error:
            raise InputError(f"Line {number} is malformed ({error}). {_REMEDY}") from error
    if (mesh := settings.get("basemesh", "hm08").lower()) != "hm08":
        raise InputError(f"It fits the base mesh {mesh}. Give garments for MakeHuman 1 (hm08).")
    if not ties:
        raise InputError("It has no `verts` section. Give an .mhclo file in UTF-8.")
    table, scale = np.array(ties, np.float32), np.array(list(scales.values()), np.float32)
    if not (
        np.isfinite(table).all() and (table[:, 3:6].max(1) > 0).all() and scale[:, 2].min() > 0
    ):
        raise InputError(f"It has weights or scales that are not positive numbers. {_REMEDY}")
    return {
        "ref": table[:, :3].astype(np.int32),
        "bary": table[:, 3:6],
        "offset": table[:, 6:],
        "scale": scale,
        "hide": hide,
        "tris": _triangles(_beside(path, settings["obj_file"]), len(ties)),
    }


def wardrobe(folder: Path, garments: dict[Path, Arrays], bodies: Arrays) -> Arrays:
    """The garments' part of `bodies.npz`: those that the simulator can wear, skinned."""
    body_weights = dense_weights(bodies["skin_idx"], bodies["skin_w"], len(bodies["bones"]))
    arrays: Arrays = {}
    names: list[str] = []
    for path, kind in read_each(garments, lambda path: _kind(garments[path], bodies)):
        garment = garments[path]
        # The simulator knows shoes by how their name starts.
        name = f"{kind}{len(names):02d}_{re.sub(r'[^a-z0-9]+', '_', path.stem.lower())}"
        weights = np.einsum("vk,vkb->vb", garment["bary"].clip(0), body_weights[garment["ref"]])
        arrays |= {f"{name}.{k}": v for k, v in (garment | strongest_weights(weights)).items()}
        names.append(name)
    if not any(name.startswith("outfit") for name in names):
        raise nothing_usable(folder, "whole outfit")
    return arrays | {"garments": np.array(names)}


def _kind(garment: Arrays, bodies: Arrays) -> str:
    """A wearer gets one outfit and one pair of shoes, so a hat or a shirt alone is of no use."""
    heights = (garment["bary"] * bodies["verts"][0, garment["ref"], 1]).sum(axis=1)
    level = dict(zip(bodies["bones"].tolist(), bodies["joints"][0, :, 1], strict=True))
    if heights.min() < level["LeftFoot"] and heights.max() < level["LeftLeg"]:
        return "shoes"
    if heights.min() < level["LeftUpLeg"] - 0.1 and heights.max() > level["Spine1"]:
        return "outfit"
    raise InputError("It is neither shoes nor a whole outfit, from the chest to the thighs.")


def _lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if words := line.partition("#")[0].split():
            yield number, words


def _vertex(word: str) -> int:
    if not 0 <= int(word) < BODY_VERTICES:
        raise ValueError(f"the body has no vertex {word}")
    return int(word)


def _tie(words: list[str]) -> list[float]:
    """Three body vertices, their weights and an offset. One number alone means that vertex."""
    if len(words) == 1:
        return [_vertex(words[0])] * 3 + [1.0, 0, 0, 0, 0, 0]
    if len(words) != 9:
        raise ValueError(f"{len(words)} numbers, where a vertex has 1 or 9")
    return [*map(_vertex, words[:3]), *map(float, words[3:])]


def _beside(path: Path, written: str) -> Path:
    """The file of this name in the same folder, in any letter case."""
    name = PureWindowsPath(written).name
    found = [other for other in path.parent.iterdir() if other.name.lower() == name.lower()]
    if not found:
        raise InputError(f"Its mesh {name} is missing. Put it in the same folder.")
    return max(found)


def _triangles(path: Path, vertex_count: int) -> np.ndarray:
    """An .obj file's faces as fans. Mesh libraries reorder vertices, which would undo the ties."""
    triangles: list[tuple[int, int, int]] = []
    seen = 0
    for number, (keyword, *words) in _lines(path):
        if keyword.lower() == "v":
            seen += 1
        elif keyword.lower() == "f":
            try:
                corners = [int(word.partition("/")[0]) for word in words]
            except ValueError as error:
                raise InputError(f"Line {number} of {path.name} is no face. {_REMEDY}") from error
            corners = [corner + seen if corner < 0 else corner - 1 for corner in corners]
            if len(corners) < 3 or not 0 <= min(corners) <= max(corners) < vertex_count:
                raise InputError(f"Line {number} of {path.name} names missing vertices. {_REMEDY}")
            triangles += [(corners[0], *pair) for pair in pairwise(corners[1:])]
    if seen != vertex_count or not triangles:
        raise InputError(
            f"It ties {vertex_count} vertices, and {path.name} has {seen} in {len(triangles)} "
            "triangles. Give the mesh that belongs to it, in UTF-8 and not as a Git LFS pointer."
        )
    return np.array(triangles, np.int32)
