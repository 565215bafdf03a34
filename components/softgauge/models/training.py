"""The one training loop for all networks."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from softgauge.core.arrays import Ints
from softgauge.core.early_stopping import UPDATES_PER_STEP, EarlyStopping
from softgauge.models.hardware import device, repeatable

FINAL_RATE = 0.02


@dataclass(frozen=True)
class Recipe[Net: nn.Module]:
    build: Callable[[], Net]
    epoch: Callable[[np.random.Generator], list[Ints]]  # one pass over the data, as batches of row numbers
    loss: Callable[[Net, Ints], Tensor]
    updates: int
    learning_rate: float
    weight_decay: float = 0.0
    decoupled: bool = False  # shrinks the weights directly (AdamW), where the papers add an L2 term to the loss
    validation_rmse: Callable[[Net], float] | None = None  # without it, the last state is kept


class Adam:
    """torch's function, with its state. Its class imports the compiler: a second's wait, and triton's noise at exit."""

    def __init__(self, parameters: list[nn.Parameter], weight_decay: float = 0.0, decoupled: bool = False) -> None:
        self._weight_decay, self._decoupled = weight_decay, decoupled
        self._state = [
            (p, torch.zeros_like(p), torch.zeros_like(p), torch.zeros((), device=p.device)) for p in parameters
        ]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        if used := [(p, p.grad, *rest) for p, *rest in self._state if p.grad is not None]:
            parameters, gradients, means, squares, steps = map(list, zip(*used, strict=True))
            adam(
                parameters, gradients, means, squares, [], steps,
                fused=True, decoupled_weight_decay=self._decoupled, amsgrad=False, beta1=0.9, beta2=0.999, lr=rate,
                weight_decay=self._weight_decay, eps=1e-8, maximize=False,
            )  # fmt: skip


def train[Net: nn.Module](recipe: Recipe[Net], seed: int, stopping: EarlyStopping) -> Net:
    """Adam with a decaying rate. Returns the network on the processor, as it was at the step that `stopping` kept."""
    with repeatable(seed):
        return _train(recipe, seed, stopping)


def _train[Net: nn.Module](recipe: Recipe[Net], seed: int, stopping: EarlyStopping) -> Net:
    network = recipe.build().to(device())
    parameters = list(network.parameters())
    # Decaying biases, norms or the loss's own weights would shift the model rather than smooth it.
    optimisers = [
        Adam([p for p in parameters if p.dim() > 1], recipe.weight_decay, recipe.decoupled),
        Adam([p for p in parameters if p.dim() <= 1]),
    ]
    batches = _endless(recipe.epoch, np.random.default_rng(seed))
    kept = copy.deepcopy(network.state_dict())
    check = partial(recipe.validation_rmse, network) if recipe.validation_rmse else None

    for step in stopping.steps(max(recipe.updates // UPDATES_PER_STEP, 1)):
        network.train()
        rate = recipe.learning_rate * _decay(step, stopping.total)
        for _ in range(UPDATES_PER_STEP):
            network.zero_grad()
            recipe.loss(network, next(batches)).backward()
            nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
            for optimiser in optimisers:
                optimiser.step(rate)
        network.eval()
        if stopping.keeps(check):
            kept = copy.deepcopy(network.state_dict())

    network.load_state_dict(kept)
    return network.cpu().eval()


def shuffled(items: Ints, batch: int, random: np.random.Generator) -> list[Ints]:
    """Batches of near-equal size: a last batch of one row would break batch normalisation."""
    return np.array_split(random.permutation(items), max(len(items) // batch, 1))


def _decay(step: int, total: int) -> float:
    return FINAL_RATE + (1 - FINAL_RATE) * (1 + math.cos(math.pi * (step - 1) / total)) / 2


def _endless(epoch: Callable[[np.random.Generator], list[Ints]], random: np.random.Generator) -> Iterator[Ints]:
    while True:
        yield from epoch(random)
