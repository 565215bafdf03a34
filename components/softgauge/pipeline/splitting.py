"""The steps that settle what is learnt and what is held out: label and split."""

import logging
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from softgauge.pipeline.job import Job
from softgauge.pipeline.result import Result
from softgauge.pipeline.rivals import find_rivals, load_rivals
from softgauge.registry.ledger import open_ledger
from softgauge.tuning.split import NothingUnseen, Split, plan_split

log = logging.getLogger(__name__)


def label(folder: Path) -> None:
    job = Job.at(folder)
    labels = job.kind.label(job.rows())
    job.put_labels(labels)
    if job.spec.known_until is None:
        log.info("%s: %s rows have a %s label", job.spec.sensor, f"{labels.scored.sum():,}", labels.origin)


def hold_out(job: Job, champion_until: int | None, others_until: Sequence[int] = ()) -> Split:
    """Leaves the split in the job. Each `until` is the time before which a rival was fitted."""
    planned = plan_split(
        job.rows(), job.labels(), job.kind.holdout_units, champion_until, others_until, job.kind.learns
    )
    job.put("split", planned)
    return planned


def split(folder: Path) -> Result | None:
    job = Job.at(folder)
    rows, labels, kind = job.rows(), job.labels(), job.kind
    with open_ledger(job.workspace, job.spec.sensor) as ledger:
        rivals = find_rivals(job, ledger)
        load_rivals(ledger, rivals)  # one that does not load is found now, rather than after the search
    until = {role: pd.Timestamp(time).value for role, time in rivals.fitted_until.items()}
    try:
        planned = hold_out(job, until.pop("champion", None), list(until.values()))
    except NothingUnseen:
        needed = f"About {2 * kind.holdout_units[0]} newer {kind.unit_name}, labelled, would allow a contest."
        return job.result(
            "undecided", [f"No labelled rows are later than those that its rivals were fitted on. {needed}"]
        )
    job.put("rivals", rivals)
    log.info("%s: the last %s rows are held out", job.spec.sensor, f"{len(planned.holdout(rows, labels)):,}")
    return None
