"""Measures the input guard on the real sets: its false alarms, and the failed transmitters that it sees."""

from dataclasses import replace

import numpy as np
import pandas as pd

from harness.real_sets import SINTER_BOXES, SINTER_POSITIONS
from softgauge.data.screening import screen
from softgauge.data.suite import limits_of
from softgauge.inference.predictor import Predictor
from softgauge.kinds import build_kind
from softgauge.testing.in_memory import stored_form
from softgauge.tuning.fitting import Member, TrainingData, Winner
from softgauge.tuning.folds import Recency
from softgauge.tuning.split import Split

SINTER = {"kind": "btp", "windboxes": {"columns": SINTER_BOXES, "positions": SINTER_POSITIONS}}
LAB_PERIODS = {
    "vapour_pressure": "90min",
    "olefins": "90min",
    "polymer": "2h",
    "silicon": "1h",
    "pipeline_ethane": "30min",
}
FAILED_ROWS, PLACES, HISTORY = 30, 5, 150


def real_sets(folder):
    """Names, settings, tables, and the shares of each that are trained on."""
    turbine = pd.read_csv(folder / "gas_turbine.csv").drop(columns="CO")
    yield "gas_turbine", {"kind": "estimate", "period": "1h", "target": "NOX"}, turbine, (0.2, 0.6, 0.8)
    column = {"kind": "forecast", "period": "6min", "target": "y", "horizon": 5}
    yield "debutanizer", column, pd.read_csv(folder / "debutanizer.csv"), (0.6, 0.8)
    for name in ("sinter_north_march", "sinter_north_march_5s", "sinter_south_march"):
        yield name, SINTER, pd.read_csv(folder / f"{name}.csv"), (0.6, 0.8)
    for name, period in LAB_PERIODS.items():
        process, lab = (pd.read_csv(folder / "labs" / name / f"{part}.csv") for part in ("process", "lab"))
        settings = {"kind": "estimate", "period": period, "target": "y", "hold": 40, "bridge": 40}
        yield name, settings, process.merge(lab, how="outer", on="time"), (0.6, 0.8)


def fitted(kind, known):
    limits = limits_of({"expectations": kind.rules()})
    rows = screen(kind, known, limits, two_sided=True).rows()
    end = int(rows.time[-1])
    training_data = TrainingData.of(kind, rows, kind.label(rows), Split(validation_from=end, holdout_from=end))
    member = Member(candidate="ridge", params=training_data.candidates["ridge"].defaults, lengths={})
    widths = dict.fromkeys(("ok", "degraded"), [1.0] * len(kind.output_suffixes))
    winner = Winner(members=[member], recency=Recency(), seed=0, correction=None, validation_rmse=0, half_widths=widths)
    return training_data.bundles("own", limits, winner)[0]


def unguarded(bundle):
    kind = build_kind(bundle.kind.settings.model_dump(mode="json"))
    kind.wild = lambda table: table[[]]
    return replace(bundle, kind=kind, model=replace(bundle.model, guard=None))


def failures_seen(bundle, envelope, later):
    """The share of the failures in which no row after the first is `ok`."""
    predictor, seen = Predictor(bundle), []
    period = pd.factorize(bundle.kind.stamps(later["time"]))[0]
    starts = np.linspace(min(HISTORY, period[-1] // 2), period[-1] - FAILED_ROWS, PLACES).astype(int)
    for name, bottom in zip(envelope.names, envelope.low - 0.3 * envelope.width, strict=True):
        for start in starts:
            table = later.assign(**{name: later[name].mask(period >= start, bottom)})
            status = predictor.score(table[(period >= start - HISTORY) & (period < start + FAILED_ROWS)])["status"]
            seen.append((status.tail(FAILED_ROWS - 1) != "ok").all())
    return np.mean(seen)


def measure(settings, frame, share, failures=True):
    """In per cent: rows that are not `ok` anyway, false alarms, and failures seen without the guard and with it."""
    kind = build_kind(settings)
    table = stored_form(kind, frame)
    cut = int(share * len(table))
    bundle = fitted(kind, table[:cut])
    both = unguarded(bundle), bundle
    before, after = (Predictor(each).score(table, table["time"].iloc[cut])["status"] == "ok" for each in both)
    seen = [failures_seen(each, bundle.model.guard.envelope, table[cut:]) for each in both if failures]
    return [100 * float(figure) for figure in ((~before).mean(), (before & ~after).mean(), *seen)]
