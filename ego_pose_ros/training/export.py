"""Trained networks to the ONNX files that the tracker runs."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import Tensor, nn

from ego_pose_ros.files import staged
from ego_pose_ros.networks.detector import PairOutput
from ego_pose_ros.training.designs import AnyDetector
from ego_pose_ros.training.views import Example, Pairs

_LARGE_WEIGHTS = 30_000
_CALIBRATION_PAIRS = 64


class _OnePair(nn.Module):
    def __init__(self, detector: Any) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(part[0] for part in self.detector.pair(*(part[None] for part in inputs)))


class _Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds: Iterable[dict[str, np.ndarray]]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def export_detector(detector: AnyDetector, examples: Pairs | list[Example], path: Path) -> None:
    """Write a detector with int8 convolutions, calibrated on some of the examples."""
    chosen = np.random.default_rng(0).integers(2**31, size=min(len(examples), _CALIBRATION_PAIRS))
    # To `Pairs`, an index past the end stands for another augmentation.
    drawn = examples if isinstance(examples, list) else (examples[i] for i in chosen.tolist())
    pairs = [{name: pair[name] for name in detector.inputs} for pair in drawn]
    graph = to_onnx(_OnePair(detector), pairs[0], list(PairOutput._fields))
    nodes = list(graph.graph.node)
    head = max(index for index, node in enumerate(nodes) if node.op_type == "Conv")
    with tempfile.TemporaryDirectory() as scratch, staged(path) as draft:
        onnx.save(graph, Path(scratch) / "float.onnx")
        quantization.quantize_static(
            Path(scratch) / "float.onnx",
            draft,
            _Samples(pairs),
            op_types_to_quantize=["Conv", "Relu", "Add", "Resize"],
            # Rounding the heatmaps' logits and what follows would cost accuracy, and saves no time.
            nodes_to_exclude=[node.name for node in nodes[head:]],
            per_channel=True,
            # Seven-bit weights cannot overflow on x86 processors without VNNI.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.05},
        )


def export_lifter(lifter: nn.Module, window: dict[str, np.ndarray], path: Path) -> None:
    """Write the lifter for batches of one window, with its large matrices in int8.

    In a lifter that has no large ones, the quantiser takes them all.
    """
    graph = to_onnx(lifter, window, ["positions", "sigma"])
    used = {name for node in graph.graph.node for name in node.input}
    for unused in [wanted for wanted in graph.graph.input if wanted.name not in used]:
        graph.graph.input.remove(unused)  # the tracker computes only what is asked for
    large = {w.name for w in graph.graph.initializer if np.prod(w.dims) > _LARGE_WEIGHTS}
    names = [node.name for node in graph.graph.node if large & {*node.input}]
    del graph.graph.value_info[:]  # the quantiser transposes weights, and would contradict it
    with staged(path) as draft:
        quantization.quantize_dynamic(
            graph,
            draft,
            op_types_to_quantize=["MatMul"],
            nodes_to_quantize=names + [f"{name}_MatMul" for name in names],  # as it renames Gemm
            per_channel=True,
            reduce_range=True,
        )


def to_onnx(
    network: nn.Module, inputs: dict[str, np.ndarray], outputs: list[str]
) -> onnx.ModelProto:
    """The network in float32, for inputs of exactly these shapes."""
    program = torch.onnx.export(
        network.eval(),
        tuple(torch.from_numpy(value) for value in inputs.values()),
        input_names=list(inputs),
        output_names=outputs,
        opset_version=18,
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    # The exporter notes each operation's stack trace, with the paths of this computer.
    for part in (model.graph, *model.graph.node, *model.graph.value_info, *model.graph.initializer):
        del part.metadata_props[:]
    return model
