"""A replay's figures, table and plot."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from softgauge.core.arrays import rmse_of
from softgauge.errors import Refused
from softgauge.pipeline.replay import POLICIES, Walked
from softgauge.storage.files import written_whole

# Each is thinner than the one beneath, since two policies often serve the same model.
LINES = {"frozen": ("#bbbbbb", 4.0), "always": ("#d55e00", 2.2), "configured": ("#0072b2", 1.2)}


def errors_of(walked: Walked) -> dict[str, pd.DataFrame]:
    """On the rows that have a label, and an answer from every policy."""
    table = walked.table.set_index("time")
    values = {name: table[[name + suffix for suffix in walked.suffixes]].to_numpy() for name in ("truth", *POLICIES)}
    if not len(judged := np.flatnonzero(np.isfinite(np.stack([*values.values()])).all(axis=(0, 2)))):
        raise Refused("No row from that time on has both a label and a prediction.", "Choose an earlier --from.")
    return {name: pd.DataFrame((values[name] - values["truth"])[judged], table.index[judged]) for name in POLICIES}


def scores(walked: Walked) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "mae": float(np.abs(errors.to_numpy()).mean()),
            "rmse": rmse_of(errors.to_numpy()),
            "promotions": len(walked.promotions[name]),
        }
        for name, errors in errors_of(walked).items()
    }


def predictions(walked: Walked) -> pd.DataFrame:
    """A forecast's bare names hold its first step."""
    return walked.table.assign(**{name: walked.table[name + walked.suffixes[0]] for name in (*POLICIES, "truth")})


def plot(walked: Walked, file: Path) -> None:
    from matplotlib.dates import ConciseDateFormatter
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 5.5), layout="constrained")
    size, bias = figure.subplots(2, sharex=True)
    edges, totals = pd.DatetimeIndex(walked.moments), scores(walked)
    for name, errors in errors_of(walked).items():
        period, (colour, width) = edges.searchsorted(errors.index, side="right") - 1, LINES[name]
        absolute, signed = (
            e.mean(axis=1).groupby(period).mean().reindex(range(len(edges))) for e in (errors.abs(), errors)
        )
        label = f"{name}: MAE {totals[name]['mae']:.3g}, promotions {totals[name]['promotions']}"
        for axes, means in ((size, absolute), (bias, signed)):
            heights = means.fillna({len(edges) - 1: means.iloc[-2]})
            axes.step(edges, heights, where="post", color=colour, linewidth=width, label=label)
        if name == "configured" and walked.promotions[name]:
            promoted = edges.isin(walked.promotions[name])
            size.plot(edges[promoted], absolute[promoted], "v", color=colour, label="a promotion by the gate")
    size.set(ylabel="mean absolute error", xlim=(edges[0], walked.table["time"].max()))
    size.set_ylim(0, 1.1 * size.get_ylim()[1])
    size.set_title(f"{walked.quantity}, from one retraining to the next", parse_math=False)
    size.legend(frameon=False)
    bias.axhline(0, color="k", linewidth=0.5)
    bias.set(ylabel="mean of prediction − truth", xlabel="UTC")
    bias.xaxis.set_major_formatter(ConciseDateFormatter(bias.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    for axes in (size, bias):
        axes.spines[["top", "right"]].set_visible(False)
    with written_whole(file) as draft:
        figure.savefig(draft, dpi=100, metadata={"Software": None})
