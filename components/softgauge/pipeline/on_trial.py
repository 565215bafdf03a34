"""The step that adds later labels to an undecided version's comparison: continue_trial.

Each look scores the whole trial afresh, so a label that has been corrected or excluded counts as it now stands.
"""

import logging
from pathlib import Path

from softgauge.errors import Fault
from softgauge.evaluation.contest import ContestData, hold_contest, label_delay_of
from softgauge.inference import storage
from softgauge.inference.predictor import Predictor
from softgauge.pipeline.job import NAIVE, Job, TrialNews
from softgauge.pipeline.judging import Evaluation, not_automatic, put_evaluation
from softgauge.pipeline.report import Report
from softgauge.pipeline.reproducing import recorded_job
from softgauge.pipeline.result import Result
from softgauge.pipeline.rivals import find_rivals, load_rivals
from softgauge.pipeline.spec import digest
from softgauge.registry import audit, descriptions
from softgauge.registry.approval import approve_unattended
from softgauge.registry.ledger import Ledger, open_ledger
from softgauge.registry.records import Contest, TrialAction
from softgauge.registry.versions import REPORT
from softgauge.tuning.split import Split

log = logging.getLogger(__name__)

_ACTIONS: dict[str, TrialAction] = {"pass": "trial_passed", "undecided": "trial_continued", "fail": "trial_dropped"}
_REPORTED = ("brief", "split", "winner", "evaluation", "trials", "labels")


def is_due(job: Job) -> bool:
    with open_ledger(job.workspace, job.spec.sensor) as ledger:
        return bool(_awaiting_labels(job, ledger))


def continue_trial(folder: Path) -> Result | None:
    """A result if a version passed, which ends the retraining."""
    job, notes = Job.at(folder), list[str]()
    with open_ledger(job.workspace, job.spec.sensor) as ledger:
        versions = _awaiting_labels(job, ledger)
    for version in versions:
        if isinstance(found := _look(job, version), Result):
            return found
        notes += found
    with open_ledger(job.workspace, job.spec.sensor) as ledger:
        job.put("trial", TrialNews(notes=notes, standing=audit.trial(ledger)))
    return None


def obstacle(data: ContestData, predictor: Predictor) -> str:
    """Why the comparison that `predictor` began cannot go on, or ""."""
    if label_delay_of(predictor) != data.kind.label_delay_s:
        return "`label_delay` has changed since it was trained."
    if not (data.labels.scored & (data.rows.time < data.split.holdout_from)).any():
        return "Its trial has outgrown the rows that a retraining reads (`history_rows` under [search])."
    if not len(data.holdout.truth):
        return "None of the labels that it was judged on is left."
    return ""


def _awaiting_labels(job: Job, ledger: Ledger) -> list[int]:
    """Where approval is automatic, a first model that passed with less than `confidence` awaits labels too."""
    waiting = ledger.contest(ledger.challenger) if ledger.challenger else None
    unsure = waiting and not waiting.confident and not waiting.label_changed and job.kind.settings.approval == "auto"
    return [version for version in (ledger.challenger if unsure else None, ledger.on_trial) if version]


def _look(job: Job, version: int) -> Result | list[str]:
    with open_ledger(job.workspace, job.spec.sensor) as ledger:
        if version not in _awaiting_labels(job, ledger):
            return []
        contest, rivals = ledger.history.contests[version], find_rivals(job, ledger)
        if rivals.comparable.get("waiting") == version:
            del rivals.comparable["waiting"]
        predictors = load_rivals(ledger, rivals)
        try:
            predictors["challenger"], predictors["naive"], split = _stored(ledger, version)
        except Fault as fault:
            return _drop(ledger, version, contest, fault.headline)
        if contest.label_definition != digest(job.labels().definition):
            return _drop(ledger, version, contest, "The label is no longer defined as it was in its contest.")
    assert contest.trial is not None
    data = job.contest_data(split)
    if why := obstacle(data, predictors["challenger"]):
        with open_ledger(job.workspace, job.spec.sensor) as ledger:
            return _drop(ledger, version, contest, why)

    contested = hold_contest(data, predictors, contest.trial.earlier_contests, contest.trial.first_look)
    verdict, was_waiting = contested.verdict, contest.decision == "pass"
    log.info("%s: version %d on trial: %s", job.spec.sensor, version, verdict.reasons[0])
    if was_waiting and not verdict.confident:
        return [f"Version {version} awaits approval, and is not yet certain enough for it to be automatic."]
    if verdict.decision == "undecided" and verdict.evidence == contest.evidence:
        return []
    if verdict.decision == "undecided" and verdict.evidence:
        verdict.reasons.append(f"It stays on trial. {verdict.evidence.outlook}")
    verdict.reasons += not_automatic(job, verdict, rivals)

    with recorded_job(ledger.registry, version, _REPORTED) as own:
        own.put("rivals", rivals)
        own.put("validation", job.get("validation", dict[str, object]))
        importance = own.get("evaluation", Evaluation).importance
        evaluation = put_evaluation(own, data, contested, importance=importance, first_look=contest.trial.first_look)
        report = Report.of(own)
    passed_on = job.spec.fingerprint if verdict.decision == "pass" else None
    trial = contest.trial.model_copy(update={"passed_on": passed_on})
    contest = contest.model_copy(update=evaluation.findings() | {"trial": trial, "tested": contest.tested})

    with open_ledger(job.workspace, job.spec.sensor) as ledger:
        if version not in _awaiting_labels(job, ledger):  # a person has decided meanwhile
            return []
        ledger.registry.write_text(contest.run_id, REPORT, report.html())  # the approver reads the whole trial
        descriptions.write(ledger.registry, ledger.versions[version], report.markdown(plots=False))
        ledger.record(_ACTIONS[contest.decision], version, reason=verdict.reasons[0], contest=contest)
        page = ledger.report(version)
        if contest.decision != "pass":
            return [_dropped(version, verdict.reasons[0])] * (contest.decision == "fail")
        promoted = job.kind.settings.approval == "auto" and approve_unattended(ledger, version)
        standing = audit.trial(ledger)
    (job.folder / "report.md").write_text(report.markdown(plots=True), encoding="utf-8")
    seen = f"{verdict.evidence.units:,} labelled {verdict.evidence.unit_name}" if verdict.evidence else ""
    return job.result(
        "promoted" if promoted else "challenger",
        [*verdict.reasons, f"It passed on trial, after {seen}, so no new model was trained."],
        version=version,
        candidate=contest.candidate,
        report=str(page),
        trial=standing,
        **evaluation.for_result(),
    ).model_copy(update={"data_version": contest.data_version})


def _stored(ledger: Ledger, version: int) -> tuple[Predictor, Predictor, Split]:
    with recorded_job(ledger.registry, version, ["split"]) as own, ledger.registry.artifact(version, NAIVE) as naive:
        return ledger.registry.stored_predictor(version), storage.load(naive), own.get("split", Split)


def _drop(ledger: Ledger, version: int, contest: Contest, why: str) -> list[str]:
    """A challenger has passed, so it goes on waiting for a person."""
    if version != ledger.on_trial:
        return [f"Version {version} awaits approval, which cannot become automatic. {why}"]
    dropped = contest.model_copy(update={"decision": "fail", "reasons": [why]})
    ledger.record("trial_dropped", version, reason=why, contest=dropped)
    return [_dropped(version, why)]


def _dropped(version: int, why: str) -> str:
    return f"Version {version} is dropped from its trial. {why}"
