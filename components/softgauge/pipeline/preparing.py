"""The steps before any model is fitted: snapshot, validate, label and split. A returned Result ends the run."""

import logging
import shutil
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow
from pydantic import BaseModel

from softgauge.core.sensor import Candidate, Kind
from softgauge.core.settings import OPERATIONAL, Settings
from softgauge.data import partitions, snapshots
from softgauge.data.suite import read_suite
from softgauge.errors import Fault, Refused, suggest
from softgauge.ingestion.sent_labels import store_sent_labels
from softgauge.io.writing import write_table
from softgauge.kinds import build_kind, packages_behind
from softgauge.kinds.sensor_files import read_sensor
from softgauge.pipeline.job import Job, Result, Rivals, RunSpec, code_version, digest
from softgauge.registry.approval import approve_unattended
from softgauge.registry.ledger import Ledger, open_ledger
from softgauge.storage.workspace import WorkspaceStorage
from softgauge.tuning.split import NothingUnseen, plan_split

log = logging.getLogger(__name__)

SHORTEST_DROPOUT = 3  # rows
MOST_NAMED = 12


class ValidationSummary(BaseModel):
    rows: int
    usable: int
    findings: list[dict[str, Any]]  # action, reason, rows
    warnings: list[str]
    refusals: list[str]
    rules: list[dict[str, Any]]


def chosen_candidates(kind: Kind[Settings]) -> list[Candidate]:
    offered, wanted = {candidate.name: candidate for candidate in kind.candidates()}, kind.settings.search.candidates
    for name in wanted:
        if name not in offered:
            raise Refused(f"A {kind.settings.kind} sensor has no candidate {name!r}.", suggest(name, offered))
    return [candidate for name, candidate in offered.items() if name in wanted or not wanted]


def spec_of(workspace: WorkspaceStorage, sensor: str, search: Mapping[str, Any], only: list[str]) -> RunSpec:
    """`search` overrides the sensor file's [search] table, and `only` its candidates."""
    kind = read_sensor(workspace, sensor).kind
    filed = kind.settings.model_dump(mode="json")
    given = {key: value for key, value in search.items() if value is not None}
    if only:  # one request may name candidates of several kinds
        given["candidates"] = [candidate.name for candidate in kind.candidates() if candidate.name in only] or only
    effort = {"budget": None, "trials": None} if given.keys() & {"budget", "trials"} else {}
    settings = filed | {"search": filed["search"] | effort | given}
    chosen = chosen_candidates(build_kind(settings))
    suite = read_suite(workspace.suite_file(sensor))
    taken = snapshots.take(workspace, sensor)

    # How long one command searched is left out: were it a setting, each new --budget would be another draw at the gate.
    shaping = {key: value for key, value in filed.items() if key not in {*OPERATIONAL, "source"}}
    shaping["search"] = filed["search"] | {
        "candidates": [candidate.name for candidate in chosen],
        "seed": settings["search"]["seed"],
        "workers": None,
    }
    if packages := packages_behind(kind, chosen):  # a plug-in's new release is new code
        shaping["plugins"] = packages
    return RunSpec(
        sensor=sensor,
        settings=settings,
        suite=suite,
        data_version=taken.version,
        code_version=code_version(),
        fingerprint=digest(
            [[partition.file.name for partition in taken.partitions], suite["expectations"], shaping, code_version()]
        ),
        simulated=partitions.is_simulated(taken.partitions),
    )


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
    return Result(outcome="no_new_data", reasons=[reason], **said)


def _already_judged(ledger: Ledger, fingerprint: str) -> int | None:
    champion = ledger.champion
    for version, contest in reversed(ledger.history.contests.items()):
        # A verdict stands while its champion does, and for good once a person has decided on the model.
        stands = (contest.champion == champion and version in ledger.versions) or ledger.history.standing(version)
        if contest.fingerprint == fingerprint and stands:
            return version
    return None


