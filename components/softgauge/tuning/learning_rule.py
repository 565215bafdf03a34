"""Fits a model's rule for learning in service, and lets that rule learn from the training labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from softgauge.core.arrays import Floats, Ints, sample
from softgauge.core.rows import Rows
from softgauge.core.sensor import Kind, Training
from softgauge.core.settings import Settings
from softgauge.core.stored import Array, Scale
from softgauge.features.lagged_inputs import LaggedInputs
from softgauge.inference.correction import Correction
from softgauge.inference.intervals import half_width
from softgauge.inference.learner import Example, Issued, Learner, State
from softgauge.inference.learning import Filter, Learning, Start
from softgauge.models.dead_times import MOST_INPUTS, Term, runs_among
from softgauge.models.gaussian_process import fit_kernel
from softgauge.models.kalman import KalmanFilter
from softgauge.models.mixing import Mixture

LIMIT_SPREADS = 10.0  # the default limit, in standard deviations of the labels
HALF_LIVES = [0.0, 2.0, 8.0]
FEWEST_LABELS = 20  # for a filter
MOST_FITTED = 450  # labels: the likelihood's cost is cubic in them
NEWEST_LEARNT, OLDER_LEARNT = 1000, 2000  # labels
WARM_UP = 8  # labels, whose errors say nothing about which member is better
SILENCES = 2.0 ** np.arange(12)  # in usual ages of the newest label
WIDEST_WITH_BIAS = 2.0


@dataclass(frozen=True)
class Variant:
    """The filters differ in all that few labels leave in doubt, so that their errors partly cancel."""

    lenient: bool  # in choosing dead times
    log: bool  # where all labels are positive
    run: int  # of neighbouring labels, where the kernel is fitted on some only


VARIANTS = (Variant(lenient=False, log=False, run=2), Variant(lenient=True, log=True, run=8))


def fit_learning(
    kind: Kind[Settings], training: Training, correction: Correction, half_widths: dict[str, list[float]]
) -> tuple[Learning, dict[str, list[float]]]:
    """The rule, and the intervals of the model that follows it, which replace the model's own `half_widths`."""
    labelled = training.train_rows
    lessons = _Lessons(kind, training.rows, labelled, training.labels.values[labelled, 0])
    settings, usual_age = kind.learning, 1 + correction.delay_s / lessons.interval_s
    bias_only = Learning(
        limit=0.0 if settings.mode == "off" else settings.limit or LIMIT_SPREADS * float(lessons.labels.std()),
        interval_s=lessons.interval_s,
        ages=usual_age * SILENCES,
        widenings=np.sqrt(1 + (WIDEST_WITH_BIAS**2 - 1) * (settings.mode != "off") * (1 - SILENCES**-0.25)),
        start=Start(time=int(lessons.times[-1]), regrets=Mixture.even(1).regrets),
    )
    if not kind.learns or len(labelled) < FEWEST_LABELS or not lessons.names:
        return bias_only, half_widths

    found = [lessons.dead_times(variant) for variant in VARIANTS]
    essential = found[0].with_terms(found[0].terms)
    whole = essential.fit_to_learn(lessons.rows, labelled)
    whole[-1] = True  # the rule must start where the model's training ends
    lessons = replace(lessons, labelled=labelled[whole], labels=lessons.labels[whole])
    filters = list(map(lessons.filter, VARIANTS, found, strict=True))
    learning = bias_only.model_copy(update={"filters": filters, "essential": essential, "half_lives": HALF_LIVES})
    state, errors = lessons.teach(learning, correction)
    newest = filters[0].kalman.basis(filters[0].inputs(lessons.rows, labelled[-50:]))
    spreads = np.sqrt([filters[0].kalman.variance(state.beliefs[0], newest, age) for age in learning.ages])
    # The winner has seen the training labels, so its record on them says nothing. It starts level with the filters.
    regrets = state.mixture.regrets.copy()
    regrets[:, 0] = regrets[:, 1 : 1 + len(filters)].mean(axis=1)
    sizes = np.abs(errors)
    fitted = {
        "start": _start(state._replace(mixture=state.mixture._replace(regrets=regrets))),
        "widenings": np.maximum.accumulate(spreads / spreads[0]),
        "outlier": max(1.5 * float(np.quantile(sizes, 0.995)), 5 * 1.48 * float(np.median(sizes))),
    }
    (ok,), (degraded,) = half_widths["ok"], half_widths["degraded"]
    half = float(half_width(sizes))
    return learning.model_copy(update=fitted), {"ok": [half], "degraded": [half * (degraded / ok if ok else 1.0)]}


