"""Finds the versions that a model must beat."""

from softgauge.errors import Fault
from softgauge.inference.predictor import Predictor
from softgauge.pipeline.job import Job, Rivals
from softgauge.pipeline.spec import digest
from softgauge.registry.ledger import Ledger


def find_rivals(job: Job, ledger: Ledger) -> Rivals:
    definition, comparable, fitted_until = digest(job.labels().definition), {}, {}
    for role, version in {"champion": ledger.champion, "waiting": ledger.challenger}.items():
        if version and (contest := ledger.contest(version)) and contest.label_definition == definition:
            comparable[role], fitted_until[role] = version, contest.fitted_until
    on_trial = ledger.contest(ledger.on_trial) if ledger.on_trial else None
    return Rivals(
        champion=ledger.champion,
        comparable=comparable,
        fitted_until=fitted_until,
        earlier_contests=ledger.history.contests_against(ledger.champion),
        on_trial=ledger.on_trial,
        trial_evidence=on_trial.evidence if on_trial else None,
    )


def load_rivals(ledger: Ledger, rivals: Rivals) -> dict[str, Predictor]:
    predictors = {}
    for role, version in rivals.comparable.items():
        try:
            predictors[role] = ledger.registry.stored_predictor(version)
        except Fault as fault:
            command = f"rollback {ledger.sensor}" if role == "champion" else f"reject {ledger.sensor} {version}"
            raise Fault(fault.headline, f"Restore mlruns/ from a backup, or run `softgauge {command}`.") from fault
    return predictors
