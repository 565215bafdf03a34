"""Walks through history, retraining with the real search and gate on what was known at each moment."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats
from softgauge.data import partitions, snapshots
from softgauge.data.screening import screen
from softgauge.data.suite import BrokenSuite, limits_of
from softgauge.errors import Refused
from softgauge.evaluation.contest import ContestData, as_it_serves, hold_contest
from softgauge.evaluation.evidence import Evidence
from softgauge.inference.predictor import Predictor
from softgauge.inference.stream import Stream
from softgauge.pipeline import learning, on_trial, splitting, validating
from softgauge.pipeline.job import Job, training_data_in
from softgauge.pipeline.replay_answers import TICK, RememberedAnswers
from softgauge.pipeline.result import OUTCOME_OF
from softgauge.pipeline.spec import RunSpec, spec_of
from softgauge.storage.scratch import scratch
from softgauge.storage.workspace import WorkspaceStorage
from softgauge.tuning import workers
from softgauge.tuning.split import NothingUnseen, Split
from softgauge.tuning.studies import StudyStorage

log = logging.getLogger(__name__)

POLICIES = ("frozen", "always", "configured")
DEFAULT_BUDGET = 10.0  # seconds for each search
MOST_RETRAININGS = 1000
_GATE_SAYS = OUTCOME_OF | {"pass": "promoted"}  # every pass counts as approved
_TRIAL_SAYS = {"pass": "promoted from its trial", "undecided": "still on trial", "fail": "dropped from its trial"}


@dataclass
class _Trial:
    split: Split
    predictors: dict[str, Predictor]  # by role
    earlier_contests: int
    first_look: int
    evidence: Evidence | None


@dataclass
class Policy:
    champion: Predictor
    fitted_until: int
    stream: Stream
    contests: int = 0  # against this champion
    trial: _Trial | None = None
    promotions: list[pd.Timestamp] = field(default_factory=list)


@dataclass(frozen=True)
class Walked:
    table: pd.DataFrame  # the rows' names, then `truth` and each policy, with the kind's suffixes
    suffixes: list[str]
    quantity: str
    moments: list[pd.Timestamp]
    promotions: dict[str, list[pd.Timestamp]]


def walk(
    workspace: WorkspaceStorage,
    sensor: str,
    start: pd.Timestamp,
    every: pd.Timedelta,
    search: Mapping[str, Any],
    only: list[str],
) -> Walked:
    effort = {} if search.get("budget") or search.get("trials") else {"budget": DEFAULT_BUDGET}
    spec = spec_of(workspace, sensor, {**search, **effort}, only)
    files = snapshots.recall(workspace, sensor, spec.data_version).partitions
    oldest, newest = min(file.span[0] for file in files), partitions.newest_time(files)
    if not oldest < start <= newest:
        raise Refused(
            f"{sensor}'s rows run from {oldest:%F %R} to {newest:%F %R} UTC.", "Choose a --from between those."
        )
    if (count := (newest - start) // every + 1) > MOST_RETRAININGS:
        raise Refused(f"That is {count:,} retrainings, and the limit is {MOST_RETRAININGS:,}.", "Raise --every.")
    moments = [start + number * every for number in range(count + 1)]
    pool = spec.settings["search"]["workers"] or workers.cores()
    with scratch(workspace) as folder, workers.started(pool) as workers_for:
        walker, parts = _Walker(folder, spec, files, workers_for), []
        for number, (now, then) in enumerate(pairwise(moments), 1):
            log.info("%s: %s (%d of %d): %s", sensor, f"{now:%F %R}", number, count, walker.retrain(now))
            parts.append(walker.serve(now, then))
    kind = walker.kind
    table = pd.concat(parts).drop_duplicates(kind.schema.row_name, keep="last", ignore_index=True)
    promotions = {name: policy.promotions for name, policy in walker.policies.items()}
    return Walked(table, kind.output_suffixes, kind.quantity, moments, promotions)


class _Walker:
    def __init__(
        self, folder: Path, spec: RunSpec, files: list[partitions.Partition], workers_for: workers.WorkerFactory
    ) -> None:
        self._folder, self._spec, self._files, self._workers_for = folder, spec, files, workers_for
        Job.at(folder).put("brief", spec)
        self.kind, self._limits = Job.at(folder).kind, limits_of(spec.suite)
        self.policies: dict[str, Policy] = {}
        self._has_news, self._origin = True, ""
        self._answers = RememberedAnswers(self.kind, files)

    def retrain(self, now: pd.Timestamp) -> str:
        """Says what came of it."""
        if not self._has_news:
            return "no new data"
        Job.at(self._folder).put("brief", self._spec.model_copy(update={"known_until": now - TICK}))
        try:
            validating.validate(self._folder, publish=False)
            splitting.label(self._folder)
            return self._contend(now) if self.policies else self._begin(now)
        except Refused as refusal:
            if isinstance(refusal, BrokenSuite):
                raise
            if not self.policies:
                raise Refused(
                    f"No first model can be trained before {now:%F %R}. {refusal.headline}", "Choose a later --from."
                ) from None
            return f"data refused. {refusal.headline}"

    def _begin(self, now: pd.Timestamp) -> str:
        split, first, _ = self._train(None)
        self._origin = Job.at(self._folder).labels().origin
        uncorrected = Predictor(replace(first.bundle, correction=None, learning=None))
        for name in POLICIES:
            self.policies[name] = self._put_in_service(uncorrected if name == "frozen" else first, split, now, [])
        return "the first model"

    def _contend(self, now: pd.Timestamp) -> str:
        trained, said = dict[int, tuple[Split, Predictor, Predictor]](), []
        for name in ("always", "configured"):
            policy = self.policies[name]
            if policy.trial:
                said.append(self._continue_trial(name, policy.trial, now))
                if self.policies[name] is not policy:
                    continue
            try:
                if policy.fitted_until not in trained:  # while the two have one champion, they share one search
                    trained[policy.fitted_until] = self._train(policy.fitted_until)
            except NothingUnseen:
                said.append(f"{name}: no new labels")
                continue
            split, challenger, naive = trained[policy.fitted_until]
            decision = "pass"
            if name == "configured":
                rivals = {"challenger": challenger, "champion": policy.champion, "naive": naive}
                verdict = hold_contest(self._contest_data(split), rivals, policy.contests).verdict
                decision, policy.contests = verdict.decision, policy.contests + verdict.tested
                if verdict.evidence and verdict.goes_on_trial(policy.trial.evidence if policy.trial else None):
                    earlier = policy.contests - verdict.tested
                    policy.trial = _Trial(split, rivals, earlier, verdict.evidence.units, verdict.evidence)
                said.append(" ".join([f"{_GATE_SAYS[decision]}.", *verdict.reasons[:1]]))
            if decision == "pass":
                self.policies[name] = self._put_in_service(challenger, split, now, [*policy.promotions, now])
        return "; ".join(said)

    def _continue_trial(self, name: str, trial: _Trial, now: pd.Timestamp) -> str:
        policy, data = self.policies[name], self._contest_data(trial.split)
        challenger, policy.trial = trial.predictors["challenger"], None
        if why := on_trial.obstacle(data, challenger):
            return f"dropped from its trial. {why}"
        verdict = hold_contest(data, trial.predictors, trial.earlier_contests, trial.first_look).verdict
        if verdict.decision == "pass":
            self.policies[name] = self._put_in_service(challenger, trial.split, now, [*policy.promotions, now])
        elif verdict.decision == "undecided":
            policy.trial = replace(trial, evidence=verdict.evidence)
        return f"{_TRIAL_SAYS[verdict.decision]}. {verdict.reasons[0]}"

    def _contest_data(self, split: Split) -> ContestData:
        return replace(Job.at(self._folder).contest_data(split), score=self._answers)

    def _train(self, champion_until: int | None) -> tuple[Split, Predictor, Predictor]:
        job = Job.at(self._folder)
        split = splitting.hold_out(job, champion_until)
        training_data, study_storage = training_data_in(self._folder), StudyStorage.in_folder(self._folder)
        with job.workspace.lock("search", this_machine_only=True):
            pool = self._workers_for(training_data, partial(training_data_in, self._folder))
            learning.search(job, training_data, study_storage, pool)
        study_storage.forget()
        challenger, naive = map(Predictor, learning.refit(job, training_data))
        return split, challenger, naive

    def _put_in_service(
        self, predictor: Predictor, split: Split, now: pd.Timestamp, promotions: list[pd.Timestamp]
    ) -> Policy:
        """As `serve` does, it first catches up on the recent rows."""
        stream = as_it_serves(predictor, self.kind.settings).stream()
        since = Job.at(self._folder).history_from(split.validation_from)
        stream.step(predictor.inputs(partitions.load(self._files, self.kind.schema, since, now - TICK)))
        return Policy(predictor, split.holdout_from, stream, promotions=promotions)

    def serve(self, now: pd.Timestamp, then: pd.Timestamp) -> pd.DataFrame:
        """The truth and each policy's predictions, until the next retraining."""
        kind, names = self.kind, self.kind.schema.row_name
        ahead = pd.Timedelta((len(kind.output_suffixes) + 1) * kind.period_ns).as_unit("us")
        table = partitions.load(self._files, kind.schema, now - ahead, then + ahead)
        live = table[table["time"].between(now, then - TICK)]
        self._has_news = not live.empty
        if live.empty:
            return pd.DataFrame()
        result = pd.DataFrame()
        for name, policy in self.policies.items():
            output = policy.stream.step(policy.champion.inputs(live))[-1].frame()
            own = output[names].assign(
                **{name + suffix: output["prediction" + suffix] for suffix in kind.output_suffixes}
            )
            result = own if result.empty else result.merge(own, on=names, how="outer")
        rows = screen(kind, table, self._limits, two_sided=True).rows()
        values: Floats = np.empty((0, len(kind.output_suffixes)))
        if len(rows):
            labels = kind.label(rows)
            values = np.where(labels.scored[:, None], labels.values, np.nan)
            if (self._origin, labels.origin) == ("reference", "derived"):  # this stretch alone has few references
                values = rows.column(kind.schema.labels[0])[:, None]
        truth = rows.table[names].assign(
            **{"truth" + suffix: values[:, step] for step, suffix in enumerate(kind.output_suffixes)}
        )
        return result.merge(truth, on=names, how="left")
