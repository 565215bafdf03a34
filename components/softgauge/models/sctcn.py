"""ScTCN, the sided-composited temporal convolutional network, with its paper's equation numbers.

The paper is named in docs/concepts/models.md.

As in the paper's equations, the convolutions run along one loading point's feature vector. That is short, so every
tensor here is (length, batch, channels): a tap is then one matrix product on a contiguous slice, with no padding.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from softgauge.models.hardware import half_precision


@dataclass(frozen=True)
class SctcnConfig:
    loading: int  # truck one-hot, then D, V, Q and T
    adjusting: int = 3  # H, ΔV and ΔQ
    filters: tuple[int, ...] = (64, 64, 128, 128)
    kernel: int = 3
    growth: int = 2  # of the dilation from block to block: 1, 2, 4, 8
    ratio: float | None = 0.5  # b. None leaves out the reducing convolution
    features: int = 13
    dropout: float = 0.1
    # The paper's ablations.
    residual_branch: bool = True
    side_branch: bool = True  # without it, the RBs read the whole vector: a TCN
    transposed: bool = True
    shortcuts: bool = True  # of the RBs


class _Taps(torch.autograd.Function):
    """Eq. 4. Written out, because autograd would fill a tensor with zeros for each slice."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, taps: Tensor, bias: Tensor, dilation: int) -> Tensor:
        context.save_for_backward(inputs, taps)
        context.shifts = list(enumerate(range(0, len(inputs), dilation)))[1 : len(taps)]
        outputs = functional.linear(inputs, taps[0].T, bias)
        for tap, shift in context.shifts:
            outputs[shift:].flatten(0, 1).addmm_(inputs[:-shift].flatten(0, 1), taps[tap])
        return outputs

    @staticmethod
    def backward(context: Any, *given: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (inputs, taps), slope = context.saved_tensors, given[0].contiguous()
        of_inputs, of_taps = slope @ taps[0].T, torch.zeros_like(taps)
        of_taps[0] = inputs.flatten(0, 1).T @ slope.flatten(0, 1)
        for tap, shift in context.shifts:
            of_inputs[:-shift].flatten(0, 1).addmm_(slope[shift:].flatten(0, 1), taps[tap].T)
            of_taps[tap] = inputs[:-shift].flatten(0, 1).T @ slope[shift:].flatten(0, 1)
        return of_inputs, of_taps, slope.flatten(0, 1).sum(dim=0), None


class CausalConv(nn.Module):
    """Eq. 4: each position sees itself, and those 1, 2, … dilations before it."""

    def __init__(self, before: int, after: int, kernel: int = 1, dilation: int = 1) -> None:
        super().__init__()
        bound, self.dilation = 1 / math.sqrt(before * kernel), dilation
        self.taps = nn.Parameter(torch.empty(kernel, before, after).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(after).uniform_(-bound, bound))

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training:  # in a form that ONNX can hold
            padded = functional.pad(inputs.permute(1, 2, 0), ((len(self.taps) - 1) * self.dilation, 0))
            kernels = self.taps.flip(0).permute(2, 1, 0)
            return functional.conv1d(padded, kernels, self.bias, dilation=self.dilation).permute(2, 0, 1)
        place = inputs.device.type
        precision = torch.get_autocast_dtype(place) if torch.is_autocast_enabled(place) else inputs.dtype
        given = (values.to(precision) for values in (inputs.contiguous(), self.taps, self.bias))
        outputs: Tensor = _Taps.apply(*given, self.dilation)
        return outputs


class Norm(nn.BatchNorm1d):
    """Its default momentum is the paper's 0.9, in Keras's terms."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(0, 1)).view_as(input)


class ResidualBlock(nn.Module):
    """RB, Eq. 5: two dilated causal convolutions beside a 1 × 1 shortcut."""

    def __init__(self, before: int, after: int, dilation: int, config: SctcnConfig) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *(CausalConv(before, after, config.kernel, dilation), Norm(after), nn.ReLU(inplace=True)),
            *(CausalConv(after, after, config.kernel, dilation), Norm(after), nn.ReLU(inplace=True)),
        )
        self.shortcut = CausalConv(before, after) if config.shortcuts else None

    def forward(self, inputs: Tensor) -> Tensor:
        branch: Tensor = self.branch(inputs)
        return branch if self.shortcut is None else branch + self.shortcut(inputs)


class TransposedBlock(nn.Module):
    """TRB, Eq. 9: a pre-activated side branch beside a pure shortcut."""

    def __init__(self, before: int, after: int, dilation: int, config: SctcnConfig) -> None:
        super().__init__()
        reduced = after if config.ratio is None else max(round(after * config.ratio), 1)
        self.added_channels = after - before
        self.first = _activated(before, CausalConv(before, after, config.kernel, dilation))
        # Eq. 7. With stride 1, and cropped back to length, a transposed convolution is a causal one.
        self.transposed = (
            _activated(after, CausalConv(after, after, config.kernel)) if config.transposed else nn.Identity()
        )
        self.reduce = nn.Identity() if config.ratio is None else CausalConv(after, reduced)  # Eq. 8
        self.second = _activated(reduced, CausalConv(reduced, reduced, config.kernel, dilation))
        self.restore = nn.Identity() if config.ratio is None else CausalConv(reduced, after)

    def forward(self, inputs: Tensor) -> Tensor:
        side: Tensor = self.restore(self.second(self.reduce(self.transposed(self.first(inputs)))))
        shortcut = (
            functional.pad(inputs, (0, self.added_channels)) if self.added_channels else inputs
        )  # zero padding keeps the shortcut free of weights
        return shortcut.to(side.dtype) + side


class Sctcn(nn.Module):
    def __init__(self, config: SctcnConfig) -> None:
        super().__init__()
        self.config = config

        def stack(block: Callable[[int, int, int, SctcnConfig], nn.Module]) -> nn.Sequential:
            widths = enumerate(pairwise((1, *config.filters)))
            return nn.Sequential(
                *(block(before, after, config.growth**level, config) for level, (before, after) in widths)
            )

        self.residual = stack(ResidualBlock) if config.residual_branch else None
        self.side = stack(TransposedBlock) if config.side_branch else None
        flat = config.filters[-1] * (config.loading + config.adjusting)
        self.dense = nn.Sequential(nn.Flatten(), nn.Dropout(config.dropout), nn.Linear(flat, config.features))
        self.head = nn.Linear(config.features, 1)

    def convolved(self, point: Tensor) -> Tensor:
        """(batch, length) → (batch, length, channels)."""
        inputs, config, branches = point.T.unsqueeze(2), self.config, []
        with half_precision(point, self.training):
            if self.side is not None:
                branches.append(self.side(inputs))
            if self.residual is not None and self.side is not None:  # Eq. 6
                branches.append(
                    functional.pad(self.residual(inputs[: config.loading]), (0, 0, 0, 0, 0, config.adjusting))
                )
            elif self.residual is not None:
                branches.append(self.residual(inputs))
        averaged: Tensor = sum(branches[1:], branches[0]) / len(branches)  # Eq. 10
        return averaged.transpose(0, 1).to(point.dtype)

    def forward(self, point: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, loading + adjusting) → the features for LightGBM, and the mass that trains them."""
        features = self.dense(self.convolved(point))  # Eq. 11
        return features, self.head(features).squeeze(1)


def _activated(channels: int, layer: nn.Module) -> nn.Module:
    return nn.Sequential(Norm(channels), nn.LeakyReLU(0.3, inplace=True), layer)  # the paper's "alpha 0.3"
