"""Commands that read and write tables."""

from pathlib import Path
from typing import Annotated

from softgauge_flows.cli.answer import Answer
from softgauge_flows.cli.context import Context
from softgauge_flows.cli.ingesting import gap_lines
from softgauge_flows.cli.options import Output, SensorName, described, number, option, read_seed


def simulate(
    sensor: SensorName,
    /,
    *,
    output: Output,
    rows: Annotated[
        int | None, option("N", "How many rows. The default is enough to train on.", number(int, 1))
    ] = None,
    seed: Annotated[int, option("SEED", "The same seed gives the same rows.", read_seed)] = 0,
    start: Annotated[str, option("TIME", "The time of the first row.")] = "2026-01-01",
    drift: Annotated[
        float,
        option(
            "X", "How far the process has drifted, from 0 to 3. At 1, a model needs retraining.", number(float, 0, 3)
        ),
    ] = 0,
    faults: Annotated[
        float, option("SHARE", "The share of rows with a bad reading, from 0 to 1.", number(float, 0, 1))
    ] = 0,
    context: Context,
) -> Answer:
    """Write simulated data for a sensor to a file."""
    table = context.plant[sensor].simulate(rows, seed=seed, start=start, drift=drift, faults=faults, output=output)
    first, last = (table["time"].iloc[row].isoformat() for row in (0, -1))
    data = {"file": str(output), "rows": len(table), "start": first, "end": last}
    return Answer(data, f"Wrote {len(table):,} simulated rows, {first} to {last}, to {output}.")


def export(
    sensor: SensorName,
    /,
    *,
    output: Output,
    version: Annotated[
        int | None, option("V", "Write the rows that this model version was built from, and not today's.", number(int))
    ] = None,
    context: Context,
) -> Answer:
    """Write a sensor's stored rows to a file, aligned in time as its models see them."""
    rows = len(context.plant[sensor].export(output, version=version))
    return Answer({"file": str(output), "rows": rows}, f"Wrote {rows:,} rows to {output}.")


def predict(
    sensor: SensorName,
    file: Annotated[Path, described("The export to score.")],
    /,
    *,
    output: Output,
    version: Annotated[int | None, option("V", "The model version. The default is the champion.", number(int))] = None,
    context: Context,
) -> Answer:
    """Score an export, and write the predictions to a file."""
    done = context.plant[sensor].predict_file(file, output, version=version)
    rows, summary = sum(done.status.values()), ", ".join(f"{count:,} {status}" for status, count in done.status.items())
    lines = [
        f"Scored {rows:,} rows with version {done.version} ({summary}) into {done.file}.",
        *(f"  {count:,} set aside: {reason}" for reason, count in done.set_aside.items()),
        *gap_lines(done.gaps, done.gap_causes),
    ]
    data = {"file": str(done.file), "version": done.version, "rows": rows, "status": done.status}
    return Answer(data | {"rows_set_aside": sum(done.set_aside.values())}, "\n".join(lines))
