"""Where networks train, and in which precision. Stored models always score on the processor, in float32."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from softgauge.core.arrays import Floats


@cache
def device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.backends.cudnn.deterministic = True
    return torch.device("cuda")


def tensor(values: Floats, place: torch.device | None = None) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=np.float32)).to(place or device())


def half_precision(inputs: Tensor, training: bool) -> torch.autocast:
    """bfloat16 for wide layers, in training only, and only where the hardware has it: emulated, it is slower."""
    return torch.autocast(inputs.device.type, torch.bfloat16, enabled=training and _has_bfloat16(inputs.device.type))


@cache
def _has_bfloat16(kind: str) -> bool:
    if kind == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return any(torch.cpu.get_capabilities().get(feature) for feature in ("avx512_bf16", "amx_bf16"))
