"""Holds a contest: every model answers the holdout, and the gate weighs their errors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from softgauge.core.rows import Rows
from softgauge.core.sensor import Kind, Labels, Slice
from softgauge.core.settings import Settings
from softgauge.evaluation.gate import Measure, Verdict, judge
from softgauge.evaluation.scores import Holdout
from softgauge.evaluation.simple_rules import simple_rules
from softgauge.inference.predictor import Predictor
from softgauge.tuning.split import Split

MOST_RELEARNT = 4000  # labels before the validation rows


@dataclass(frozen=True)
class Contested:
    verdict: Verdict
    answers: dict[str, pd.DataFrame]  # by role
    slices: list[Measure]
    naive_rule: str  # the one that did best


@dataclass(frozen=True)
class ContestData:
    kind: Kind[Settings]
    rows: Rows
    labels: Labels
    split: Split
    table: pd.DataFrame  # as ingested, from the validation rows on: a model screens its own inputs, as in service
    table_from: Callable[[int], pd.DataFrame] | None = None  # the same from an earlier time
    score: Callable[[Predictor, pd.DataFrame, pd.Timestamp], pd.DataFrame] | None = None  # a replay has a quicker way

    @cached_property
    def holdout(self) -> Holdout:
        return Holdout.of(self.kind, self.rows, self.labels, self.split.holdout(self.rows, self.labels))

    def answer(self, predictor: Predictor) -> pd.DataFrame:
        since = pd.Timestamp(self.split.holdout_from, tz="UTC").as_unit("us")
        return self.holdout.match((self.score or self._score)(predictor, self._table_for(predictor), since))

    def _score(self, predictor: Predictor, table: pd.DataFrame, since: pd.Timestamp) -> pd.DataFrame:
        return as_it_serves(predictor, self.kind.settings).score(table, since=since)

    def _table_for(self, predictor: Predictor) -> pd.DataFrame:
        """An older model has been learning since its training ended, and must meet the holdout with what it learnt."""
        learning, labelled = predictor.bundle.learning, self.rows.time[self.labels.scored]
        if not (learning and self.table_from) or learning.start.time >= self.split.validation_from:
            return self.table
        recent = labelled[labelled <= self.split.validation_from][-MOST_RELEARNT:]
        return self.table_from(max(learning.start.time, int(recent[0]))) if len(recent) else self.table


def as_it_serves(predictor: Predictor, settings: Settings) -> Predictor:
    """A bundle does not hold the excluded periods, whose labels must teach it nothing."""
    serving = Predictor(predictor.bundle, predictor.version)
    serving.excluded = [(settings.instant(span.start), settings.instant(span.end)) for span in settings.exclude]
    return serving


def hold_contest(
    data: ContestData, predictors: Mapping[str, Predictor], earlier_contests: int, first_look: int | None = None
) -> Contested:
    """`predictors` are by role. A retraining must beat the cheap fix, so its rivals are corrected as it is.

    For a version on trial, the holdout runs from its contest's until now, and `first_look` is the size it had then.
    """
    kind, holdout, answers = data.kind, data.holdout, {}
    for role, predictor in predictors.items():
        if role != "naive" and label_delay_of(predictor) != label_delay_of(predictors["challenger"]):
            correction = predictors["challenger"].bundle.correction
            learning = predictor.bundle.learning if correction else None
            predictor = Predictor(replace(predictor.bundle, correction=correction, learning=learning))
        answers[role] = data.answer(predictor)

    own_rule = kind.naive_rule + ", corrected by late labels" * bool(predictors["naive"].bundle.correction)
    own = answers["naive"]
    rule, answers["naive"] = holdout.best_rule((own_rule, own), simple_rules(kind, data.rows, data.labels, data.split))

    def measured(part: Slice) -> Measure:
        """The kind's own rule may still be the better one on a slice, as the last value is one step ahead."""
        measures = (
            replace(holdout.measure(part, answers | {"naive": given}), naive_rule=name)
            for name, given in ({own_rule: own} | {rule: answers["naive"]}).items()
        )
        return min(measures, key=lambda measure: np.nansum(measure.losses["naive"]))

    earlier = data.rows.table.iloc[: int(np.searchsorted(data.rows.time, data.split.holdout_from))]
    groups = kind.slice_groups if kind.settings.gate.slices is None else kind.settings.gate.slices
    slices = [measured(part) for part in kind.slices(holdout.table, earlier) if part.group in groups]
    slices = [measure for measure in slices if len(measure.unit)]
    verdict = judge(
        replace(holdout.overall(answers), naive_rule=rule),
        slices,
        kind.settings.gate,
        sizes=kind.holdout_units,
        unit_name=kind.unit_name,
        earlier_contests=earlier_contests,
        first_look=first_look,
    )
    return Contested(verdict, answers, slices, rule)


def label_delay_of(predictor: Predictor) -> float | None:
    return predictor.bundle.correction.delay_s if predictor.bundle.correction else None
