"""The steps that fit models: tune and train."""

from __future__ import annotations

import logging
import math
from pathlib import Path

from softgauge.contest.fitting import Material, Winner
from softgauge.contest.split import Split
from softgauge.contest.tuning import Effort, TrialRecord
from softgauge.contest.tuning import tune as search
from softgauge.data.suite import limits_of
from softgauge.registry.tracking import Run
from softgauge.registry.versions import Registry
from softgauge.retraining.job import Job, digest, moment
from softgauge.retraining.preparing import chosen_candidates
from softgauge.serving import storage
from softgauge.serving.bundle import Bundle

log = logging.getLogger(__name__)

DEFAULT_BUDGET = 300.0  # seconds, where neither a budget nor a number of trials is set
REFERENCE_ROWS = 80


def tune(folder: Path) -> None:
    job = Job.at(folder)
    brief, settings, split = job.brief, job.kind.settings.search, job.get("split", Split)
    effort = Effort(settings.budget or (math.inf if settings.trials else DEFAULT_BUDGET), settings.trials or math.inf)
    # Scores from other rows, another split or another search space must never compete with these.
    name = digest([brief.fingerprint, split.validation_from, split.holdout_from])
    tags = {"sensor": brief.sensor, "data_version": brief.data_version, "code_version": brief.code_version}
    run = Run.start_or_resume(Registry(job.workspace, brief.sensor), name, tags)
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
            log.info("%s:   %s: %s (%.1f s)", brief.sensor, title, score, trial.seconds)

    candidates = chosen_candidates(job.kind)
    bounds = [
        f"{bound:g} {unit}" for bound, unit in ((effort.seconds, "s"), (effort.trials, "trials")) if bound < math.inf
    ]
    log.info("%s: searching %s for up to %s", brief.sensor, ", ".join(c.name for c in candidates), " or ".join(bounds))
    material = Material.of(job.rows(), job.labels(), split)
    journal = job.workspace.state("trials", brief.sensor) / f"{name}.log"
    winner, trials = search(candidates, material, effort, settings.seed, journal, show)
    job.put("winner", winner)
    job.put("trials", trials)
    log.info(
        "%s: %s leads after %d trials, at %.4g", brief.sensor, winner.candidate, len(trials), winner.validation_rmse
    )


def train(folder: Path) -> None:
    """Refit the winner, and store it and the naive rule: the contest meets both only as bundles."""
    job = Job.at(folder)
    kind, winner, split = job.kind, job.get("winner", Winner), job.get("split", Split)
    material = Material.of(job.rows(), job.labels(), split)
    candidate = next(candidate for candidate in kind.candidates() if candidate.name == winner.candidate)
    recent = material.rows.table["time"].tail(REFERENCE_ROWS)
    examples = job.table(since=recent.iloc[0], until=recent.iloc[-1])
    limits = limits_of(job.brief.suite)
    challenger = Bundle(job.brief.sensor, kind, limits, material.refit(candidate, winner), winner.half_widths)
    naive = Bundle(job.brief.sensor, kind, limits, kind.naive(material.final(winner, recency=False)), None)
    storage.save(challenger, folder / "bundle", examples)
    storage.save(naive, folder / "naive", examples)
    log.info(
        "%s: refitted %s on all rows before %s",
        job.brief.sensor,
        winner.candidate,
        f"{moment(split.holdout_from):%F %R}",
    )
