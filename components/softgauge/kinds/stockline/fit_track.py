"""Trains what all of a stockline's tabular trials share: the echo finder, and the classifier of distorted sweeps."""

import hashlib
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from softgauge.candidates.fit_mlp import fit_mlp
from softgauge.candidates.networks import attach
from softgauge.candidates.regression import ROWS_AT_ONCE
from softgauge.core.arrays import Ints, in_parts, sample
from softgauge.core.early_stopping import Whole
from softgauge.core.sensor import Training, require_examples
from softgauge.kinds.stockline.bands import Bands
from softgauge.kinds.stockline.echoes import SWEEPS_AT_ONCE, Echoes
from softgauge.kinds.stockline.radar import Radars, radar_numbers
from softgauge.kinds.stockline.track import TrackFeatures
from softgauge.models.echo_finder import EchoFinder, place_loss
from softgauge.models.hardware import tensor
from softgauge.models.training import Recipe, shuffled, train

MOST_CELLS = 2_500_000  # sweeps × bins that the finder learns from
MOST_CLASSIFIED = 50_000
BATCH, EPOCHS = 128, 8
FEWEST_UPDATES = 150
UPDATES_PER_BUDGET_SECOND = 25  # about a seventh of the budget. A fixed count gives every worker the same model
CLASSIFIER = {"hidden": 32, "dropout": 0.1, "length": 1.2, "closing": 0.03, "weight_decay": 0.3}


def fit_track(radars: Radars, budget: float | None, training: Training) -> TrackFeatures:
    rows, flags = training.rows, training.labels.flags
    assert flags is not None
    most_updates = max(int((budget or 1e6) * UPDATES_PER_BUDGET_SECOND), FEWEST_UPDATES)
    echoes = _fit_echoes(radars, most_updates, training)
    count = TrackFeatures(echoes=echoes, count=0).design(rows, np.arange(1)).matrix.shape[1]
    features = TrackFeatures(echoes=echoes, count=count)
    flagged = sample(
        np.flatnonzero(training.allowed & np.isfinite(flags)), min(MOST_CLASSIFIED, most_updates * BATCH // 4)
    )
    require_examples(flagged)
    matrix = np.concatenate([features.lesson(rows, part).matrix for part in in_parts(flagged, ROWS_AT_ONCE)])
    classifier = fit_mlp(
        matrix, flags[flagged, None], np.ones(len(flagged)), np.arange(count), CLASSIFIER, training.seed, Whole(), True
    )
    return TrackFeatures(echoes=echoes, count=count, classifier=classifier)


def _fit_echoes(radars: Radars, most_updates: int, training: Training) -> Echoes:
    rows, depth, flags = training.rows, training.labels.values[:, 0], training.labels.flags
    assert flags is not None
    train_rows: Ints = np.flatnonzero(training.allowed & np.isfinite(depth))
    require_examples(train_rows)
    bands = Bands.of(radars, rows, train_rows, depth)
    train_rows = sample(train_rows, min(MOST_CELLS // bands.width, most_updates * BATCH // 2))
    slot, parts = bands.slots(radar_numbers(rows)[train_rows]), in_parts(np.arange(len(train_rows)), SWEEPS_AT_ONCE)
    described = (bands.channels(radars.sweeps(rows)[train_rows[part]], slot[part]) for part in parts)
    band, summary = (torch.cat([*map(tensor, values)]) for values in zip(*described, strict=True))
    true_bin, distorted = tensor(radars.to_bins(depth[train_rows]) - bands.start[slot]), tensor(flags[train_rows])

    def loss(finder: EchoFinder, batch: Ints) -> Tensor:
        drawn = torch.from_numpy(batch).to(band.device)
        place, logit = finder(band[drawn], summary[drawn])
        misjudged = functional.binary_cross_entropy_with_logits(logit, distorted[drawn].nan_to_num(), reduction="none")
        return (place_loss(place, true_bin[drawn]) + misjudged * distorted[drawn].isfinite()).mean()

    recipe = Recipe(
        build=partial(EchoFinder, band.shape[1], summary.shape[1]),
        epoch=partial(shuffled, np.arange(len(train_rows)), BATCH),
        loss=loss,
        updates=int(np.clip(EPOCHS * len(train_rows) // BATCH, FEWEST_UPDATES, most_updates)),
        learning_rate=1.5e-2,
        weight_decay=0.03,
        decoupled=True,
    )
    finder = train(recipe, training.seed, Whole())
    weights = b"".join(parameter.detach().numpy().tobytes() for parameter in finder.parameters())
    digest = hashlib.sha256(weights + bands.model_dump_json().encode()).hexdigest()[:16]
    return Echoes(bands=bands, finder=attach(finder, band[:2].cpu().numpy(), summary[:2].cpu().numpy()), digest=digest)
