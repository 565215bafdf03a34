"""The last step: register."""

import shutil
from pathlib import Path

from softgauge.data import snapshots
from softgauge.inference.bundle import Bundle
from softgauge.inference.predictor import Predictor
from softgauge.pipeline.job import NAIVE, Job, Rivals, moment
from softgauge.pipeline.judging import Evaluation
from softgauge.pipeline.report import Report
from softgauge.pipeline.result import OUTCOME_OF, Result
from softgauge.pipeline.spec import digest
from softgauge.registry import audit, pyfunc
from softgauge.registry.approval import approve_unattended
from softgauge.registry.ledger import CONTEST_FILE, open_ledger
from softgauge.registry.records import Contest, Trial
from softgauge.registry.tracking import Run
from softgauge.registry.versions import MODEL, REPORT, Registry
from softgauge.tuning.fitting import Winner
from softgauge.tuning.split import Split


def register(folder: Path) -> Result:
    job = Job.at(folder)
    spec, winner, evaluation = job.spec, job.get("winner", Winner), job.get("evaluation", Evaluation)
    registry = Registry(job.workspace, spec.sensor)
    run = Run(registry, job.get("run", str))
    contest = _contest(job, run.id)
    job.put(Path(CONTEST_FILE).stem, contest)
    if contest.trial:
        shutil.copytree(folder / NAIVE, job.kept / NAIVE, dirs_exist_ok=True)
    report = Report.of(job)
    (job.kept / REPORT).write_text(report.html(), encoding="utf-8")
    (folder / "report.md").write_text(report.markdown(plots=True), encoding="utf-8")
    pyfunc.wrap(folder / "bundle", Predictor(Bundle.read(folder / "bundle")), job.kept / MODEL)

    metrics = {f"{role}_{name}": value for role, scores in evaluation.scores.items() for name, value in scores}
    run.log_folder(job.kept)
    run.flush_files()
    run.end(succeeded=True)  # first, so that no later attempt resumes a run whose parameters are already fixed
    run.log(_parameters(winner), metrics | {"validation_rmse": winner.validation_rmse})

    outcome, reasons = OUTCOME_OF[contest.decision], list(evaluation.verdict.reasons)
    snapshots.claim(job.workspace, spec.data_version)
    with open_ledger(job.workspace, spec.sensor) as ledger:
        version = registry.create_version(run.id, _tags(job, contest, evaluation), report.markdown(plots=False))
        ledger.catch_up()
        if contest.decision == "pass" and (objection := ledger.objection(version)):
            outcome = "undecided"
            reasons.insert(0, f"It passed, but {objection}. Retrain for a fresh contest.")
        elif job.kind.settings.approval == "auto" and approve_unattended(ledger, version):
            outcome = "promoted"
        standing = audit.trial(ledger)
    page = registry.report(version)
    details = {"version": version, "candidate": winner.candidate, "report": str(page), "trial": standing}
    return job.result(outcome, reasons, **details, **evaluation.for_result())


def abandon(folder: Path) -> None:
    """Mark the MLflow run of a retraining that failed. Its trials stay, for the next attempt."""
    job = Job.at(folder)
    if (job.kept / "run.json").exists():
        Run(Registry(job.workspace, job.spec.sensor), job.get("run", str)).end(succeeded=False)


def _parameters(winner: Winner) -> dict[str, object]:
    members = {
        f"{number}.{name}": value
        for number, member in enumerate(winner.members, 1)
        for name, value in {"candidate": member.candidate, "weight": member.weight, **member.params}.items()
    }
    return {"candidate": winner.candidate, **winner.recency.model_dump(), **members}


def _contest(job: Job, run_id: str) -> Contest:
    spec, labels = job.spec, job.labels()
    evaluation, rivals = job.get("evaluation", Evaluation), job.get("rivals", Rivals)
    verdict, trial = evaluation.verdict, None
    if verdict.evidence and (evaluation.goes_on_trial or (verdict.decision == "pass" and not verdict.confident)):
        trial = Trial(earlier_contests=rivals.earlier_contests, first_look=verdict.evidence.units)
    return Contest(
        run_id=run_id,
        champion=rivals.champion,
        label_changed=rivals.label_changed,
        candidate=job.get("winner", Winner).candidate,
        data_version=spec.data_version,
        code_version=spec.code_version,
        fingerprint=spec.fingerprint,
        label_definition=digest(labels.definition),
        labels=labels.origin,
        simulated=spec.simulated,
        fitted_until=moment(job.get("split", Split).holdout_from).to_pydatetime(),
        trial=trial,
        **evaluation.findings(),
    )


def _tags(job: Job, contest: Contest, evaluation: Evaluation) -> dict[str, str]:
    shown = contest.model_dump(include={"candidate", "data_version", "code_version", "labels"})
    scores = {
        f"rmse_{role}": f"{found.rmse:.6g}" for role, found in evaluation.scores.items() if found.rmse is not None
    }
    return {
        "sensor": job.spec.sensor,
        "verdict": contest.decision,
        "approval": "pending" if contest.decision == "pass" else "not eligible",
        "simulated": str(contest.simulated).lower(),
        "suite": digest(job.spec.suite["expectations"]),
        "settings": digest(job.spec.settings),
        **shown,
        **scores,
    }
