"""ScTCN, the sided-composited temporal convolutional network. Equation numbers are its paper's (see docs/models.md).

As in the paper's equations, the convolutions run along one loading point's feature vector.
"""

from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class SctcnConfig:
    loading: int  # truck one-hot, then D, V, Q and T
    adjusting: int = 3  # H, ΔV and ΔQ
    filters: tuple[int, ...] = (64, 64, 128, 128)  # dilated by 1, 2, 4, 8
    kernel: int = 3
    ratio: float = 0.5  # b
    features: int = 13
    dropout: float = 0.1


class CausalConv(nn.Conv1d):
    """Eq. 4: each position sees itself and those before it."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(functional.pad(input, ((self.kernel_size[0] - 1) * self.dilation[0], 0)))


class ResidualBlock(nn.Module):
    """RB, Eq. 5: two dilated causal convolutions beside a 1 × 1 shortcut."""

    def __init__(self, before: int, after: int, kernel: int, dilation: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            CausalConv(before, after, kernel, dilation=dilation),
            nn.BatchNorm1d(after),
            nn.ReLU(),
            CausalConv(after, after, kernel, dilation=dilation),
            nn.BatchNorm1d(after),
            nn.ReLU(),
        )
        self.shortcut = nn.Conv1d(before, after, 1)

    def forward(self, inputs: Tensor) -> Tensor:
        total: Tensor = self.shortcut(inputs) + self.branch(inputs)  # (batch, channels, length)
        return total


class TransposedBlock(nn.Module):
    """TRB, Eq. 9: a pre-activated side branch beside a pure shortcut."""

    def __init__(self, before: int, after: int, kernel: int, dilation: int, ratio: float) -> None:
        super().__init__()
        reduced = max(round(after * ratio), 1)
        self.added_channels = after - before
        self.first = nn.Sequential(*_activation(before), CausalConv(before, after, kernel, dilation=dilation))
        self.transposed = nn.Sequential(*_activation(after), nn.ConvTranspose1d(after, after, kernel))  # Eq. 7
        self.reduce = nn.Conv1d(after, reduced, 1)  # Eq. 8
        self.second = nn.Sequential(*_activation(reduced), CausalConv(reduced, reduced, kernel, dilation=dilation))
        self.restore = nn.Conv1d(reduced, after, 1)
        self.overhang = kernel - 1

    def forward(self, inputs: Tensor) -> Tensor:
        widened = self.transposed(self.first(inputs))[:, :, : -self.overhang]  # cropped back to length
        side: Tensor = self.restore(self.second(self.reduce(widened)))
        return functional.pad(inputs, (0, 0, 0, self.added_channels)) + side  # zeros keep the shortcut pure


class Sctcn(nn.Module):
    def __init__(self, config: SctcnConfig) -> None:
        super().__init__()
        self.loading, self.adjusting = config.loading, config.adjusting
        stages = [(*widths, config.kernel, 2**level) for level, widths in enumerate(pairwise((1, *config.filters)))]
        self.residual = nn.Sequential(*(ResidualBlock(*stage) for stage in stages))
        self.transposed = nn.Sequential(*(TransposedBlock(*stage, config.ratio) for stage in stages))
        flat = config.filters[-1] * (config.loading + config.adjusting)
        self.dense = nn.Sequential(nn.Flatten(), nn.Dropout(config.dropout), nn.Linear(flat, config.features))
        self.head = nn.Linear(config.features, 1)

    def forward(self, point: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, loading + adjusting) → the features for LightGBM, and the mass that trains them."""
        inputs = point.unsqueeze(1)
        from_loading = functional.pad(self.residual(inputs[:, :, : self.loading]), (0, self.adjusting))  # Eq. 6
        features = self.dense((from_loading + self.transposed(inputs)) / 2)  # Eqs. 10, 11
        return features, self.head(features).squeeze(1)


def _activation(channels: int) -> list[nn.Module]:
    # The paper's "momentum 0.9, alpha 0.3" in Keras's terms.
    return [nn.BatchNorm1d(channels, momentum=0.1), nn.LeakyReLU(0.3)]
