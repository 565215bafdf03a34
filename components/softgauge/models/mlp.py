"""A few small gated perceptrons, trained side by side in one pass and averaged.

Plant tables are short and wide, and most columns are irrelevant. Learned gates on each input and each group of inputs,
under an L1 penalty, switch those off.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

GATE_SPEED = 4.0  # gates must close within a few hundred updates, and Adam moves every parameter alike


@dataclass(frozen=True)
class MlpConfig:
    groups: Sequence[int]  # of each input
    outputs: int
    hidden: int = 32
    dropout: float = 0.1
    members: int = 4


class StackedLinear(nn.Module):
    """One linear layer for each member."""

    def __init__(self, members: int, inputs: int, outputs: int, gain: float, offsets: float = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(members, inputs, outputs) * gain / math.sqrt(inputs))
        self.bias = nn.Parameter(torch.randn(members * outputs) * offsets)  # flat, so that weight decay skips it

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias.view(len(self.weight), 1, -1), inputs, self.weight)


class Mlp(nn.Module):
    groups: Tensor

    def __init__(self, config: MlpConfig) -> None:
        super().__init__()
        members, inputs, hidden = config.members, len(config.groups), config.hidden
        self.members = members
        self.register_buffer("groups", torch.tensor(config.groups))
        self.input_gates = nn.Parameter(torch.full((members * inputs,), 1 / GATE_SPEED))
        self.group_gates = nn.Parameter(torch.full((members * (max(config.groups) + 1),), 1 / GATE_SPEED))
        self.first = StackedLinear(members, inputs, 2 * hidden, gain=0.5, offsets=1.0)  # so it starts nearly linear
        self.second = StackedLinear(members, hidden, hidden, gain=1.0)
        self.head = StackedLinear(members, hidden, config.outputs, gain=0.0)  # training starts from "no change"
        self.skip = StackedLinear(members, inputs, config.outputs, gain=0.0)
        self.dropout = nn.Dropout(config.dropout)

    def each(self, inputs: Tensor) -> Tensor:
        """(members, batch, inputs), or one batch for all → (members, batch, outputs)."""
        by_group = self.group_gates.view(self.members, 1, -1).index_select(2, self.groups)
        gated = inputs * (GATE_SPEED**2 * self.input_gates.view(self.members, 1, -1) * by_group)
        switch, value = self.first(gated).chunk(2, dim=2)
        hidden = self.dropout(functional.silu(switch) * value)  # the gating models products, such as flow × time
        outputs: Tensor = self.head(hidden + functional.silu(self.second(hidden))) + self.skip(gated)
        return outputs

    def forward(self, inputs: Tensor) -> Tensor:
        return self.each(inputs.unsqueeze(0)).mean(dim=0)

    def openness(self) -> Tensor:
        return GATE_SPEED * (self.input_gates.abs().mean() + self.group_gates.abs().mean())
