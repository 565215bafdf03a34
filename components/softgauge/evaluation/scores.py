"""Turns the models' answers on the holdout into losses for the gate, and figures for people."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel

from softgauge.core.arrays import Floats, Ints, Mask, rmse_of
from softgauge.core.rows import Rows
from softgauge.core.sensor import Kind, Labels, Slice
from softgauge.core.settings import Settings
from softgauge.evaluation.comparison import far_loss, rmse_interval
from softgauge.evaluation.gate import Measure


class Scores(BaseModel):
    """On the holdout rows that the model answered. None where it answered none."""

    rmse: float | None = None
    rmse_low: float | None = None  # 95 %, from blocks
    rmse_high: float | None = None
    mae: float | None = None
    bias: float | None = None
    answered: float = 0.0
    within_interval: float | None = None
    recall: float | None = None  # of the flagged class, where the kind has one
    precision: float | None = None


@dataclass(frozen=True)
class Holdout:
    kind: Kind[Settings]
    table: pd.DataFrame
    truth: Floats
    flags: Floats | None
    unit: Ints

    @classmethod
    def of(cls, kind: Kind[Settings], rows: Rows, labels: Labels, held: Ints) -> Holdout:
        table = rows.table.iloc[held][[*kind.schema.row_name, *kind.schema.optional]].reset_index(drop=True)
        return cls(
            kind, table, labels.values[held], None if labels.flags is None else labels.flags[held], labels.unit[held]
        )

    def match(self, output: pd.DataFrame) -> pd.DataFrame:
        """A predictor's output, row for row with the holdout."""
        names = self.kind.schema.row_name
        return self.table[names].merge(output, on=names, how="left")

    def values(self, answers: pd.DataFrame, column: str = "prediction") -> Floats:
        return answers[[column + suffix for suffix in self.kind.output_suffixes]].to_numpy(dtype=float)

    def errors(self, answers: pd.DataFrame) -> Floats:
        return self.values(answers) - self.truth

    def within(self, answers: pd.DataFrame) -> Mask:
        """Where the interval holds the truth."""
        return (self.values(answers, "lower") <= self.truth) & (self.truth <= self.values(answers, "upper"))

    def flagged(self, answers: pd.DataFrame, false_alarms: float = 1.0) -> Floats:
        """Where the model flags a row, its threshold raised until false alarms are at most that share."""
        probability = answers[self.kind.flag_column].to_numpy(dtype=float)
        on_sound_rows = probability[(self.flags == 0) & np.isfinite(probability)]
        flagged = probability >= 0.5
        if len(on_sound_rows) and np.mean(on_sound_rows >= 0.5) > false_alarms:
            flagged = probability > np.quantile(on_sound_rows, 1 - false_alarms)
        return np.where(np.isnan(probability), np.nan, flagged)

    def best_rule(
        self, own: tuple[str, pd.DataFrame], simple: Iterable[tuple[str, Floats]]
    ) -> tuple[str, pd.DataFrame]:
        """Of the kind's own rule and the simple ones, the name and the answers of that with the least error.

        All answer the rows that the kind's own does, so that they compare, and a model need answer no others.
        A label that every rule misses by far has no say.
        """
        name, answers = own
        values = self.values(answers)
        if not (answered := np.isfinite(values).all(axis=1)).any():
            return own
        rules = {
            rule: np.where(np.isnan(values) | np.isnan(predicted)[:, None], values, predicted[:, None])
            for rule, predicted in simple
        } | {name: values}
        losses = np.array([((each - self.truth)[answered] ** 2).mean(axis=1) for each in rules.values()])
        sums = losses[:, losses.min(axis=0) <= (min(map(far_loss, losses)) or np.inf)].sum(axis=1)
        sums[list(rules).index(name)] *= 1 + 1e-9  # where two are the same, the plainer name stands
        name, answers = list(rules)[int(sums.argmin())], answers.copy()
        answers[["prediction" + suffix for suffix in self.kind.output_suffixes]] = rules[name]
        return name, answers

    def overall(self, answers: Mapping[str, pd.DataFrame]) -> Measure:
        return self.measure(Slice("all", "all rows", np.ones(len(self.unit), dtype=bool)), answers)

    def measure(self, part: Slice, answers: Mapping[str, pd.DataFrame]) -> Measure:
        if part.measure == "missed flags":
            rows = part.rows & (self.flags == 1)
            # A drifted champion that flags everything has perfect recall, and could otherwise never be replaced.
            alarms = self.flagged(answers["challenger"])[self.flags == 0]
            allowed = float(np.nanmean(alarms)) if np.isfinite(alarms).any() else 1.0
            missed = {role: 1 - self.flagged(table, allowed)[rows] for role, table in answers.items()}
            return Measure(part.name, self.unit[rows], missed, is_rate=True)
        outputs = slice(None) if part.output is None else [part.output]
        errors = {role: self.errors(table)[part.rows][:, outputs] for role, table in answers.items()}
        unit = self.unit[part.rows]
        if part.measure == "unit total":
            unit, member = np.unique(unit, return_inverse=True)
            errors = {role: np.bincount(member, values[:, 0]).astype(float)[:, None] for role, values in errors.items()}
        losses = {role: (values**2).mean(axis=1) for role, values in errors.items()}
        signed = {role: values.mean(axis=1) for role, values in errors.items()}
        return Measure(part.name, unit, losses, errors=signed, season=self.kind.default_holdout[1])

    def scores(self, answers: pd.DataFrame) -> Scores:
        errors = self.errors(answers)
        answered = np.isfinite(errors).all(axis=1)
        if not answered.any():
            return Scores()
        squared = (errors[answered] ** 2).mean(axis=1)
        low, high = rmse_interval(squared, self.unit[answered], tail=0.025) or (None, None)
        has_interval = np.isfinite(self.values(answers, "lower")[answered]).all()
        return Scores(
            rmse=rmse_of(errors),
            rmse_low=low,
            rmse_high=high,
            mae=float(np.abs(errors[answered]).mean()),
            bias=float(errors[answered].mean()),
            answered=float(answered.mean()),
            within_interval=float(self.within(answers)[answered].mean()) if has_interval else None,
            **self._class_scores(answers),
        )

    def _class_scores(self, answers: pd.DataFrame) -> dict[str, float]:
        if self.flags is None:
            return {}
        said, truth = self.flagged(answers), self.flags
        known = np.isfinite(said) & np.isfinite(truth)
        hits = float((said * truth)[known].sum())
        totals = {"recall": float(truth[known].sum()), "precision": float(said[known].sum())}
        return {name: hits / total for name, total in totals.items() if total}
