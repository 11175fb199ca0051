"""Builds render.cu for a device, and calls its kernels on tensors."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ego_pose_ros.geometry.aim import AIMED_SIZE, GRID, VIRTUAL_SIZE
from ego_pose_ros.geometry.skeleton import JOINT_COUNT
from ego_pose_ros.geometry.virtual import VIEW_ANGLE, virtual_lens
from ego_pose_ros.pretraining import casts
from ego_pose_ros.simulation import textures
from ego_pose_ros.simulation.appearance import Slot

SOURCE = Path(__file__).with_name("render.cu")
_THREADS = 128

# Takes a kernel's name, how many items it works on, and its other arguments.
Launch = Callable[..., None]


def definitions(atlas: np.ndarray, bones: int) -> list[str]:
    """The compiler's options for an atlas's image and a body of that many bones."""
    lens, slots = virtual_lens(VIRTUAL_SIZE), ("TOP", "BOTTOM", "GEAR", "PROP", "OTHER_SKIN")
    whole = {"SIZE": VIRTUAL_SIZE, "AIMED": AIMED_SIZE, "GRID": GRID, "JOINTS": JOINT_COUNT}
    whole |= {"BONES": bones, "ATLAS_HEIGHT": atlas.shape[0], "ATLAS_WIDTH": atlas.shape[1]}
    whole |= {"SLOTS": max(Slot) + 1} | {name: int(Slot[name]) for name in slots}
    whole |= {key: getattr(casts, key) for key in ("VERTICES", "TRIANGLES", "SOLIDS", "PATCHES")}
    whole |= {key: getattr(textures, key) for key in ("TILE", "LEVELS", "PER_ROW")}
    real = {"FOCAL": lens.fx, "BEND": lens.distortion[0], "VIEW_ANGLE": VIEW_ANGLE}
    values = whole | {name: f"{value:.8f}f" for name, value in real.items()}
    return ["-std=c++17", *(f"-D{name}={value}" for name, value in values.items())]


def build(options: list[str], device: torch.device) -> Launch:
    """Compile the kernels with CuPy for a GPU, or with g++ for one core of a CPU."""
    if device.type == "cuda":
        import cupy

        module = cupy.RawModule(code=SOURCE.read_text(), options=(*options, "--use_fast_math"))

        def on_gpu(name: str, count: int, *arguments: int | Tensor) -> None:
            # CuPy and torch both use CUDA's default stream.
            values = _values((count, *arguments), np.int32, np.uint64)
            module.get_function(name)((-(-count // _THREADS),), (_THREADS,), values)

        return on_gpu

    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder) / "render.so"
        command = ["g++", "-O2", "-fno-math-errno", "-shared", "-fPIC", *options, "-x", "c++"]
        subprocess.run([*command, SOURCE, "-o", built], check=True)
        library = ctypes.CDLL(str(built))

    def on_cpu(name: str, *arguments: int | Tensor) -> None:
        library[name](*_values(arguments, ctypes.c_int, ctypes.c_void_p))

    return on_cpu


def _values(arguments: tuple[int | Tensor, ...], number: Any, pointer: Any) -> tuple:
    assert all(a.is_contiguous() for a in arguments if isinstance(a, Tensor))
    return tuple(pointer(a.data_ptr()) if isinstance(a, Tensor) else number(a) for a in arguments)
