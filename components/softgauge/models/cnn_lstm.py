"""The CNN-LSTM stockline detector. Equation numbers are those of its paper (docs/concepts/models.md)."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from softgauge.models.hardware import half_precision


@dataclass(frozen=True)
class CnnLstmConfig:
    samples: int = 1024
    radars: int = 8
    channels: tuple[int, ...] = (
        8,
        16,
        16,
        32,
        32,
    )  # five layers; the widths are our choice. With none, only the LSTM is left
    kernel: int = 7
    features: int = 64  # m
    hidden: int = 128
    layers: int = 3  # 0: the CNN alone
    dropout: float = 0.5
    discount: float = 0.5  # ρ


class PairMaximum(nn.Module):
    """Pooling by two along the height, in long contiguous runs. The library's own is five times slower."""

    def forward(self, image: Tensor) -> Tensor:
        if image.shape[2] % 2:
            image = image[:, :, :-1]
        even, odd = image.permute(0, 2, 3, 1).unflatten(1, (-1, 2)).unbind(2)
        highest: Tensor = even + (odd - even).relu()
        return highest.permute(0, 3, 1, 2)


class Encoder(nn.Module):
    """Sweeps to their masked features and classes.

    The sweeps are the columns of one image, since only two-dimensional layers have the fast channels-last kernels.
    """

    def __init__(self, config: CnnLstmConfig) -> None:
        super().__init__()
        blocks: list[nn.Module] = []
        for before, after in pairwise((1, *config.channels)):
            blocks += [
                nn.Conv2d(before, after, (config.kernel, 1), padding=(config.kernel // 2, 0), bias=False),  # Eq. 2
                nn.BatchNorm2d(after),  # Eq. 3
                PairMaximum(),  # before Eq. 4, which is monotonic: the same result, on half the values
                nn.LeakyReLU(0.2),
            ]
        length = config.samples >> len(config.channels)
        self.cnn = nn.Sequential(*blocks).to(memory_format=torch.channels_last)
        self.dense = nn.Linear((1, *config.channels)[-1] * length, config.features)
        self.classifier = nn.Linear(config.features + config.radars, 2)

    def forward(self, sweep: Tensor, radar: Tensor) -> tuple[Tensor, Tensor]:
        with half_precision(sweep, self.training):
            convolved = self.cnn(sweep.T[None, None].contiguous(memory_format=torch.channels_last))
        features = self.dense(
            convolved[0].permute(2, 1, 0).flatten(1).to(sweep.dtype)
        )  # (sweeps, samples) → (sweeps, m)
        logits = self.classifier(torch.cat([features, radar], dim=1))  # Eqs. 5–7, radar one-hot → (sweeps, 2)
        # By the predicted class, in training too, so that the decoder trains on the mistakes that it sees in service.
        normal = (logits[:, :1] >= logits[:, 1:]).to(features.dtype)
        return torch.cat([features * normal, radar], dim=1), logits


class Decoder(nn.Module):
    """A radar's encoded sweeps to a depth at every step."""

    def __init__(self, config: CnnLstmConfig) -> None:
        super().__init__()
        width = config.features + config.radars
        self.lstm = None
        if config.layers:
            self.lstm = nn.LSTM(width, config.hidden, config.layers, batch_first=True, dropout=config.dropout)
        self.head = nn.Linear(config.hidden if config.layers else width, 1)

    def forward(self, encoded: Tensor) -> Tensor:
        # (windows, T, m + R) → (windows, T, hidden), from zero states
        hidden = encoded if self.lstm is None else self.lstm(encoded)[0]
        depth: Tensor = self.head(hidden).squeeze(-1)  # (windows, T)
        return depth


class CnnLstm(nn.Module):
    def __init__(self, config: CnnLstmConfig) -> None:
        super().__init__()
        self.discount = config.discount
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.log_variances = nn.Parameter(torch.zeros(2))  # s1, s2
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.Linear):
                nn.init.trunc_normal_(module.weight, std=0.05, a=-0.1, b=0.1)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)

    def forward(self, sweeps: Tensor, radar: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
        """`windows` is (windows, T) positions in `sweeps`, so that a sweep in several of them is encoded once."""
        encoded, logits = self.encoder(sweeps, radar)
        return self.decoder(encoded[windows]), logits[windows]

    def loss(self, depth: Tensor, logits: Tensor, true_depth: Tensor, distorted: Tensor, weights: Tensor) -> Tensor:
        """Eq. 11, less its L2 term, which the optimiser applies. NaN marks a missing label."""
        regression = regression_loss(depth, true_depth, weights, self.discount)
        classification = classification_loss(logits, distorted, weights)
        s1, s2 = self.log_variances.clamp(-8, 8)
        total: Tensor = torch.exp(-s1) / 2 * regression + torch.exp(-s2) * classification + (s1 + s2) / 2
        return total


def regression_loss(depth: Tensor, truth: Tensor, weights: Tensor, discount: float) -> Tensor:
    """Eq. 9: the last step's squared error, plus ρ times the mean of the earlier ones'."""
    weights = weights * truth.isfinite()
    squared = (depth - truth.nan_to_num()) ** 2
    return _mean(squared[:, -1], weights[:, -1]) + discount * _mean(squared[:, :-1], weights[:, :-1])


def classification_loss(logits: Tensor, distorted: Tensor, weights: Tensor) -> Tensor:
    """Eq. 8: cross-entropy, averaged over the window."""
    entropy = functional.cross_entropy(logits.transpose(1, 2), distorted.nan_to_num().long(), reduction="none")
    return _mean(entropy, weights * distorted.isfinite())


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp_min(1e-12)