@dataclass(frozen=True)
class _Lessons:
    kind: Kind[Settings]
    rows: Rows
    labelled: Ints
    labels: Floats

    @cached_property
    def times(self) -> Ints:
        return self.rows.time[self.labelled]

    @cached_property
    def interval_s(self) -> float:
        return float(np.median(np.diff(np.unique(self.times)))) / 1e9

    @cached_property
    def names(self) -> list[str]:
        return self.kind.learning_inputs(self.rows, self.labelled)

    def _transformed(self, variant: Variant) -> tuple[Floats, float | None]:
        if variant.log and self.labels.min() > 0:
            return np.log(self.labels), float(self.labels.min()) / 4
        return self.labels, None

    def dead_times(self, variant: Variant) -> LaggedInputs:
        labels, kind = self._transformed(variant)[0], self.kind
        return LaggedInputs.search(
            self.rows, self.names, self.labelled, labels, kind.period_ns, kind.max_lag, variant.lenient
        )

    def filter(self, variant: Variant, found: LaggedInputs) -> Filter:
        """It reads the present value of each input too."""
        labels, floor = self._transformed(variant)
        target = Scale.robust(labels[:, None])
        labels = target(labels)
        present = [term for term in self._present(found, labels) if term not in found.terms]
        inputs = found.with_terms([*found.terms, *present])
        fitted = runs_among(len(labels), MOST_FITTED, variant.run)
        kernel = fit_kernel(
            inputs(self.rows, self.labelled[fitted]),
            (self.times[fitted] - self.times[0]) / 1e9 / self.interval_s,
            labels[fitted],
            favoured=np.arange(len(inputs.terms)) < len(found.terms),
        )
        centres = KalmanFilter.of(kernel, inputs(self.rows, self.labelled[self._learnt])).centres
        return Filter(inputs=inputs, target=target, log_floor=floor, centres=centres, **vars(kernel))

    def _present(self, found: LaggedInputs, labels: Floats) -> Sequence[Term]:
        """Of very many inputs, those that go most with the labels."""
        terms = [Term(place, 0, 1) for place in range(len(self.names))]
        values = found.with_terms(terms)(self.rows, self.labelled[self._learnt])
        agreement = np.abs(labels[self._learnt] @ Scale.standard(values)(values))
        return [terms[place] for place in np.sort(np.argsort(agreement)[-MOST_INPUTS:])]

    @cached_property
    def _learnt(self) -> Ints:
        every = np.arange(len(self.labels))
        return np.r_[sample(every[:-NEWEST_LEARNT], OLDER_LEARNT), every[-NEWEST_LEARNT:]]

    def teach(self, learning: Learning, correction: Correction) -> tuple[State, Floats]:
        """The state after the training labels, and the newest ones' errors. Their median stands in for the winner."""
        beliefs, usual = [each.kalman.start for each in learning.filters], float(np.median(self.labels))
        untaught = Start(
            time=int(self.times[self._learnt[0]]) - 1,
            means=[belief.mean for belief in beliefs],
            explained=[Array.of(belief.explained) for belief in beliefs],
            scales=[belief.scale for belief in beliefs],
            running_means=np.full(len(HALF_LIVES), usual),
            regrets=Mixture.even(1 + len(beliefs) + len(HALF_LIVES)).regrets,
        )
        learner, errors = Learner(correction, learning.model_copy(update={"start": untaught})), []
        state = first = learner.at(learner.start, untaught.time + 1)
        features = learning.features(self.rows, self.labelled[self._learnt])
        for count, (place, own) in enumerate(zip(self._learnt.tolist(), features, strict=True)):
            if count == WARM_UP:
                state = state._replace(mixture=first.mixture)
            issued = Issued(usual, np.inf, True, own.tobytes())
            state, error = learner.learn_one(state, Example(int(self.times[place]), issued, float(self.labels[place])))
            errors.append(error)
        return state, np.array(errors[len(errors) // 3 :][-NEWEST_LEARNT:])


def _start(state: State) -> Start:
    return Start(
        time=state.known[-1].time,
        means=[belief.mean for belief in state.beliefs],
        explained=[Array.of(belief.explained) for belief in state.beliefs],
        scales=[belief.scale for belief in state.beliefs],
        running_means=state.known[-1].running_means,
        **state.mixture._asdict(),
    )
