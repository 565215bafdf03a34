"""Finds the burden's echo in a stretch of one sweep's spectrum.

It only convolves and pools, so what it learns at one depth holds at every other.
"""

import torch
from torch import Tensor, nn


class EchoFinder(nn.Module):
    def __init__(self, channels: int, summaries: int, width: int = 28) -> None:
        super().__init__()
        self.along_range = nn.Sequential(
            nn.Conv1d(channels, width, 7, padding=3),
            nn.SiLU(),
            nn.Conv1d(width, width, 5, padding=4, dilation=2),
            nn.SiLU(),
            nn.Conv1d(width, width, 3, padding=1),
            nn.SiLU(),
        )
        self.place = nn.Conv1d(width, 1, 1)
        self.classifier = nn.Sequential(nn.Linear(2 * width + summaries, 32), nn.SiLU(), nn.Linear(32, 1))

    def forward(self, band: Tensor, summary: Tensor) -> tuple[Tensor, Tensor]:
        """(sweeps, channels, bins) → each bin's log probability of being the burden's, and the logit of distortion."""
        hidden = self.along_range(band)
        place = self.place(hidden)[:, 0].log_softmax(dim=1)
        at_echo = (hidden * place.exp().unsqueeze(1)).sum(dim=2)
        return place, self.classifier(torch.cat([at_echo, hidden.amax(dim=2), summary], dim=1))[:, 0]


def place_loss(place: Tensor, true_bin: Tensor) -> Tensor:
    """Cross-entropy with the true position split between its two bins, which gives a resolution finer than a bin."""
    bins = torch.arange(place.shape[1], device=place.device)
    return -((1 - (bins - true_bin.unsqueeze(1)).abs()).relu() * place).sum(dim=1)
