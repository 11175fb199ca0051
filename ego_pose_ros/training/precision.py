"""Mixed precision, on hardware where it is faster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


@contextmanager
def mixed_precision(device: torch.device, convolutional: bool) -> Iterator[None]:
    """Compute in bfloat16 where the device has it. A CPU gains only on convolutional networks."""
    if device.type == "cuda":
        with torch.autocast("cuda", torch.bfloat16, torch.cuda.is_bf16_supported()):
            yield
    elif convolutional and torch.cpu.get_capabilities().get("avx512_bf16"):
        with torch.autocast("cpu", torch.bfloat16), _WholeDepthwise():
            yield
    else:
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
