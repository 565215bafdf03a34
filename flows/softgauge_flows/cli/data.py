"""Commands that read and write tables."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator

import pandas as pd

import softgauge
from softgauge.core.rows import STOPPED
from softgauge.core.sensor import Simulation
from softgauge.data import partitions
from softgauge.data.simulating import simulated_table
from softgauge.errors import Refused
from softgauge.inference.scoring_files import score_pieces
from softgauge.inference.step_log import StepLog
from softgauge.ingestion.ingest_checks import check_units
from softgauge.ingestion.journal import Journal
from softgauge.io.readers.files import explained
from softgauge.io.readers.reading import Reader
from softgauge.io.readers.times import read_time
from softgauge.io.writing import write_pieces, write_table
from softgauge.kinds.sensor_files import read_sensor
from softgauge_flows.cli.answer import Answer, check_output, workspace_of
from softgauge_flows.cli.ingesting import gap_lines


def simulate(arguments: Namespace) -> Answer:
    workspace = workspace_of(arguments)
    kind = read_sensor(workspace, arguments.sensor).kind
    check_output(workspace, arguments.output)
    rows, start = arguments.rows or kind.simulated_rows, read_time(arguments.start)
    table = simulated_table(kind, Simulation(rows, arguments.seed, start, arguments.drift, arguments.faults))
    write_table(table, arguments.output)
    first, last = (table["time"].iloc[row].isoformat() for row in (0, -1))
    data = {"file": str(arguments.output), "rows": len(table), "start": first, "end": last}
    return Answer(data, f"Wrote {len(table):,} simulated rows, {first} to {last}, to {arguments.output}.")


def export(arguments: Namespace) -> Answer:
    workspace = workspace_of(arguments)
    check_output(workspace, arguments.output)
    if arguments.version is None:
        from softgauge.data.snapshots import catch_up

        catch_up(workspace)
        kind, files = read_sensor(workspace, arguments.sensor).kind, partitions.partitions(workspace, arguments.sensor)
        if not files:
            raise Refused(f"{arguments.sensor} has no data yet.", "Add an export with `softgauge ingest`.")
        table = StepLog(workspace, arguments.sensor).with_labels(
            kind.schema, lambda: partitions.load(files, kind.schema)
        )
        table, simulated = kind.align(table), partitions.is_simulated(files)
    else:
        from softgauge.pipeline.reproducing import table_of
        from softgauge.registry.versions import Registry

        table, simulated = table_of(Registry(workspace, arguments.sensor), arguments.version)
    if STOPPED in table:
        table = table[table.drop(columns=["time", STOPPED]).notna().any(axis=1) | table[STOPPED].isna()].drop(
            columns=STOPPED
        )
    write_table(table.assign(simulated=1) if simulated else table, arguments.output)
    return Answer(
        {"file": str(arguments.output), "rows": len(table)}, f"Wrote {len(table):,} rows to {arguments.output}."
    )


def predict(arguments: Namespace) -> Answer:
    workspace = workspace_of(arguments)
    check_output(workspace, arguments.output)
    if arguments.output.resolve() == arguments.file.resolve():
        raise Refused(f"The output would overwrite the input, {arguments.file}.")
    # Exports are read as the sensor file says today: the plant's format may have changed since the model was trained.
    sensor = read_sensor(workspace, arguments.sensor)
    predictor = softgauge.load(arguments.sensor, workspace.root, arguments.version)
    reader = Reader(predictor.schema, sensor.settings.source)
    counts = Counter[str]()

    def counted() -> Iterator[pd.DataFrame]:
        for output in score_pieces(predictor, reader.file(arguments.file)):
            counts.update({str(status): int(count) for status, count in output["status"].value_counts().items()})
            yield output
        with explained(arguments.file):
            check_units(reader, sensor, Journal(workspace, sensor.name))
        if not counts:
            raise Refused(f"{arguments.file} has no usable rows.")

    write_pieces(counted(), arguments.output)
    account, set_aside = reader.account, reader.account.lines_set_aside()
    lines = [f"  {count:,} set aside: {reason}" for reason, count in set_aside["reason"].value_counts().items()]
    summary = ", ".join(f"{count:,} {status}" for status, count in counts.items())
    text = f"Scored {counts.total():,} rows with version {predictor.version} ({summary}) into {arguments.output}."
    data = {"file": str(arguments.output), "version": predictor.version, "rows": counts.total(), "status": counts}
    return Answer(
        data | {"rows_set_aside": len(set_aside)},
        "\n".join([text, *lines, *gap_lines(account.gaps, dict(account.words.most_common()))]),
    )
