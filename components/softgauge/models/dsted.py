"""DSTED, the denoising spatial–temporal encoder–decoder. Equation numbers are its paper's (docs/concepts/models.md)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class DstedConfig:
    inputs: int  # m; the target's own past is the first
    horizon: int = 3
    hidden: int = 20
    dropout: float = 0.1
    # The paper's ablations.
    denoise: bool = True  # False leaves a plain GRU
    temporal: bool = True  # False leaves the encoder's last state as the context
    spatial: bool = True


class DenoisingGru(nn.Module):
    def __init__(self, inputs: int, hidden: int, denoise: bool = True) -> None:
        super().__init__()
        self.hidden = hidden
        self.denoise = denoise
        # W_d in two parts: what does not depend on the state is multiplied once a window, not once a step.
        self.balance_from_window = nn.Linear(3 * inputs, inputs)
        self.balance_from_state = nn.Linear(hidden, inputs, bias=False)
        self.gates = nn.Linear(hidden + inputs, 2 * hidden)  # W_r and W_z
        self.proposal = nn.Linear(hidden + inputs, hidden)

    def forward(self, window: Tensor) -> Tensor:
        mean = window.mean(dim=1)  # (batch, T, m) → (batch, m)
        variance = ((window - mean.unsqueeze(1)) ** 2).mean(dim=1)
        guidance = torch.cat([mean, variance], dim=1).unsqueeze(1).expand(-1, window.shape[1], -1)  # Eq. 1
        balance = self.balance_from_window(torch.cat([window, guidance], dim=2))
        fluctuating = window + variance.unsqueeze(1)
        contrast = 1 - mean - variance

        state = window.new_zeros(window.shape[0], self.hidden)
        states = []
        for reading, base, from_window in zip(window.unbind(1), fluctuating.unbind(1), balance.unbind(1), strict=True):
            denoised = reading
            if self.denoise:
                k = torch.sigmoid(from_window + self.balance_from_state(state))  # Eq. 4
                denoised = base + k * contrast  # Eqs. 2, 3, 5 and 6: x + k(1 − μ) + (1 − k)s
            reset, update = torch.sigmoid(self.gates(torch.cat([state, denoised], dim=1))).chunk(2, dim=1)  # Eqs. 7, 8
            proposed = torch.tanh(self.proposal(torch.cat([reset * state, denoised], dim=1)))  # Eq. 9
            state = state + update * (proposed - state)  # Eq. 10
            states.append(state)
        return torch.stack(states, dim=1)  # (batch, T, hidden)


class TemporalAttention(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.compare = nn.Linear(2 * hidden, hidden)
        self.score = nn.Linear(hidden, 1, bias=False)
        self.merge = nn.Linear(2 * hidden, hidden)

    def forward(self, encoded: Tensor, state: Tensor) -> Tensor:
        pairs = torch.cat([encoded, state.unsqueeze(1).expand_as(encoded)], dim=2)  # (batch, T, 2·hidden)
        attention = self.score(torch.tanh(self.compare(pairs))).softmax(dim=1)  # Eqs. 11, 12
        summary = (attention * encoded).sum(dim=1)  # Eq. 13
        return torch.tanh(self.merge(torch.cat([summary, state], dim=1)))  # Eq. 14 → (batch, n)


class SpatialAttention(nn.Module):
    def __init__(self, latent: int) -> None:
        super().__init__()
        self.latent = latent
        self.compare = nn.Linear(latent + 1, latent)
        self.score = nn.Linear(latent, latent, bias=False)

    def forward(self, context: Tensor, target: Tensor) -> Tensor:
        scores: Tensor = self.score(torch.tanh(self.compare(torch.cat([context, target], dim=1))))  # Eq. 15
        # Eqs. 16, 17, times n: uniform attention then leaves the latent variables unchanged.
        return scores.softmax(dim=1) * context * self.latent


class Dsted(nn.Module):
    """Two encoder layers, of which the first denoises, and two decoder layers."""

    def __init__(self, config: DstedConfig) -> None:
        super().__init__()
        self.horizon = config.horizon
        self.denoising_layer = DenoisingGru(config.inputs, config.hidden, config.denoise)
        self.plain_layer = nn.GRU(config.hidden, config.hidden, batch_first=True)
        self.temporal = TemporalAttention(config.hidden) if config.temporal else None
        self.spatial = SpatialAttention(config.hidden) if config.spatial else None
        self.lower_decoder = nn.GRUCell(config.hidden + 1, config.hidden)
        self.upper_decoder = nn.GRUCell(config.hidden, config.hidden)
        self.dropout = nn.Dropout(config.dropout)
        self.head = nn.Linear(config.hidden, 1)
        nn.init.zeros_(self.head.weight)  # training starts from "no change", the naive rule
        nn.init.zeros_(self.head.bias)

    def forward(self, window: Tensor, teacher: Tensor | None = None) -> Tensor:
        """(batch, T, m), min-max scaled → (batch, horizon). `teacher` is the true future, for training only."""
        denoised = self.denoising_layer(window)
        encoded, _ = self.plain_layer(denoised)
        lower, upper = denoised[:, -1], encoded[:, -1]
        previous = window[:, -1, :1]
        forecasts = []
        for step in range(self.horizon):
            context = encoded[:, -1] if self.temporal is None else self.temporal(encoded, upper)
            latent = context if self.spatial is None else self.spatial(context, previous)
            lower = self.lower_decoder(torch.cat([latent, previous], dim=1), lower)
            upper = self.upper_decoder(lower, upper)
            # A linear change, where the paper has a ReLU level that could never fall below the training minimum.
            forecasts.append(previous + self.head(self.dropout(upper)))
            previous = forecasts[-1] if teacher is None else teacher[:, step : step + 1]
        return torch.cat(forecasts, dim=1)


def forecast_loss(forecast: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    """Eq. 18, less its L2 term, which the optimiser applies."""
    return (((forecast - truth) ** 2).mean(dim=1) * weights).sum() / weights.sum()
