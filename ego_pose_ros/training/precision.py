"""Mixed precision, on hardware where it is faster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether it computes in bfloat16 itself. Most CPUs emulate it, slowly."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported()
    return torch.cpu.get_capabilities().get("avx512_bf16", False)


@contextmanager
def mixed_precision(device: torch.device, convolutional: bool) -> Iterator[None]:
    """Compute in bfloat16 where the device has it. A CPU gains only on convolutional networks."""
    on_cpu = device.type == "cpu"
    half = has_bfloat16(device) and (convolutional or not on_cpu)
    depthwise = _WholeDepthwise() if half and on_cpu else nullcontext()
    with torch.autocast(device.type, torch.bfloat16, half), depthwise:
        yield


class _WholeDepthwise(TorchFunctionMode):
    """Keeps depthwise convolutions in float32. In bfloat16 their gradients take 15 times longer."""

    def __torch_function__(
        self, func: Callable, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is torch.conv2d and args[-1] > 1:
            with torch.autocast("cpu", enabled=False):
                return func(args[0].float(), *args[1:]).to(args[0].dtype)
        return func(*args, **kwargs or {})
