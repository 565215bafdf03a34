"""The data that a champion is monitored on: the plant's rows and labels, and the predictions for them."""

from functools import cached_property

import numpy as np
import pandas as pd

from softgauge.core.arrays import Ints, Mask
from softgauge.core.rows import SET_ASIDE, Rows
from softgauge.core.sensor import Labels
from softgauge.core.settings import Excluded, Monitor
from softgauge.data.screening import screen
from softgauge.evaluation.scores import Holdout
from softgauge.inference.predictor import Predictor
from softgauge.registry.records import Contest


class TrackRecord:
    """Leaves out plant stops and excluded periods. A window counts the kind's units, such as rows or loadings."""

    def __init__(
        self,
        champion: Predictor,
        contest: Contest,
        settings: Monitor,
        table: pd.DataFrame,
        logged: pd.DataFrame,
        most: int,
    ) -> None:
        """`table` holds the contest's rows and the newest `most`, and `logged` the answers of every version."""
        self.champion, self.contest, self.settings, self._most = champion, contest, settings, most
        trained = champion.bundle.kind
        exclude = [Excluded(start=start, end=end) for start, end in champion.excluded]
        self.kind = kind = type(trained)(trained.settings.model_copy(update={"exclude": exclude}))
        self.window = settings.window or 2 * kind.default_holdout[0]
        self._table = champion.inputs(table).assign(**{name: table[name] for name in kind.schema.labels})
        self.screened = screened = screen(kind, self._table, champion.bundle.limits)
        self.rows = screened.rows()

        self._idle_reasons = screened.table[SET_ASIDE][screened.idle].unique()
        self.logged = self.in_operation(logged)
        own = self.logged[(self.logged["role"] == "champion") & (self.logged["model_version"] == champion.version)]
        # The /step prediction wins: a /predict request for the same row may be a later query or a what-if.
        own = own.sort_values("request", key=lambda request: request == "step", kind="stable")
        own = own.drop_duplicates(kind.schema.row_name, keep="last").sort_values(kind.schema.row_name)
        self.served = own[self.is_new(own)]

    def is_new(self, table: pd.DataFrame) -> Mask:
        return (table["time"] > self.contest.holdout_until).to_numpy()

    def in_operation(self, table: pd.DataFrame) -> pd.DataFrame:
        """The predictions that are not in a plant stop or an excluded period."""
        idle = table["reason"].isin(self._idle_reasons) if "reason" in table else pd.Series(False, table.index)
        for start, end in self.champion.excluded:
            idle |= table["time"].between(start, end)
        return table[~idle]

    @cached_property
    def labels(self) -> Labels:
        return self.kind.label(self.rows)

    @cached_property
    def label_times(self) -> pd.Series:
        """Of all that came after the champion's training, sound or not."""
        labelled = self._table.dropna(subset=list(self.kind.schema.labels[:1]))
        names = labelled[self.kind.schema.row_name].assign(time=self.kind.stamps(labelled["time"])).drop_duplicates()
        return names["time"][names["time"] > self.contest.fitted_until]

    @cached_property
    def _answered_elsewhere(self) -> pd.Series:
        """Rows of which only a label is stored, since their inputs went to /predict alone."""
        measured, names = self.screened.measured, self.kind.schema.row_name
        answered = pd.MultiIndex.from_frame(self.logged.loc[self.logged["status"] != "no_estimate", names])
        blank = measured[self.kind.schema.readings(measured)].isna().all(axis=1)
        return blank & pd.MultiIndex.from_frame(measured[names]).isin(answered) & ~self.screened.idle

    @cached_property
    def watched(self) -> pd.Series:
        """The screened rows whose inputs are judged: with or without a label, and with or without an estimate."""
        return ~self.screened.idle & ~self._answered_elsewhere

    @cached_property
    def rescored(self) -> pd.DataFrame:
        """The champion's predictions for the watched rows, from the start of its holdout, as it serves them."""
        parts = [self._table]
        if self.champion.bundle.correction:  # it has the stored labels, and a checkpoint spares it those in a gap
            table = self._table[~self.kind.labels_alone(Rows(self._table))].drop(columns=list(self.kind.schema.labels))
            is_new = self.is_new(table)
            parts = (
                [table[~is_new], table[is_new].tail(self._most)]
                if self.is_new(self._table).sum() >= self._most
                else [table]
            )
        answers = pd.concat(self.champion.score(part, since=pd.Timestamp(self.contest.fitted_until)) for part in parts)
        return answers.merge(self.screened.table.loc[self.watched, self.kind.schema.row_name])

    @cached_property
    def labelled(self) -> Holdout:
        found = Holdout.of(self.kind, self.rows, self.labels, np.flatnonzero(self.labels.scored))
        if not self.kind.schema.labels:
            return found
        names, label = self.kind.schema.row_name, self.kind.schema.labels[0]
        alone = self.screened.table.loc[self._answered_elsewhere & ~self.screened.usable, [*names, label]].dropna()
        table = pd.concat([found.table[names].assign(**{label: found.truth[:, 0]}), alone])
        table = table.sort_values(names, ignore_index=True)
        return Holdout(self.kind, table[names], table[[label]].to_numpy(dtype=float), None, np.arange(len(table)))

    @cached_property
    def rows_a_window(self) -> int:
        """The rows in one window, whether or not they have a label."""
        return self.window * _rows_a_unit(self.labels.unit) if self.kind.schema.keys else self.window

    @cached_property
    def labels_a_unit(self) -> int:
        return _rows_a_unit(self.labels.unit[self.labels.scored])


def _rows_a_unit(unit: Ints) -> int:
    return max(round(len(unit) / max(len(np.unique(unit)), 1)), 1)
