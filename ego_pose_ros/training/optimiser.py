"""Muon for weight matrices and AdamW for the rest, as one optimiser.

`torch.optim.Muon` takes no convolutions and always computes in bfloat16, which most CPUs emulate.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ego_pose_ros.training.precision import has_bfloat16

_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum (Jordan et al., 2024), scaled to share AdamW's learning rate."""

    def __init__(self, network: nn.Module, rate: float, weight_decay: float) -> None:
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
        super().__init__(groups, rate, betas=(0.9, 0.98), weight_decay=0.0)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter once."""
        loss = closure() if closure else None
        group = self.param_groups[0]
        with torch.no_grad():
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                self.state[weight].setdefault("step", torch.zeros(()))  # AdamW expects one on load
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                update = _orthogonalised(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(
                    update.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5
                )
                weight.grad = None  # so that AdamW passes it over
        super().step()
        return loss


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    if has_bfloat16(matrix.device):
        matrix = matrix.bfloat16()
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
