"""Random adults from the `anny` package, in MakeHuman's topology, which its garments fit."""

from importlib.util import find_spec

import numpy as np

from ego_pose_ros.errors import InputError, install_remedy
from ego_pose_ros.simulation.body import SKIN_VERTICES

BODY_VERTICES = 19158
_BONES_A_VERTEX = 4
_HEIGHT_METRES = (1.5, 1.95)
# Ranges of anny's parameters; the others span 0 to 1. An age of 2/3 is a young adult.
_RANGES = {
    "age": (0.62, 1.0),
    "muscle": (0.2, 0.9),
    "height": (0.1, 0.55),
    "cupsize": (0.2, 0.8),
    "firmness": (0.3, 0.8),
}
_BATCH = 16


def check_anny() -> None:
    """Refuse to start without the package."""
    if find_spec("anny") is None:
        raise InputError(f"Bodies need anny. {install_remedy('assets')}.")


def bake_bodies(count: int, seed: int) -> dict[str, np.ndarray]:
    """The arrays of `bodies.npz` without its garments. A larger count only adds bodies."""
    import anny
    import torch

    model = anny.Anny(
        rig="cmu_mb",
        topology="makehuman-full",
        phenotypes="all",
        skinning_method="lbs",
        phenotype_blendshapes="original",
    )
    low, high = np.transpose([_RANGES.get(name, (0, 1)) for name in model.phenotype_labels])
    rng = np.random.default_rng(seed)
    vertices: list[np.ndarray] = []
    joints: list[np.ndarray] = []
    while len(vertices) < count:
        shapes = torch.as_tensor(rng.uniform(low, high, (_BATCH, len(low))), dtype=model.dtype)
        rest = model(phenotype_kwargs=shapes)
        meshes, heads = (_y_up(rest[key].numpy()) for key in ("rest_vertices", "rest_bone_heads"))
        heights = np.ptp(meshes[:, :SKIN_VERTICES, 1], axis=1)
        kept = (heights >= _HEIGHT_METRES[0]) & (heights <= _HEIGHT_METRES[1])
        vertices.extend(meshes[kept])
        joints.extend(heads[kept])
    weights = dense_weights(
        model.vertex_bone_indices.numpy(), model.vertex_bone_weights.numpy(), model.bone_count
    )
    return {
        "verts": np.array(vertices[:count]),
        "joints": np.array(joints[:count]),
        "bones": np.array(model.bone_labels),
        "parents": np.array(model.bone_parents),
        "tris": model.get_triangular_faces().numpy().astype(np.int32),
        **strongest_weights(weights),
    }


def dense_weights(bones: np.ndarray, weights: np.ndarray, bone_count: int) -> np.ndarray:
    """Skinning weights (V, B) from each vertex's bones and their weights, both (V, K)."""
    dense = np.zeros((len(bones), bone_count))
    np.add.at(dense, (np.arange(len(bones))[:, None], bones), weights)
    return dense


def strongest_weights(dense: np.ndarray) -> dict[str, np.ndarray]:
    """`skin_idx` and `skin_w`, strongest first and summing to one, from weights (V, B)."""
    bones = np.argsort(-dense, axis=1, kind="stable")[:, :_BONES_A_VERTEX]
    weights = np.take_along_axis(dense, bones, axis=1)
    weights /= weights.sum(axis=1, keepdims=True)
    return {"skin_idx": bones.astype(np.uint8), "skin_w": weights.astype(np.float32)}


def _y_up(points: np.ndarray) -> np.ndarray:
    """anny's bodies have z up and face -y."""
    return (points[..., [0, 2, 1]] * (1, 1, -1)).astype(np.float32)
