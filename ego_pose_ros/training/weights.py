"""A model's torch weights, kept beside its ONNX files so that training can go on from them."""

from pathlib import Path

import safetensors.torch
from torch import nn

from ego_pose_ros.errors import InputError

WEIGHTS_FILE = "weights.safetensors"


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
        # Models of format 1 match no wrists. That part starts out with no effect.
        unlearnt = {k: v for k, v in named.state_dict().items() if ".use_matches." in k}
        named.load_state_dict(unlearnt | own)
    except (OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(
            f"Cannot take the {name} from {model / WEIGHTS_FILE} ({str(error).splitlines()[0]}). "
            "Start from a folder that `ego-pose train` wrote, or from a shipped model."
        ) from error
