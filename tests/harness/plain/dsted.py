import torch
from torch import nn

from softgauge.models.dsted import Dsted


class PlainDenoisingGru(nn.Module):
    def __init__(self, inputs, hidden):
        super().__init__()
        self.w_d = nn.Linear(3 * inputs + hidden, inputs)
        self.w_r, self.w_z, self.w_h = (nn.Linear(hidden + inputs, hidden) for _ in range(3))

    def forward(self, window):
        mu, s = window.mean(dim=1), window.var(dim=1, correction=0)
        h, states = torch.zeros(len(window), self.w_h.out_features, device=window.device), []
        for t in range(window.shape[1]):
            x = window[:, t]
            k = torch.sigmoid(self.w_d(torch.cat([x, h, mu, s], dim=1)))
            d = x + k * (1 - mu) + (1 - k) * s
            r = torch.sigmoid(self.w_r(torch.cat([h, d], dim=1)))
            z = torch.sigmoid(self.w_z(torch.cat([h, d], dim=1)))
            h = (1 - z) * h + z * torch.tanh(self.w_h(torch.cat([r * h, d], dim=1)))
            states.append(h)
        return torch.stack(states, dim=1)


class PlainDsted(Dsted):
    """Attention and the decoder are plain already."""

    def __init__(self, config):
        super().__init__(config)
        self.denoising_layer = PlainDenoisingGru(config.inputs, config.hidden)