def validate(folder: Path, publish: bool = True) -> None:
    from softgauge.data import validation

    job = Job.at(folder)
    docs = job.workspace.data_docs(job.spec.sensor) if publish else None
    outcome = validation.validate(job.kind, job.table(), job.spec.suite, docs)
    findings = outcome.screened.findings()
    rows, periods = outcome.screened.rows(), outcome.screened.faulty_periods()
    counts = findings.groupby(["action", "reason"]).size().sort_values(ascending=False).reset_index(name="rows")
    summary = ValidationSummary(
        rows=len(outcome.screened.table),
        usable=int(outcome.screened.usable.sum()),
        findings=counts.to_dict("records"),
        warnings=outcome.warnings + _name_faults(periods) + job.kind.warnings(rows),
        refusals=outcome.refusals,
        rules=outcome.results,
    )
    job.put("validation", summary)
    if docs:
        shutil.copy(docs, job.kept / "data-docs.html")
    listed_in = job.workspace.set_aside(job.spec.sensor) / "validation.csv"
    if publish and (len(findings) or len(periods) or listed_in.exists()):
        write_table(findings, listed_in)
        write_table(periods, listed_in.with_name("faults.csv"))
        shutil.copy(listed_in, job.kept / "findings.csv")
        shutil.copy(listed_in.with_name("faults.csv"), job.kept)
    if outcome.refusals:
        listing = f"The rows are listed in {listed_in}. " if len(findings) else ""
        suite = job.workspace.suite_file(job.spec.sensor)
        more = f" And {len(outcome.refusals) - 5} more rules." if len(outcome.refusals) > 5 else ""
        raise Refused(
            " ".join(outcome.refusals[:5]) + more,
            f"{listing}Ingest corrected rows, `exclude` the period in the sensor file, or edit {suite}.",
        )
    job.put_rows(rows)
    pyarrow.default_memory_pool().release_unused()  # the search's workers are about to need it
    if not publish:
        return
    actions = "".join(f", {count:,} {action}" for action, count in findings["action"].value_counts().items())
    log.info("%s: %s rows pass %d rules%s", job.spec.sensor, f"{summary.usable:,}", len(summary.rules), actions)
    for warning in summary.warnings:
        log.warning("%s: warning: %s", job.spec.sensor, warning)


def _name_faults(periods: pd.DataFrame) -> list[str]:
    """Each sensor's fault once, by its longest period. A few missing readings are left to the findings."""
    periods = periods[(periods["fault"] != "dropped out") | (periods["rows"] >= SHORTEST_DROPOUT)]
    named = []
    for (column, fault), own in islice(periods.groupby(["column", "fault"], sort=False), MOST_NAMED):
        start, end = own["start"].iloc[0], own["end"].iloc[0]
        when = f"at {start:%F %T}" if start == end else f"from {start:%F %T} to {end:%F %T}"
        named.append(f"{column}: {fault} {when} UTC" + f", and {len(own) - 1:,} more times" * (len(own) > 1) + ".")
    return named


def label(folder: Path) -> None:
    job = Job.at(folder)
    labels = job.kind.label(job.rows())
    job.put_labels(labels)
    if job.spec.known_until is None:
        log.info("%s: %s rows have a %s label", job.spec.sensor, f"{labels.scored.sum():,}", labels.origin)


def split(folder: Path) -> Result | None:
    job = Job.at(folder)
    rows, labels, kind = job.rows(), job.labels(), job.kind
    with open_ledger(job.workspace, job.spec.sensor) as ledger:
        champion, earlier = ledger.champion, ledger.history.contests_against(ledger.champion)
        present = {"champion": champion, "waiting": ledger.challenger}
        contests = {role: (version, ledger.contest(version)) for role, version in present.items() if version}
    comparable, until = {}, {}
    for role, (version, contest) in contests.items():
        if contest and contest.label_definition == digest(labels.definition):
            _prove_loads(ledger, role, version)
            comparable[role], until[role] = version, pd.Timestamp(contest.fitted_until).value
    try:
        planned = plan_split(rows, labels, kind.holdout_units, until.pop("champion", None), list(until.values()))
    except NothingUnseen:
        needed = f"About {2 * kind.holdout_units[0]} newer {kind.unit_name}, labelled, would allow a contest."
        return job.result(
            "undecided", [f"No labelled rows are later than those that its rivals were fitted on. {needed}"]
        )
    job.put("split", planned)
    job.put("rivals", Rivals(champion=champion, comparable=comparable, earlier_contests=earlier))
    log.info("%s: the last %s rows are held out", job.spec.sensor, f"{len(planned.holdout(rows, labels)):,}")
    return None


def _prove_loads(ledger: Ledger, role: str, version: int) -> None:
    """Now, rather than after the search."""
    try:
        ledger.registry.stored_predictor(version)
    except Fault as fault:
        command = f"rollback {ledger.sensor}" if role == "champion" else f"reject {ledger.sensor} {version}"
        raise Fault(fault.headline, f"Restore mlruns/ from a backup, or run `softgauge {command}`.") from fault
