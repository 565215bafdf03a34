"""What the labels alone predict, with no input: their mean, the last one, and running means."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Mask
from softgauge.core.label_delay import LabelDelay
from softgauge.core.rows import Rows
from softgauge.core.sensor import Kind, Labels
from softgauge.core.settings import Settings
from softgauge.tuning.split import Split

HALF_LIVES = (1, 2, 4, 8, 16, 32, 64, 256)  # in labels
USUAL_LABELS = 5
OUTLIER = 4.0  # times the distance that a fifth of the training labels exceed: five standard deviations of a normal one


def simple_rules(kind: Kind[Settings], rows: Rows, labels: Labels, split: Split) -> Iterator[tuple[str, Floats]]:
    """Each rule's name, and its prediction for each holdout row from the labels known at that row's time.

    Where no label comes back to a model in service, the mean of the training labels is the only such rule.
    """
    values, known_at, noun = np.where(labels.scored, labels.values[:, 0], np.nan), rows.time, "label"
    come_back = True
    if kind.measured_column:
        values, noun = rows.column(kind.measured_column), "value"
    elif kind.label_delay_s is not None and labels.origin != "derived":
        known_at = LabelDelay.of(kind.label_delay_s).known_at(rows.time)
    else:
        values, come_back = np.where(labels.known_at < split.holdout_from, values, np.nan), False

    held, known = split.holdout(rows, labels), np.isfinite(values)
    # Radars see different depths, so each rule is also taken within each value of a key that is a number.
    groupings = {f" of the same {key}": rows.column(key) for key in kind.schema.keys if key not in kind.schema.text}
    for scope, group in ({"": np.zeros(len(rows))} | groupings).items():
        arrived = pd.DataFrame({"group": group[known], "at": known_at[known], "label": values[known]})
        asked = pd.DataFrame({"group": group[held], "at": rows.time[held]})
        yield from _rules(arrived, asked, scope, noun, come_back)
        # Else a model that knows nothing would win by ignoring the gross lab errors that these rules swallow.
        if (lone := _lone_outliers(arrived, split.holdout_from)).any():
            for name, predicted in _rules(arrived[~lone], asked, scope, noun, come_back):
                yield f"{name}, without lone outliers", predicted


def _rules(
    arrived: pd.DataFrame, asked: pd.DataFrame, scope: str, noun: str, come_back: bool
) -> Iterator[tuple[str, Floats]]:
    newest = pd.merge_asof(asked, arrived.reset_index(), on="at", by="group")["index"]
    series = arrived.groupby("group")["label"]
    tracks = {f"the mean{scope}": series.expanding().mean().droplevel(0)}
    if come_back:
        tracks[f"the last {noun}{scope}"] = arrived["label"]
        for count in HALF_LIVES:
            name = f"a running mean{scope} with a half-life of {count} {noun}" + "s" * (count > 1)
            tracks[name] = series.ewm(halflife=count).mean().droplevel(0)
    for name, track in tracks.items():
        yield name, track.reindex(newest).to_numpy()


def _lone_outliers(arrived: pd.DataFrame, holdout_from: int) -> Mask:
    """Far from the labels before them. A second one on the same side is a step, not a slip."""
    groups = arrived["group"]
    usual = arrived["label"].groupby(groups).transform(lambda own: own.rolling(USUAL_LABELS).median().shift().bfill())
    distance = arrived["label"] - usual
    side = np.sign(distance) * (distance.abs() > OUTLIER * distance[arrived["at"] < holdout_from].abs().quantile(0.8))
    return np.asarray((side.abs() > 0) & (side != side.groupby(groups).shift()))
