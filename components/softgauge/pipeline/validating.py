"""The step that holds the rows to their suite: validate."""

import logging
import shutil
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow
from pydantic import BaseModel

from softgauge.errors import Refused
from softgauge.io.writing import write_table
from softgauge.pipeline.job import Job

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
