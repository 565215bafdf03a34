"""One check of one sensor: the champion's error, input drift, dead inputs and stale data."""

from functools import partial

import numpy as np
import pandas as pd
from pydantic import BaseModel

from softgauge.arrays import Floats, Ints
from softgauge.catalog import read_sensor
from softgauge.contest.scores import Holdout
from softgauge.data import partitions
from softgauge.data.screening import screen
from softgauge.monitoring.served import MOST_ANSWERS, Served, summarise
from softgauge.monitoring.shift import SMALLEST_SHIFT, drifted_inputs, error_has_grown, new_bias
from softgauge.registry.ledger import open_ledger
from softgauge.registry.records import Contest
from softgauge.serving import answer_log
from softgauge.serving.predictor import Predictor
from softgauge.settings import Monitor, duration
from softgauge.workspace import Workspace

DEAD_SHARE = 0.5  # of the last window, blank or outside its limits


class Finding(BaseModel):
    kind: str  # error, drift, dead-input or stale-data
    subject: str
    message: str
    persistent: bool = False  # it was there a window earlier too


class Health(BaseModel):
    sensor: str
    champion: int | None = None
    newest_row: str | None = None
    new_rows: int = 0  # since the champion's contest
    labelled_rows: int = 0
    rmse: float | None = None  # on those
    recent_rmse: float | None = None  # on the last window of them
    contest_rmse: float | None = None
    findings: list[Finding] = []
    served: list[Served] = []  # from the log of `serve`
    notes: list[str] = []
    retrain_requested: bool = False

    @property
    def summary(self) -> str:
        troubles = list(dict.fromkeys(finding.kind.replace("-", " ") for finding in self.findings))
        calm = "no data" if self.newest_row is None else "no champion" if self.champion is None else "healthy"
        return (", ".join(troubles) or calm) + "; retraining requested" * self.retrain_requested

    @property
    def needs_retraining(self) -> bool:
        return any(finding.persistent for finding in self.findings)


