"""A model's torch weights, kept beside its ONNX files so that training can go on from them."""

from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from ego_pose_ros.errors import InputError
from ego_pose_ros.networks.lifter import Lifter
from ego_pose_ros.records import WINDOW_FRAMES

WEIGHTS_FILE = "weights.safetensors"
# Earlier models lack these parts. As they start out, they leave the joints as they are.
_SINCE_FORMAT_4 = ("detector.refine.", "detector.describe")


def save_weights(networks: dict[str, nn.Module], model: Path) -> None:
    """Write named networks into a model's folder, in half precision."""
    state = nn.ModuleDict(networks).state_dict()
    halved = {k: (v.half() if v.is_floating_point() else v).contiguous() for k, v in state.items()}
    (model / WEIGHTS_FILE).write_bytes(safetensors.torch.save(halved))


def load_weights(name: str, network: nn.Module, model: Path) -> None:
    """Give a network the weights that a model's folder has under its name."""
    try:
        state = safetensors.torch.load_file(model / WEIGHTS_FILE)
        own = {key: value for key, value in state.items() if key.startswith(f"{name}.")}
        named = nn.ModuleDict({name: network})
        unlearnt = {k: v for k, v in named.state_dict().items() if k.startswith(_SINCE_FORMAT_4)}
        if name == "lifter" and isinstance(network, Lifter) and "detector.describe" not in state:
            own = _from_format_3(own, named.state_dict())
        named.load_state_dict(unlearnt | own)
    except (KeyError, OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(
            f"Cannot take the {name} from {model / WEIGHTS_FILE} ({str(error).splitlines()[0]}). "
            "Start from a folder that `ego-pose train` wrote, or from a shipped model."
        ) from error


def _from_format_3(old: dict[str, Tensor], fresh: dict[str, Tensor]) -> dict[str, Tensor]:
    """An earlier default lifter's weights, widened so that it gives the same joints.

    It takes no descriptors, and fewer features. That of format 1 matches no wrists either.
    """
    new = {key: value for key, value in fresh.items() if ".use_matches." in key} | old
    for key in ("lifter.fuse_views.weight", "lifter.fuse_views.bias"):
        rows = new.pop(key.replace("views.", "views.1."))
        new[key] = torch.cat([rows, fresh[key][len(rows) :]])
    for key in [key for key in new if key.startswith("lifter.encode_")]:
        _, part, layer, kind = key.split(".")
        new[f"lifter.{part}.{int(layer) - 1}.{kind}"] = new.pop(key)
    for part, groups in (
        ("encode_joint.0", 1),
        ("encode_pose.0", 1),
        ("adapt_queries", WINDOW_FRAMES),
    ):
        key = f"lifter.{part}.weight"
        columns, wanted = (state[key].unflatten(1, (groups, -1)) for state in (new, fresh))
        new[key] = nn.functional.pad(columns, (0, wanted.shape[2] - columns.shape[2])).flatten(1)
    for key in ("lifter.head.1.weight", "lifter.head.1.bias"):
        new[key] = torch.cat([new[key][:3] / 2, new[key][3:]])  # its shifts were half the size
    return new
