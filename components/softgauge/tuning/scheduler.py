"""The search: which candidate gets the next trial, for how long, and when to stop."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

from softgauge.errors import Refused
from softgauge.tuning.blending import blend
from softgauge.tuning.early_stopping import PRUNING_RATIO
from softgauge.tuning.fitting import Attempt, Bounds, Plan, TrainingData, Winner
from softgauge.tuning.folds import Recency
from softgauge.tuning.forgetting import choose_recency
from softgauge.tuning.studies import Study, StudyStorage, TrialRecord
from softgauge.tuning.workers import Workers

# For each parameter that a candidate searches.
MOST_TRIALS = 10  # under a time budget: more would fit the folds' noise
HEAD_START_TRIALS = 4  # of a candidate that others build on, before they begin
# Shares of the whole effort.
RECENCY_SHARE, HEAD_START_SHARE, TRIAL_SHARE = 0.3, 0.25, 0.3
PREFERENCE = 6  # a candidate with 10 % more error gets 1.1 ** -6, about half, of the leader's effort
FEWEST_AHEAD = 4  # trials under way when they are counted, so that up to four cores give the same model as one


@dataclass(frozen=True)
class Effort:
    """Either bound may be infinite, not both."""

    seconds: float
    trials: float

    @property
    def by_count(self) -> bool:
        """Then the clock has no say in the order of trials, and a seed repeats."""
        return math.isfinite(self.trials)


def tune(
    names: Sequence[str],
    training_data: TrainingData,
    effort: Effort,
    seed: int,
    study_storage: StudyStorage,
    workers: Workers,
    on_trial: Callable[[TrialRecord], None] = lambda record: None,
) -> tuple[Winner, list[TrialRecord]]:
    """Run or resume the search kept in `study_storage`, which must be named for these rows, candidates and seed."""
    search = _Search(names, training_data, effort, study_storage)
    if not (chosen := study_storage.get("recency.json")):
        recency = choose_recency(training_data, workers, seed, time.time() + RECENCY_SHARE * effort.seconds)
        study_storage.put("recency.json", chosen := recency.model_dump_json().encode())
    folds = 1 if search.only_costly else training_data.kind.folds
    plan = Plan(Recency.model_validate_json(chosen), seed, folds, rolling=folds == 1)
    search.run(plan, workers, on_trial)

    records = sorted(search.records, key=lambda record: record.elapsed)
    if not (finished := [trial for study in search.studies.values() for trial in study.finished()]):
        study_storage.forget()  # so that the next run tries again
        raise Refused("No trial gave a model. " + " ".join(sorted({record.failure for record in records} - {""})))
    return blend(training_data, plan, finished), records


class _Search:
    def __init__(
        self, names: Sequence[str], training_data: TrainingData, effort: Effort, study_storage: StudyStorage
    ) -> None:
        began = time.time()
        candidates = {name: training_data.candidates[name] for name in names}
        self.studies = {
            name: Study(
                candidate, base.space if (base := candidates.get(candidate.builds_on or "")) else {}, study_storage
            )
            for name, candidate in candidates.items()
        }
        self.only_costly = all(candidate.costly for candidate in candidates.values())
        self._bases = [self.studies[name] for name in names if name in {c.builds_on for c in candidates.values()}]
        self._effort = effort
        self._began = began - max((record.elapsed for record in self.records), default=0.0)
        self._deadline = self._began + effort.seconds

    @property
    def records(self) -> list[TrialRecord]:
        return [record for study in self.studies.values() for record in study.records]

    def run(self, plan: Plan, workers: Workers, on_trial: Callable[[TrialRecord], None]) -> None:
        room = max(workers.count, FEWEST_AHEAD) if self._effort.by_count else workers.count
        running: dict[Future[Attempt], tuple[Study, int]] = {}
        told = None
        while True:
            while len(running) < room and (study := self._next()):
                base = self.studies.get(study.candidate.builds_on or "")
                number, params = study.ask(plan.seed, base.best.params if base and base.best else {})
                bounds = self._bounds(study, workers.count)
                running[workers.try_out(study.candidate.name, params, plan, bounds)] = study, number
            if told:  # only now, so that no worker waits for it
                on_trial(told)
            if not running:
                return
            if (future := self._await_one(list(running))) is None:
                for study, number in running.values():
                    on_trial(study.tell(number, Attempt(state="pruned"), time.time() - self._began))
                return
            study, number = running.pop(future)
            told = study.tell(number, future.result(), time.time() - self._began)

    def _await_one(self, running: list[Future[Attempt]]) -> Future[Attempt] | None:
        """None once the time is up and there is a model: not every stage of a fit can be cut short."""
        has_model = any(study.best for study in self.studies.values())
        left = max(self._deadline - time.time(), 0) if has_model and math.isfinite(self._deadline) else None
        ended = wait(running[:1] if self._effort.by_count else running, left, FIRST_COMPLETED).done
        return next(iter(ended), None)

    def _next(self) -> Study | None:
        effort, studies, left = self._effort, list(self.studies.values()), self._deadline - time.time()
        begun, leader = sum(study.begun for study in studies), max(min(study.error for study in studies), 1e-300)
        untried = [study for study in studies if not study.begun]
        # Out of time, it goes on only while it has nothing to show and nothing under way.
        if begun >= effort.trials or (
            left <= 0 and (math.isfinite(leader) or begun > len(self.records) or not untried)
        ):
            return None
        for base in self._bases:
            if effort.by_count:
                is_early = begun < min(HEAD_START_SHARE * effort.trials, effort.trials - len(untried))
            else:
                spent = base.begun * base.usual_seconds
                is_early = spent < HEAD_START_SHARE * effort.seconds and left > effort.seconds / 2
            if is_early and base.begun < HEAD_START_TRIALS * len(base.space):
                return base
        if untried:
            return untried[0]

        def may_run(study: Study) -> bool:
            if not study.records:  # its first trial is under way
                return self.only_costly or not study.candidate.costly
            promising = study.begun < MOST_TRIALS * len(study.space) and study.error <= PRUNING_RATIO * leader
            return math.isfinite(study.error) and study.usual_seconds <= left and (effort.by_count or promising)

        def claim(study: Study) -> tuple[bool, float]:
            """Whichever has had the least for how well it does."""
            if not study.records:
                return True, study.begun
            # A first trial's time is mostly imports.
            had = study.begun if effort.by_count else (study.begun - 0.8) * study.usual_seconds
            return False, math.log(had) + PREFERENCE * math.log(max(study.error, leader) / leader)

        return min(filter(may_run, studies), key=claim, default=None)

    def _bounds(self, study: Study, workers: int) -> Bounds:
        now, leader = time.time(), min(self.studies.values(), key=lambda other: other.error).best
        waiting = sum(not other.begun for other in self.studies.values())
        allowance = (self._deadline - now) / (1 + waiting // workers)
        if not self.only_costly:
            allowance = min(allowance, TRIAL_SHARE * self._effort.seconds)
        # A cheap trial races its own kind, since a blend gains from each. A costly one must keep up with the leader.
        rival = leader if study.candidate.costly else study.best
        bars = [math.nan if error is None else error for error in rival.errors] if rival else []
        return Bounds(allowance, self._deadline, leader is None, bars)
