"""The scene's surface as a PLY file."""

import re
from pathlib import Path

import numpy as np

from ego_pose_ros.errors import InputError
from ego_pose_ros.files import write_new
from ego_pose_ros.records import SurfaceMesh

_NAME = re.compile(r"([\w-]{1,100}?)(\.ply)?", re.ASCII | re.IGNORECASE)
_FACE = np.dtype([("count", "u1"), ("corners", "<i4", 3)])


def mesh_path(folder: Path, name: str) -> Path:
    """The file for a name that came over the network. It cannot lie outside `folder`."""
    if not (match := _NAME.fullmatch(name)):
        raise InputError(
            f"{name[:120]!r} is not a map's name. Use up to 100 letters, digits, '_' and '-'."
        )
    return folder / f"{match[1]}.ply"


def write_mesh(path: Path, mesh: SurfaceMesh | None) -> None:
    """Write a new binary PLY file, atomically.

    Open3D's writer is not used because it reports success on a full disk.
    """
    if mesh is None or not len(mesh.triangles):
        raise InputError("There is no map to save. Mapping needs a lit floor and some texture.")
    faces = np.zeros(len(mesh.triangles), _FACE)
    faces["count"], faces["corners"] = 3, mesh.triangles
    header = [
        "ply",
        "format binary_little_endian 1.0",
        "comment ego_pose_ros map, format_version 1: metres, z up",
        f"element vertex {len(mesh.vertices)}",
        *(f"property float {axis}" for axis in "xyz"),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    content = mesh.vertices.astype("<f4").tobytes() + faces.tobytes()
    write_new(path, "\n".join(header).encode() + content)
