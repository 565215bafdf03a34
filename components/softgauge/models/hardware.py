"""Where networks train, and in which precision. Stored models always score on the processor, in float32."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from torch import Tensor

from softgauge.core.arrays import Floats

_generators = threading.RLock()


@cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """torch has one generator a device for the whole process. So threads take turns, and it is put back after."""
    gpus = [torch.cuda.current_device()] if device().type == "cuda" else []
    with _generators, torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        before, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
        try:
            yield
        finally:
            torch.backends.cudnn.deterministic = before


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
