from itertools import pairwise

import torch
from torch import nn

from softgauge.models.cnn_lstm import CnnLstm


class PlainEncoder(nn.Module):
    def __init__(self, config):
        super().__init__()
        layers = []
        for before, after in pairwise((1, *config.channels)):
            convolution = nn.Conv1d(before, after, config.kernel, padding="same", bias=False)
            layers += [convolution, nn.BatchNorm1d(after), nn.LeakyReLU(0.2), nn.MaxPool1d(2)]
        flat = config.channels[-1] * (config.samples >> len(config.channels))
        self.cnn = nn.Sequential(*layers, nn.Flatten(), nn.Linear(flat, config.features))
        self.classifier = nn.Linear(config.features + config.radars, 2)
        for weight in (parameter for parameter in self.parameters() if parameter.dim() > 1):
            nn.init.trunc_normal_(weight, std=0.05, a=-0.1, b=0.1)

    def forward(self, sweep, radar):
        features = self.cnn(sweep[:, None])
        logits = self.classifier(torch.cat([features, radar], dim=1))
        return torch.cat([features * (logits.argmax(dim=1, keepdim=True) == 0), radar], dim=1), logits


class PlainCnnLstm(CnnLstm):
    """The decoder and the loss are plain already."""

    def __init__(self, config):
        super().__init__(config)
        self.encoder = PlainEncoder(config)

    def forward(self, sweeps, radar, windows):
        encoded, logits = self.encoder(sweeps[windows.flatten()], radar[windows.flatten()])
        return self.decoder(encoded.unflatten(0, windows.shape)), logits.unflatten(0, windows.shape)
