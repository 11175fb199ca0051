"""The first paper's body masks: Segment Anything, prompted with the detector's 2D joints.

torch and the other libraries of the `sam` extra are imported only when a model is loaded.
"""

import pickle
import re
import zipfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ego_pose_ros.errors import InputError, install_remedy
from ego_pose_ros.records import BodyView

HUB_MODELS = ("facebook/sam-vit-base", "facebook/sam-vit-large", "facebook/sam-vit-huge")
_LIBRARIES = ("torch", "torchvision", "segment_anything", "safetensors", "huggingface_hub")
_SOURCES = (
    f"Give an official checkpoint such as sam_vit_b_01ec64.pth, or one of {', '.join(HUB_MODELS)}."
)
_VARIANT_OF_WIDTH = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}
_MIN_CONFIDENCE = 0.5
_PROMPT_SIZE = 256
_COARSE_LOGIT = 4
_PASSES = 2  # the second is prompted with the first one's mask
# From transformers' tensor names to segment-anything's, applied in order.
_RENAMES = (
    (r"^vision_encoder\.layers", "image_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.conv1", "neck.0"),
    (r"neck\.layer_norm1", "neck.1"),
    (r"neck\.conv2", "neck.2"),
    (r"neck\.layer_norm2", "neck.3"),
    (r"mask_embed\.conv1", "mask_downscaling.0"),
    (r"mask_embed\.layer_norm1", "mask_downscaling.1"),
    (r"mask_embed\.conv2", "mask_downscaling.3"),
    (r"mask_embed\.layer_norm2", "mask_downscaling.4"),
    (r"mask_embed\.conv3", "mask_downscaling.6"),
    (r"\.point_embed\.", ".point_embeddings."),
    (r".*positional_embedding", "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"(mlps\.\d|prediction_head)\.layers\.0", r"\1.layers.1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
    (r"layer_norm", "norm"),
)


def check_sam(source: str) -> None:
    """Refuse what would stop `SamSegmenter(source)`, as far as is known without loading it."""
    if missing := [name for name in _LIBRARIES if find_spec(name) is None]:
        raise InputError(f"SAM needs {', '.join(missing)}. {install_remedy('sam')}.")
    if source in HUB_MODELS:
        return
    path = Path(source).expanduser()
    if not path.is_file():
        raise InputError(f"The SAM model '{source}' is not a file or a known name. {_SOURCES}")
    if not zipfile.is_zipfile(path):
        raise InputError(f"{source} is not a torch checkpoint, or is cut short. {_SOURCES}")


class SamSegmenter:
    """Segments the wearer with SAM ViT-B, L or H, on a GPU when there is one.

    Args:
        source: An official checkpoint file, or one of `HUB_MODELS`, downloaded on first use.
    """

    def __init__(self, source: str) -> None:
        check_sam(source)
        import torch

        try:
            from segment_anything import SamPredictor
        except (ImportError, RuntimeError) as error:
            raise InputError(
                f"segment-anything does not load ({error}). "
                "Install torch and torchvision from matching builds."
            ) from error
        tensors = hub_tensors(source) if source in HUB_MODELS else _checkpoint_tensors(source)
        device = "cuda" if torch.cuda.is_available() else "cpu"
        self._predictor = SamPredictor(_build(tensors, source).to(device))

    def __call__(self, views: np.ndarray, body: BodyView) -> np.ndarray:
        """Masks (2, n, n), True on the wearer, of both virtual views: RGB uint8 (2, n, n, 3).

        A view in which no joint is seen has nothing to prompt with, and keeps the detector's mask.
        """
        sides = zip(views, body.joints, body.confidence, body.masks, strict=True)
        return np.stack([self._segment(*side) for side in sides])

    def _segment(
        self, view: np.ndarray, joints: np.ndarray, confidence: np.ndarray, coarse: np.ndarray
    ) -> np.ndarray:
        size = len(view)
        share = coarse.astype(np.float32)
        outline = cv2.resize(share, (size, size)) > 0.5
        points = (joints[confidence > _MIN_CONFIDENCE] + 1) * size / 2
        columns, rows = points.astype(int).clip(0, size - 1).T
        points = points[outline[rows, columns]]  # a joint beside the body would select the floor
        if not len(points):
            return outline
        self._predictor.set_image(view)
        # From joints alone, SAM picks one garment or limb. The coarse mask says what is meant.
        logits = (cv2.resize(share, (_PROMPT_SIZE, _PROMPT_SIZE))[None] * 2 - 1) * _COARSE_LOGIT
        for _ in range(_PASSES):
            masks, _, logits = self._predictor.predict(
                points, np.ones(len(points)), mask_input=logits, multimask_output=False
            )
        return masks[0]


def hub_tensors(name: str) -> dict[str, Any]:
    """The tensors of one of `HUB_MODELS`, under the names of the official checkpoints."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    try:
        tensors = load_file(hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # the hub, its HTTP client and safetensors share no base class
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"Cannot get {name} from Hugging Face ({cause}). "
            "Check the connection, or give an official checkpoint file."
        ) from error
    return {_official_name(key): tensor for key, tensor in tensors.items()}


def _official_name(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def _checkpoint_tensors(source: str) -> Any:
    import torch

    try:
        return torch.load(Path(source).expanduser(), map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise InputError(
            f"{source} is damaged, or holds more than plain tensors. {_SOURCES}"
        ) from error


def _build(tensors: Any, source: str) -> Any:
    """The variant that fits the tensors. Every weight comes from them, or none does."""
    from segment_anything import sam_model_registry

    try:
        variant = _VARIANT_OF_WIDTH[tensors["image_encoder.pos_embed"].shape[-1]]
        model = sam_model_registry[variant]()
        model.load_state_dict(tensors)
    except (LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"{source} does not hold the weights of SAM ViT-B, L or H. {_SOURCES}"
        ) from error
    return model
