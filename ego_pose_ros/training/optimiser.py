"""Muon for weight matrices and AdamW for the rest, as one optimiser.

`torch.optim.Muon` takes no convolutions and always computes in bfloat16, which most CPUs emulate.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ego_pose_ros.training.precision import has_bfloat16

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum (Jordan et al., 2024), scaled to share AdamW's learning rate."""

    def __init__(self, network: nn.Module, rate: float | Tensor, weight_decay: float) -> None:
        """With a `rate` that is a tensor on a GPU, steps can be recorded in a CUDA graph."""
        matrices: list[Tensor] = []
        others: list[Tensor] = []
        for name, parameter in network.named_parameters():
            dense = (
                name.endswith("weight") and parameter.ndim > 1 and min(parameter.shape[:2]) >= 16
            )
            if parameter.requires_grad:
                (matrices if dense else others).append(parameter)
        groups: list[dict[str, Any]] = [
            {"params": matrices, "weight_decay": weight_decay},
            {"params": others},
        ]
        recorded = isinstance(rate, Tensor) and rate.is_cuda
        super().__init__(
            groups, rate, (0.9, 0.98), weight_decay=0.0, capturable=recorded, fused=recorded
        )

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter once."""
        loss = closure() if closure else None
        group = self.param_groups[0]
        alike = defaultdict(list)
        for weight in group["params"]:
            rows, columns = sorted((len(weight), weight.numel() // len(weight)))
            alike[rows, (columns - 1).bit_length()].append(weight)
        with torch.no_grad():
            for weights in alike.values():
                self._update(weights, group["lr"], group["weight_decay"])
        super().step()
        return loss

    def _update(self, weights: list[Tensor], rate: Any, weight_decay: float) -> None:
        """Matrices of like shape go in one batch, padded with zeros, which stay zeros."""
        shapes = [sorted((len(weight), weight.numel() // len(weight))) for weight in weights]
        batch = weights[0].new_zeros(len(weights), *max(shapes))
        updates = []
        for weight, matrix, (rows, columns) in zip(weights, batch, shapes, strict=True):
            state, gradient = self.state[weight], weight.grad
            assert gradient is not None
            if not state:  # AdamW expects a step on loading
                state.update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
            state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
            update = matrix[:, :columns] if len(weight) == rows else matrix[:, :columns].T
            updates.append(update.unflatten(1, weight.shape[1:]))
            updates[-1].copy_(gradient.lerp_(state["momentum"], _MOMENTUM))
            weight.grad = None  # so that AdamW passes it over
        batch.copy_(_orthogonalised(batch)).mul_(rate)
        kept = 1 - rate * weight_decay
        for weight, update, (_, columns) in zip(weights, updates, shapes, strict=True):
            weight.mul_(kept).sub_(update, alpha=0.2 * columns**0.5)


def _orthogonalised(matrices: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    if has_bfloat16(matrices.device):
        matrices = matrices.bfloat16()
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=a)
    return matrices