def check(workspace: Workspace, sensor: str) -> Health:
    settings = read_sensor(workspace, sensor).settings
    health = Health(sensor=sensor)
    files = partitions.partitions(workspace, sensor)
    with open_ledger(workspace, sensor) as ledger:
        health.champion = champion = ledger.champion
        contest = ledger.contest(champion) if champion else None
    if not files:
        health.notes.append("It has no data.")
        return health

    newest = partitions.newest_time(files)
    health.newest_row = newest.isoformat()
    if (age := pd.Timestamp.now("UTC") - newest) > duration(settings.monitor.stale_after):
        message = f"The newest row is from {newest:%F %R} UTC, {age / pd.Timedelta(days=1):,.1f} days ago."
        health.findings.append(Finding(kind="stale-data", subject=sensor, message=message))
    if champion is None or contest is None:
        health.notes.append("It has no champion that came from a contest.")
        return health

    predictor = ledger.registry.predictor(champion)
    with ledger.registry.artifact(champion, "holdout.parquet") as file:
        holdout = pd.read_parquet(file)
    layout, most = predictor.bundle.kind.layout, settings.search.history_rows
    table = partitions.load_latest(files, layout, most)
    earlier = partitions.load_latest(files, layout, most // 2, until=pd.Timestamp(contest.holdout_until))
    table = partitions.merge([earlier[earlier["time"] < table["time"].iloc[0]], table], layout)
    examination = _Examination(health, predictor, contest, settings.monitor, table)
    examination.run(holdout)
    health.served = summarise(answer_log.latest(workspace, sensor, MOST_ANSWERS), examination.labelled())
    return health


class _Examination:
    """Everything is averaged within the kind's units first, and a window is a number of units."""

    def __init__(
        self, health: Health, predictor: Predictor, contest: Contest, settings: Monitor, table: pd.DataFrame
    ) -> None:
        self.health, self.predictor, self.contest, self.settings = health, predictor, contest, settings
        self.kind = kind = predictor.bundle.kind
        self.window = settings.window or 2 * kind.default_holdout[0]
        self.table = predictor.inputs(table).assign(**{name: table[name] for name in kind.layout.labels})
        self.screened = screen(kind, self.table, predictor.bundle.limits)
        self.rows = self.screened.rows()
        self.labels = kind.label(self.rows)
        self.is_new = self.rows.time > pd.Timestamp(contest.holdout_until).value

    def run(self, contest_rows: pd.DataFrame) -> None:
        self.health.new_rows = int((self.screened.table["time"] > self.contest.holdout_until).sum())
        self.health.contest_rmse = self.contest.rmse
        dead = self._dead_inputs()
        self._drift(leaving_out=dead)
        self._error(contest_rows)

    def labelled(self) -> Holdout:
        return Holdout.of(self.kind, self.rows, self.labels, np.flatnonzero(self.labels.scored))

    def _dead_inputs(self) -> set[str]:
        rows_a_window = round(self.window * len(self.rows) / max(len(np.unique(self.labels.unit)), 1))
        signals = self.kind.signals(self.screened.measured[self.predictor.layout.required])
        if self.health.new_rows < max(rows_a_window * DEAD_SHARE, 1):
            return set()
        before = signals[self.screened.table["time"] <= self.contest.holdout_until]
        last, dead = signals.tail(rows_a_window), set()
        for name in map(str, signals.columns):
            known = before[name].dropna()
            # A set-point has stood still this long before, and is not dead when it does so again.
            longest_still = known.ne(known.shift()).cumsum().value_counts().max()
            if last[name].notna().mean() < DEAD_SHARE * before[name].notna().mean():
                state = "blank or outside its limits"
            elif last[name].nunique() == 1 and last[name].count() > 2 * longest_still:
                state = f"frozen at {last[name].dropna().iloc[0]:.6g}"
            else:
                continue
            dead.add(name)
            self._add("dead-input", name, f"{name} is {state} in the last {len(last):,} rows.")
        return dead

    def _drift(self, leaving_out: set[str]) -> None:
        signals = self.kind.signals(self.rows.table[self.predictor.layout.required]).drop(columns=list(leaving_out))
        before, since = (
            _columns(signals[part].groupby(self.labels.unit[part]).mean()) for part in (~self.is_new, self.is_new)
        )
        if len(np.unique(self.labels.unit[self.is_new])) < self.window:
            self.health.notes.append(f"Drift is judged from {self.window} new {self.kind.unit_name} on.")
            return
        now = drifted_inputs(before, since, self.window)
        earlier = drifted_inputs(before, {name: values[: -self.window] for name, values in since.items()}, self.window)
        for name, shift in now.items():
            message = f"The {shift.what} of {name} has moved by {shift.size:+.1f} standard deviations."
            self._add("drift", name, message, persistent=name in earlier)

    def _error(self, contest_rows: pd.DataFrame) -> None:
        labelled = np.flatnonzero(self.is_new & self.labels.scored)
        if not len(labelled):
            self.health.notes.append("No labelled rows are later than the champion's contest.")
            return
        new = Holdout.of(self.kind, self.rows, self.labels, labelled)
        answers = new.match(self.predictor.score(self.table, since=new.table["time"].iloc[0]))
        errors = new.errors(answers)
        self.health.labelled_rows = len(labelled)
        if np.isnan(errors).all():
            return
        squared, signed = _by_unit(errors, new.unit)
        self.health.rmse = float(np.nanmean(errors**2) ** 0.5)
        self.health.recent_rmse = float(squared[-self.window :].mean() ** 0.5)

        names, suffixes = self.kind.layout.row_name, self.kind.output_suffixes
        then = contest_rows.merge(self.rows.table[names].assign(unit=self.labels.unit), on=names)
        if then.empty:
            return
        errors = np.column_stack([then["challenger" + suffix] - then["truth" + suffix] for suffix in suffixes])
        squared_then, signed_then = _by_unit(errors, then["unit"].to_numpy())
        grown = partial(error_has_grown, squared_then, window=self.window, tolerance=self.settings.tolerance)
        if grown(squared):
            message = f"RMSE is now {self.health.recent_rmse:.4g}, against {self.contest.rmse:.4g} in the contest."
            self._add("error", self.health.sensor, message, persistent=grown(squared[: -self.window]))
        biased = partial(new_bias, signed_then, window=self.window, tolerance=self.settings.tolerance)
        # Averaged over a whole wagon, even a harmless bias stands out. It must matter beside the rows' own error.
        if abs(bias := biased(signed)) > SMALLEST_SHIFT * squared_then.mean() ** 0.5:
            message = f"Predictions run {abs(bias):.4g} too {'high' if bias > 0 else 'low'}."
            self._add("error", self.health.sensor, message, persistent=biased(signed[: -self.window]) * bias > 0)

    def _add(self, kind: str, subject: str, message: str, persistent: bool = False) -> None:
        self.health.findings.append(Finding(kind=kind, subject=subject, message=message, persistent=persistent))


def _by_unit(errors: Floats, unit: Ints) -> tuple[Floats, Floats]:
    """Each unit's mean squared error and mean error."""
    means = (
        pd.DataFrame({"squared": (errors**2).mean(axis=1), "signed": errors.mean(axis=1)}).groupby(unit).mean().dropna()
    )
    return means["squared"].to_numpy(), means["signed"].to_numpy()


def _columns(table: pd.DataFrame) -> dict[str, Floats]:
    return {str(name): table[name].to_numpy(dtype=float) for name in table.columns}
