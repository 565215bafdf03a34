"""Inputs as they stood one dead time ago, each averaged over a span of rows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from softgauge.core.arrays import Floats, Ints, Mask, any_of, in_parts
from softgauge.core.rows import Rows
from softgauge.core.stored import Scale, Stored
from softgauge.models.dead_times import SPANS, Term, find_terms, labels_to_scan

SHORTEST_HOLD, LONGEST_HOLD = 64, 1000  # rows
LEEWAY_ROWS = 5  # a gap of this length at the dead time is no reason for doubt
SOFT_LIMIT = 8.0  # standard deviations
ROWS_AT_ONCE = 4096
NEARLY_ALL = 0.98
TOO_LITTLE_HISTORY = "too little history since the last gap or missing input"


class LaggedInputs(Stored):
    names: list[str]
    scale: Scale
    terms: list[Term]
    period_ns: int  # 0 where rows keep their own times, and lags count rows
    hold: int  # rows for which a blank keeps the last value. It then counts as the present value, or else the usual one

    @classmethod
    def search(
        cls,
        rows: Rows,
        names: Sequence[str],
        labelled: Ints,
        labels: Floats,
        period_ns: int,
        max_lag: int,
        lenient: bool = False,
    ) -> LaggedInputs:
        """From the `labelled` rows and those before them. There may be no terms."""
        known = rows.matrix(names)[labelled[0] : labelled[-1] + 1]
        hold = int(np.clip(2 * _ages(known).max(), SHORTEST_HOLD, LONGEST_HOLD))  # so that a usual outage is no jump
        every = cls(names=[*names], scale=Scale.robust(known), terms=[], period_ns=period_ns, hold=hold)
        readings = _standard(every.scale(every._held(rows)))
        lags = np.arange(min(max_lag, (labelled[-1] + 1) // 3) + max(SPANS))

        def found_by(places: Ints) -> LaggedInputs:
            earlier, _ = every._earlier(rows, labelled[places], lags)
            return every.model_copy(update={"terms": find_terms(readings, earlier, labels[places], places, lenient)})

        found = found_by(places := labels_to_scan(len(labelled)))
        # Where a dead time reaches back before the first row, other terms were chosen to make up for it.
        whole = found.fit_to_learn(rows, labelled[places])
        return found if whole.mean() > NEARLY_ALL else found_by(places[whole])

    def fit_to_learn(self, rows: Rows, labelled: Ints) -> Mask:
        """Those that have rows at every dead time; or all, if most have not."""
        whole = ~self._earlier(rows, labelled, np.array([term.lag for term in self.terms], dtype=int))[1].any(axis=1)
        return np.asarray(whole | (2 * whole.sum() < len(whole)))

    def with_terms(self, terms: Sequence[Term]) -> LaggedInputs:
        """It reads only the inputs that these name."""
        used = sorted({term.input for term in terms})
        return LaggedInputs(
            names=[self.names[place] for place in used],
            scale=Scale(offset=self.scale.offset[used], unit=self.scale.unit[used]),
            terms=[term._replace(input=used.index(term.input)) for term in terms],
            period_ns=self.period_ns,
            hold=self.hold,
        )

    @property
    def memory(self) -> int:
        """How many rows a stream must keep for it."""
        return max((term.lag + term.span for term in self.terms), default=0) + self.hold

    def __call__(self, rows: Rows, asked: Ints) -> Floats:
        """(asked, terms), standardised. Where the history is too short, its first row stands in."""
        if not self.terms:
            return np.zeros((len(asked), 0))
        return np.concatenate([self._means(rows, part) for part in in_parts(asked, ROWS_AT_ONCE)])

    def rows_read(self, rows: Rows, asked: Ints) -> Ints:
        return self._earlier(rows, asked, self._cells[1])[0]

    def quality_flags(self, rows: Rows, asked: Ints) -> dict[str, Mask]:
        places, lags = np.array([(term.input, term.lag) for term in self.terms], dtype=int).reshape(-1, 2).T
        earlier, missing = self._earlier(rows, asked, lags)
        return {TOO_LITTLE_HISTORY: (missing | np.isnan(rows.matrix(self.names)[earlier, places])).any(axis=1)}

    def _means(self, rows: Rows, asked: Ints) -> Floats:
        places, lags, starts, spans = self._cells
        earlier, _ = self._earlier(rows, asked, lags)
        readings = rows.matrix(self.names)[earlier, places]
        if np.isnan(readings.sum()):
            held = self._held(rows)
            readings = np.where(np.isnan(readings := held[earlier, places]), held[asked[:, None], places], readings)
        standard = _standard((readings - self.scale.offset[places]) / self.scale.unit[places])
        return np.asarray(np.add.reduceat(standard, starts, axis=1) / spans)

    @cached_property
    def _cells(self) -> tuple[Ints, Ints, Ints, Ints]:
        """Each cell's input and lag, and each term's first cell and span."""
        cells = [(place, lag + back) for place, lag, span in self.terms for back in range(span)]
        spans = np.array([term.span for term in self.terms], dtype=int)
        places, lags = np.array(cells, dtype=int).reshape(-1, 2).T
        return places, lags, np.cumsum(spans) - spans, spans

    def _earlier(self, rows: Rows, asked: Ints, lags: Ints) -> tuple[Ints, Mask]:
        """(asked, lags): the newest row at that time, so that a gap shifts no dead time; and where there was none."""
        clock = rows.time // self.period_ns if self.period_ns else np.arange(len(rows))
        wanted = clock[asked, None] - lags
        found = np.maximum(np.searchsorted(clock, wanted, side="right") - 1, 0)
        ages = wanted - clock[found]
        if any_of(in_a_gap := ages > LEEWAY_ROWS):  # the row after it may be nearer
            found[in_a_gap] += clock[found[in_a_gap] + 1] - wanted[in_a_gap] < ages[in_a_gap]
        return found, in_a_gap | (ages < 0)

    def _held(self, rows: Rows) -> Floats:
        def compute() -> Floats:
            ages = _ages(readings := rows.matrix(self.names))
            last = np.take_along_axis(readings, np.arange(len(rows))[:, None] - ages, axis=0)
            return np.where(ages <= self.hold, last, np.nan)

        return rows.derived(("held", self.hold, *self.names), compute)


def _ages(readings: Floats) -> Ints:
    """For each cell, how many rows ago its input last had a value."""
    row = np.arange(len(readings))[:, None]
    return np.asarray(row - np.maximum.accumulate(np.where(np.isnan(readings), 0, row), axis=0))


def _standard(scaled: Floats) -> Floats:
    """Bounded, so that one wild reading cannot drive an estimate far."""
    squared = (scaled / SOFT_LIMIT) ** 2
    return np.where(np.isnan(scaled), 0.0, scaled / np.sqrt(np.sqrt(1 + squared * squared)))
