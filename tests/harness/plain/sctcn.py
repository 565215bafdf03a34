from itertools import pairwise

from torch import nn
from torch.nn.functional import pad


def causal(before, after, kernel, dilation):
    return [nn.ConstantPad1d(((kernel - 1) * dilation, 0), 0.0), nn.Conv1d(before, after, kernel, dilation=dilation)]


def activation(channels):
    return [nn.BatchNorm1d(channels), nn.LeakyReLU(0.3)]


class PlainSctcn(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config, kernel = config, config.kernel
        self.branches, self.shortcuts, self.sides = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        for level, (before, after) in enumerate(pairwise((1, *config.filters))):
            dilation, reduced = 2**level, round(after * config.ratio)
            first, second = (causal(inputs, after, kernel, dilation) for inputs in (before, after))
            self.branches.append(
                nn.Sequential(*first, nn.BatchNorm1d(after), nn.ReLU(), *second, nn.BatchNorm1d(after), nn.ReLU())
            )
            self.shortcuts.append(nn.Conv1d(before, after, 1))
            self.sides.append(
                nn.Sequential(
                    *activation(before),
                    *causal(before, after, kernel, dilation),
                    *activation(after),
                    nn.ConvTranspose1d(after, after, kernel),
                    nn.ConstantPad1d((0, 1 - kernel), 0.0),
                    nn.Conv1d(after, reduced, 1),
                    *activation(reduced),
                    *causal(reduced, reduced, kernel, dilation),
                    nn.Conv1d(reduced, after, 1),
                )
            )
        flat = config.filters[-1] * (config.loading + config.adjusting)
        self.dense = nn.Sequential(nn.Flatten(), nn.Dropout(config.dropout), nn.Linear(flat, config.features))
        self.head = nn.Linear(config.features, 1)

    def forward(self, point):
        loading, whole = point[:, None, : self.config.loading], point[:, None]
        for branch, shortcut, side in zip(self.branches, self.shortcuts, self.sides, strict=True):
            loading = shortcut(loading) + branch(loading)
            sided = side(whole)
            whole = pad(whole, (0, 0, 0, sided.shape[1] - whole.shape[1])) + sided
        features = self.dense((pad(loading, (0, self.config.adjusting)) + whole) / 2)
        return features, self.head(features).squeeze(1)
