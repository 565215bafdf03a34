"""The first step: snapshot. It ends the run when nothing has changed since an earlier contest."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from softgauge.ingestion.sent_labels import store_sent_labels
from softgauge.kinds.sensor_files import read_sensor
from softgauge.pipeline.job import TrialNews
from softgauge.pipeline.result import Result
from softgauge.pipeline.spec import RunSpec, spec_of
from softgauge.registry import audit
from softgauge.registry.approval import approve_unattended
from softgauge.registry.ledger import Ledger, open_ledger
from softgauge.storage.workspace import WorkspaceStorage


def snapshot(workspace: Path, sensor: str, search: Mapping[str, Any], only: list[str]) -> RunSpec | Result:
    store_sent_labels(root := WorkspaceStorage(workspace), read_sensor(root, sensor))
    spec = spec_of(root, sensor, search, only)
    return unless_new(root, spec) or spec


def unless_new(workspace: WorkspaceStorage, spec: RunSpec) -> Result | None:
    with open_ledger(workspace, spec.sensor) as ledger:
        if (version := _already_judged(ledger, spec.fingerprint)) is None:
            return None
        said = {"sensor": spec.sensor, "data_version": spec.data_version}
        reason = f"Its rows, suite, settings and code are as they were for version {version}."
        if spec.settings["approval"] == "auto" and approve_unattended(ledger, version):  # its own run was interrupted
            return Result(outcome="promoted", reasons=[reason], version=version, **said)
        news = TrialNews(standing=audit.trial(ledger))
    return Result(outcome="no_new_data", reasons=[reason, *news.reasons], trial=news.standing, **said)


def _already_judged(ledger: Ledger, fingerprint: str) -> int | None:
    champion = ledger.champion
    for version, contest in reversed(ledger.history.contests.items()):
        # A verdict stands while its champion does, and for good once a person has decided on the model.
        stands = (contest.champion == champion and version in ledger.versions) or ledger.history.standing(version)
        if fingerprint in {contest.fingerprint, contest.trial and contest.trial.passed_on} and stands:
            return version
    return None
