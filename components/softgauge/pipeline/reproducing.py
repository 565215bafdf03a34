"""Gets back what a version was built from, and builds it again."""

import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd

from softgauge.inference import storage
from softgauge.pipeline.job import Job
from softgauge.pipeline.spec import code_version
from softgauge.registry.versions import Registry
from softgauge.storage.scratch import scratch

AGREEMENT = 0.01  # relative difference in RMSE: another processor or thread count rounds differently


@contextmanager
def recorded_job(
    registry: Registry, version: int, names: Sequence[str] = ("brief", "split", "winner", "evaluation")
) -> Iterator[Job]:
    with scratch(registry.workspace) as folder:
        job = Job.at(folder)
        for name in names:
            with registry.artifact(version, f"{name}.json") as file:
                shutil.copy(file, job.kept)
        yield job


def table_of(registry: Registry, version: int) -> tuple[pd.DataFrame, bool]:
    """The aligned rows, and whether they are simulated."""
    with recorded_job(registry, version) as job:
        return job.kind.align(job.table()), job.spec.simulated


def reproduce(registry: Registry, version: int) -> dict[str, Any]:
    """Refit from the recorded data, settings, parameters and lengths, and score on the same holdout."""
    from softgauge.pipeline import judging, learning, splitting, validating

    with recorded_job(registry, version) as job:
        validating.validate(job.folder, publish=False)
        splitting.label(job.folder)
        learning.train(job.folder)
        data = job.contest_data()
        again = data.holdout.scores(data.answer(storage.load(job.folder / "bundle"))).rmse
        scores = job.get("evaluation", judging.Evaluation).scores
        recorded = scores["challenger"].rmse if scores else None
        return {
            "sensor": registry.sensor,
            "version": version,
            "data_version": job.spec.data_version,
            "recorded_rmse": recorded,
            "reproduced_rmse": again,
            "agree": recorded is not None and again is not None and math.isclose(recorded, again, rel_tol=AGREEMENT),
            "same_code": job.spec.code_version == code_version(),
        }
