"""Finds after how many rows each input acts on the target, and over how many it is best averaged.

Terms are chosen one at a time by the evidence that each adds, after taking out of labels and inputs alike what the
labels' own past explains. Without that step, two slow trends agree at any lag.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from softgauge.core.arrays import Floats, Ints

SPANS = (1, 4, 16)  # rows
MOST_TERMS, MOST_INPUTS = 12, 24
MOST_LABELS, LABELS_IN_A_RUN = 1200, 50
LEAST_EVIDENCE = 1.0  # log odds
LEAST_SHARE = 0.02  # of the error left: with many labels, effects too small to matter are significant too
ODDS_OF_NO_DELAY = 6.0
LENIENT_TERMS, LENIENT_COST, LENIENT_BOUND = 4, 0.6, 3.0


class Term(NamedTuple):
    """The mean of one input over `span` rows, the newest of which is `lag` rows back."""

    input: int
    lag: int
    span: int


def labels_to_scan(count: int) -> Ints:
    """All, or runs spread over the whole history: a label is compared with those just before it."""
    return runs_among(count, MOST_LABELS, LABELS_IN_A_RUN)


def runs_among(count: int, most: int, run: int) -> Ints:
    if count <= most:
        return np.arange(count)
    return np.unique(np.linspace(0, count - run, most // run).astype(int)[:, None] + np.arange(run))


def find_terms(inputs: Floats, earlier: Ints, labels: Floats, places: Ints, lenient: bool = False) -> list[Term]:
    """`inputs` is (rows, inputs), and `earlier` (labels, lags) names the row that many steps before each label's.

    `places` numbers the labels, so that neighbours can be told. A `lenient` search admits its first terms on weaker
    evidence, even that of a single large move of the plant, which a gross lab error can imitate.
    """
    order = 2 if len(labels) < 150 else 4
    later = np.flatnonzero(places[order:] - places[:-order] == order) + order
    if len(later) < 10 or not labels.std():
        return []
    labels = (labels - labels.mean()) / labels.std()
    chosen: list[Term] = []
    left = labels
    for _ in range(2):  # the second time, the labels' past explains only what the inputs do not
        scan = _Scan(inputs, earlier, labels, later, _autoregression(left, later, order), lenient)
        chosen = scan.refined(scan.extended(chosen))
        if not chosen:
            break
        left = scan.unexplained(chosen)
    return chosen


def _autoregression(series: Floats, later: Ints, order: int) -> Floats:
    centred = series - series.mean()
    past = centred[later[:, None] - np.arange(1, order + 1)]
    return np.linalg.solve(past.T @ past + np.eye(order) * (centred.var() + 1e-12), past.T @ centred[later])


class _Scan:
    def __init__(
        self, inputs: Floats, earlier: Ints, labels: Floats, later: Ints, memory: Floats, lenient: bool
    ) -> None:
        self._inputs, self._earlier, self._labels = np.ascontiguousarray(inputs.T, np.float32), earlier, labels
        self._later, self._memory, self._lags = later, memory.astype(np.float32), earlier.shape[1] - max(SPANS) + 1
        self._target = self._whitened(labels)
        # A far lag and a long span each have many neighbours that say the same, and so need more evidence.
        odds = 1 / (np.arange(self._lags) + np.array(SPANS)[:, None]).ravel()
        odds[0] *= ODDS_OF_NO_DELAY
        self._cost, self._lenient = np.log(len(self._inputs)) - np.log(odds / odds.sum()), lenient
        self._options = {place: self._options_of(place) for place in self._promising()}

    def extended(self, chosen: Sequence[Term]) -> list[Term]:
        chosen = [term for term in chosen if term.input in self._options]
        while len(chosen) < MOST_TERMS and (term := self._best(chosen, self._options)):
            chosen.append(term)
        return chosen

    def refined(self, chosen: list[Term]) -> list[Term]:
        """An early term was chosen with the others still in the noise."""
        for place in reversed(range(len(chosen))):
            others = chosen[:place] + chosen[place + 1 :]
            chosen[place : place + 1] = filter(None, [self._best(others, [chosen[place].input])])
        return chosen

    def unexplained(self, chosen: Sequence[Term]) -> Floats:
        gains = np.linalg.lstsq(self._columns(chosen), self._target)[0]
        means = [self._inputs[place][self._earlier[:, lag : lag + span]].mean(axis=1) for place, lag, span in chosen]
        return np.asarray(self._labels - gains @ means)

    def _promising(self) -> Iterable[int]:
        every = range(len(self._inputs))
        if len(every) <= MOST_INPUTS:
            return every
        nothing = self._columns([])
        evidence = [self._evidence(self._options_of(place), nothing, self._target).max() for place in every]
        return np.sort(np.argsort(evidence)[-MOST_INPUTS:]).tolist()

    def _whitened(self, series: Floats) -> Floats:
        news = series[self._later]
        for back, weight in enumerate(self._memory, 1):
            news -= weight * series[self._later - back]
        return np.asarray(news - news.mean(axis=0))

    def _options_of(self, place: int) -> tuple[Floats, Floats]:
        """(labels, spans × lags), and each column's sum of squares."""
        sums = np.pad(self._whitened(self._inputs[place][self._earlier]).cumsum(axis=1), ((0, 0), (1, 0)))
        means = np.hstack([(sums[:, span : span + self._lags] - sums[:, : self._lags]) / span for span in SPANS])
        return means, np.einsum("ij,ij->j", means, means)

    def _columns(self, terms: Sequence[Term]) -> Floats:
        columns = [self._options[place][0][:, SPANS.index(span) * self._lags + lag] for place, lag, span in terms]
        return np.reshape(columns, (len(terms), len(self._later))).T.astype(np.float32)

    def _best(self, others: Sequence[Term], places: Iterable[int]) -> Term | None:
        explained = np.linalg.qr(self._columns(others))[0]
        left = self._target - explained @ (explained.T @ self._target)
        if left.std() <= 1e-4 * self._target.std():
            return None
        evidence = {place: self._evidence(self._options[place], explained, left) for place in places}
        place = max(evidence, key=lambda place: evidence[place].max())
        span, lag = divmod(int(evidence[place].argmax()), self._lags)
        return Term(place, lag, SPANS[span]) if evidence[place].max() >= LEAST_EVIDENCE else None

    def _evidence(self, options: tuple[Floats, Floats], explained: Floats, left: Floats) -> Floats:
        """The log odds of each option, from its partial correlation with what is `left`."""
        means, squares = options
        is_lenient = self._lenient and explained.shape[1] < LENIENT_TERMS
        bound = max(3.7 * float(np.median(np.abs(left))), float(left.std()))  # a gross lab error picks no lag
        bound *= LENIENT_BOUND if is_lenient else 1
        left = np.clip(left, -bound, bound).astype(np.float32)
        left -= explained @ (explained.T @ left)
        products = np.vstack([left, explained.T]) @ means
        own = np.maximum(squares - (products[1:] ** 2).sum(axis=0), 1e-3 * squares + 1e-9)
        share = np.minimum(products[0] ** 2 / own / (left @ left + 1e-30), 1 - 1e-6)
        gain = -(len(left) - explained.shape[1] - 1) / 2 * np.log1p(-share)
        return np.asarray(np.where(share >= LEAST_SHARE, gain, 0) - self._cost * (LENIENT_COST if is_lenient else 1))
