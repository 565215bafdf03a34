"""Commands that read and write tables."""

from argparse import Namespace

from softgauge.api.calls import check_output
from softgauge.io.writing import write_table
from softgauge_flows.cli.answer import Answer, sensor_of
from softgauge_flows.cli.ingesting import gap_lines


def simulate(arguments: Namespace) -> Answer:
    sensor = sensor_of(arguments)
    check_output(sensor.storage, arguments.output)
    table = sensor.simulate(
        arguments.rows, seed=arguments.seed, start=arguments.start, drift=arguments.drift, faults=arguments.faults
    )
    write_table(table, arguments.output)
    first, last = (table["time"].iloc[row].isoformat() for row in (0, -1))
    data = {"file": str(arguments.output), "rows": len(table), "start": first, "end": last}
    return Answer(data, f"Wrote {len(table):,} simulated rows, {first} to {last}, to {arguments.output}.")


def export(arguments: Namespace) -> Answer:
    rows = len(sensor_of(arguments).export(arguments.output, version=arguments.version))
    return Answer({"file": str(arguments.output), "rows": rows}, f"Wrote {rows:,} rows to {arguments.output}.")


def predict(arguments: Namespace) -> Answer:
    done = sensor_of(arguments).predict_file(arguments.file, arguments.output, version=arguments.version)
    rows, summary = sum(done.status.values()), ", ".join(f"{count:,} {status}" for status, count in done.status.items())
    lines = [
        f"Scored {rows:,} rows with version {done.version} ({summary}) into {done.file}.",
        *(f"  {count:,} set aside: {reason}" for reason, count in done.set_aside.items()),
        *gap_lines(done.gaps, done.gap_causes),
    ]
    data = {"file": str(done.file), "version": done.version, "rows": rows, "status": done.status}
    return Answer(data | {"rows_set_aside": sum(done.set_aside.values())}, "\n".join(lines))
