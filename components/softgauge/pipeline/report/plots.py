"""The report's pictures, each as a data URI so that the page needs no other file.

A plant's own names stay in the page's text: the plots' one font has no Chinese.
"""

import base64
import io
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from softgauge.tuning.studies import TrialRecord

# Told apart with any colour vision. Drawn in this order, so the challenger is on top.
COLOURS = {"naive": "#b0b0b0", "waiting": "#009e73", "champion": "#e69f00", "challenger": "#0072b2"}
SHOWN_ROWS = 240


def predictions(holdout: pd.DataFrame, suffix: str, quantity: str, streams: Sequence[str]) -> str:
    figure, (track, scatter) = _two_panels()
    shown, title = holdout, "The newest holdout rows"
    for key in streams:  # interleaved radars would draw one zigzag
        shown = shown[shown[key] == shown[key].iloc[-1]]
        title += f", of one {key}"
    shown = shown.tail(SHOWN_ROWS)
    for role in _roles(holdout, suffix):
        track.plot(shown["time"], shown[role + suffix], color=COLOURS[role], linewidth=1.1, label=role)
        scatter.plot(
            holdout["truth" + suffix], holdout[role + suffix], ".", color=COLOURS[role], markersize=2, alpha=0.5
        )
    track.plot(shown["time"], shown["truth" + suffix], "k.", markersize=3, label="truth")
    track.set(title=title, ylabel=quantity)
    _time_axis(track)
    middle = float(holdout["truth" + suffix].median())
    scatter.axline((middle, middle), slope=1, color="black", linewidth=0.7)
    scatter.set(title="All holdout rows", xlabel="truth", ylabel="predicted")
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    return _data_uri(figure)


def residuals(holdout: pd.DataFrame, suffix: str, quantity: str) -> str:
    figure, (course, spread) = _two_panels()
    errors = {role: holdout[role + suffix] - holdout["truth" + suffix] for role in _roles(holdout, suffix)}
    reach = float(np.nan_to_num(pd.concat(errors).abs().quantile(0.99))) or 1.0
    for role, error in errors.items():
        course.plot(holdout["time"], error, ".", color=COLOURS[role], markersize=2, alpha=0.6)
        spread.hist(error.dropna(), bins=50, range=(-reach, reach), histtype="step", color=COLOURS[role], label=role)
    course.axhline(0, color="black", linewidth=0.7)
    course.set(title="Predicted minus truth", ylabel=quantity)
    _time_axis(course)
    spread.set(title="Their spread", xlabel="error", ylabel="rows")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return _data_uri(figure)


def tuning(trials: Sequence[TrialRecord], chosen: float) -> str:
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    axes = figure.subplots()
    table = pd.DataFrame(
        {
            "candidate": trial.candidate,
            "error": np.nan if trial.rmse is None else trial.rmse,
        }
        for trial in trials
    )
    table.index += 1
    for colour, (name, own) in zip(
        ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9") * 4, table.groupby("candidate"), strict=False
    ):
        axes.plot(own["error"], "o", color=colour, markersize=4, label=name)
        pruned = own.index[own["error"].isna()]  # scored on fewer folds, so their errors do not compare
        axes.plot(pruned, [0.98] * len(pruned), "x", color=colour, markersize=5, transform=axes.get_xaxis_transform())
    axes.plot(table["error"].cummin().ffill(), "k-", linewidth=0.8, label="best so far")
    axes.plot([0.5, len(table) + 0.5], [chosen] * 2, "k:", linewidth=0.8, label="chosen")
    axes.set_ylim(0.9 * chosen + 1e-13, 1.1 * table["error"].max() + 1e-12)
    axes.set(xlabel="trial (× dropped early)", ylabel="validation RMSE", yscale="log")
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    figure.legend(loc="outside right center", frameon=False)
    return _data_uri(figure)


def _roles(holdout: pd.DataFrame, suffix: str) -> list[str]:
    return [role for role in COLOURS if role + suffix in holdout]


def _two_panels() -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(10, 3.3), layout="constrained")
    return figure, list(figure.subplots(1, 2, width_ratios=[7, 3]))


def _time_axis(axes: Axes) -> None:
    locator = AutoDateLocator()  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _data_uri(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
