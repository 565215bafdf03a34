"""The steps that fit models: tune and train."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from softgauge.core.settings import Search
from softgauge.data.suite import limits_of
from softgauge.inference import storage
from softgauge.inference.bundle import Bundle
from softgauge.pipeline.job import NAIVE, Job, moment, training_data_in
from softgauge.pipeline.spec import chosen_candidates, digest
from softgauge.registry.tracking import Run
from softgauge.registry.versions import Registry
from softgauge.tuning import scheduler
from softgauge.tuning.fitting import TrainingData, Winner
from softgauge.tuning.split import Split
from softgauge.tuning.studies import StudyStorage, TrialRecord, searches
from softgauge.tuning.workers import Workers, cores, started

log = logging.getLogger(__name__)

DEFAULT_BUDGET = 300.0  # seconds, where neither a budget nor a number of trials is set
REFERENCE_ROWS = 80


def effort_of(search: Search) -> scheduler.Effort:
    return scheduler.Effort(search.budget or (math.inf if search.trials else DEFAULT_BUDGET), search.trials or math.inf)


# Takes the job, its training data, the workers that its settings ask for, and the most that its trials could keep busy.
WorkerLauncher = Callable[[Job, TrainingData, int | None, float], AbstractContextManager[Workers]]


@contextmanager
def on_this_machine(job: Job, training_data: TrainingData, wanted: int | None, most: float) -> Iterator[Workers]:
    # Two searches at once would each get half of what their budgets promise.
    with (
        job.workspace.lock("search", this_machine_only=True),
        started(int(min(wanted or cores(), most))) as workers_for,
    ):
        yield workers_for(training_data, partial(training_data_in, job.folder))


def search(
    job: Job,
    training_data: TrainingData,
    study_storage: StudyStorage,
    pool: Workers,
    on_trial: Callable[[TrialRecord], None] = lambda record: None,
) -> list[TrialRecord]:
    """Leaves the winner in the job."""
    settings, names = job.kind.settings.search, [candidate.name for candidate in chosen_candidates(job.kind)]
    winner, trials = scheduler.tune(
        names, training_data, effort_of(settings), settings.seed, study_storage, pool, on_trial
    )
    job.put("winner", winner)
    return trials


def refit(job: Job, training_data: TrainingData) -> tuple[Bundle, Bundle]:
    """The winner and the naive rule."""
    return training_data.bundles(job.spec.sensor, limits_of(job.spec.suite), job.get("winner", Winner))


def tune(folder: Path, start_workers: WorkerLauncher = on_this_machine) -> None:
    job = Job.at(folder)
    spec, settings, split = job.spec, job.kind.settings.search, job.get("split", Split)
    effort = effort_of(settings)
    # Scores from other rows, another split or another search space must never compete with these.
    name = digest([spec.fingerprint, split.validation_from, split.holdout_from])
    tags = {"sensor": spec.sensor, "data_version": spec.data_version, "code_version": spec.code_version}
    run = Run.start_or_resume(Registry(job.workspace, spec.sensor), name, tags)
    job.put("run", run.id)
    best = math.inf

    def show(trial: TrialRecord) -> None:
        nonlocal best
        title = f"{trial.candidate} #{trial.number}"
        run.log_trial(
            title, trial.state, trial.seconds, {"candidate": trial.candidate, **trial.params}, trial.rmse, trial.curve
        )
        if trial.number == 0 or (trial.rmse or math.inf) < 0.98 * best:
            best = min(best, trial.rmse or math.inf)
            score = trial.state if trial.rmse is None else f"validation RMSE {trial.rmse:.4g}"
            log.info("%s:   %s: %s (%.1f s)", spec.sensor, title, score, trial.seconds)

    kept_as = f"trials/{spec.sensor}/{name}"
    for earlier in searches(job.workspace, spec.sensor).keys() - {kept_as}:  # MLflow has their records
        StudyStorage.forget_in(job.workspace, earlier)
    names = [candidate.name for candidate in chosen_candidates(job.kind)]
    bounds = [
        f"{bound:g} {unit}" for bound, unit in ((effort.seconds, "s"), (effort.trials, "trials")) if bound < math.inf
    ]
    training_data, study_storage = training_data_in(folder), StudyStorage.of(job.workspace, kept_as)
    with start_workers(job, training_data, settings.workers, effort.trials) as pool:
        log.info("%s: searching %s for up to %s", spec.sensor, ", ".join(names), " or ".join(bounds))
        began = time.monotonic()
        trials = search(job, training_data, study_storage, pool, show)
        seconds = time.monotonic() - began
    winner = job.get("winner", Winner)
    job.put("trials", trials)
    busy = sum(trial.seconds for trial in trials)
    job.put("effort", {"seconds": seconds, "workers": pool.count, "trial_seconds": busy})
    log.info(
        "%s: %s leads after %d trials in %.0f s, at %.4g",
        spec.sensor,
        winner.candidate,
        len(trials),
        seconds,
        winner.validation_rmse,
    )


def train(folder: Path) -> None:
    """Refit the winner, and store it and the naive rule: the contest meets both only as bundles."""
    job, training_data = Job.at(folder), training_data_in(folder)
    sensor, winner = job.spec.sensor, job.get("winner", Winner)
    recent = training_data.rows.table["time"].tail(REFERENCE_ROWS)
    examples = job.table(since=recent.iloc[0], until=recent.iloc[-1])
    for name, bundle in zip(("bundle", NAIVE), refit(job, training_data), strict=True):
        storage.save(bundle, folder / name, examples)
    until = moment(training_data.split.holdout_from)
    log.info("%s: refitted %s on the rows before %s", sensor, winner.candidate, f"{until:%F %R}")
