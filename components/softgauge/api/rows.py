"""A sensor's verbs that read and write its rows."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from softgauge.api.calls import Table, Time, as_files, check_output, instant, own_errors
from softgauge.api.results import Records
from softgauge.errors import Refused
from softgauge.storage.workspace import WorkspaceStorage

if TYPE_CHECKING:
    import pandas as pd

    from softgauge.core.sensor import SensorConfig
    from softgauge.ingestion.ingest import Ingested
    from softgauge.ingestion.undoing import Undone, Withdrawn


class SensorRows:
    def __init__(self, storage: WorkspaceStorage, name: str) -> None:
        storage.require(name)
        self.storage, self.name = storage, name

    @property
    def config(self) -> SensorConfig:
        """The sensor file as it is now. Its keys are in `config.settings`."""
        from softgauge.kinds.sensor_files import read_sensor

        return read_sensor(self.storage, self.name)

    @own_errors
    def simulate(
        self,
        rows: int | None = None,
        *,
        seed: int = 0,
        start: Time = "2026-01-01",
        drift: float = 0,
        faults: float = 0,
        output: str | Path | None = None,
    ) -> pd.DataFrame:
        """Return simulated rows, by default enough to train on, and write them to `output` if it is given.

        `drift` is from 0 to 3, and at 1 a model needs retraining. `faults` is the share of rows with a bad reading.
        """
        from softgauge.core.sensor import Simulation
        from softgauge.data.simulating import simulated_table
        from softgauge.io.writing import write_table

        if (rows is not None and rows < 1) or seed < 0 or not (0 <= drift <= 3 and 0 <= faults <= 1):
            raise Refused("`rows` must be 1 or more, `seed` 0 or more, `drift` 0 to 3, and `faults` 0 to 1.")
        if output:
            check_output(self.storage, Path(output))
        kind = self.config.kind
        table = simulated_table(kind, Simulation(rows or kind.simulated_rows, seed, instant(start), drift, faults))
        if output:
            write_table(table, Path(output))
        return table

    @own_errors
    def ingest(self, *tables: Table, dry_run: bool = False, force: bool = False, since: Time | None = None) -> Ingested:
        """Store tables, all of them or none. With no table, pull from the historian, from `since` if given.

        `force` also stores values that were overruled before, or whose times or units differ from the stored ones.
        """
        from softgauge.ingestion.ingest import Arrival, ingest
        from softgauge.ingestion.pulling import pull
        from softgauge.ingestion.sent_labels import store_sent_labels

        config = self.config
        if tables and since:
            raise Refused("`since` is for a pull from the historian, and takes no table.")
        if not (tables or config.settings.has_connector):
            raise Refused(f"Name the files to ingest: {self.name} has no [influxdb] or [connector] table to pull from.")
        if not dry_run:
            store_sent_labels(self.storage, config)
        if not tables:
            start = instant(since, config.settings.source.timezone) if since else None
            return pull(self.storage, config, dry_run, start, Arrival(force=force))
        with as_files(tables) as (files, called):
            return ingest(self.storage, config, files, dry_run, arrival=Arrival(force=force, called=called))

    @own_errors
    def ingests(self) -> Records:
        """List each ingest and withdrawal: its number, when, by whom, from which files, and what it changed."""
        from softgauge.data.snapshots import catch_up
        from softgauge.ingestion.journal import Journal

        catch_up(self.storage)
        return Records(entry.summary() for entry in Journal(self.storage, self.name).entries)

    @own_errors
    def undo(self, number: int | None = None, *, reason: str = "", dry_run: bool = False) -> Undone:
        """Take back the ingest with this number in `ingests()`, by default the latest that is not yet undone."""
        from softgauge.ingestion.undoing import undo

        return undo(self.storage, self.config, number, reason, dry_run)

    @own_errors
    def withdraw(
        self, *times: Time, reason: str, columns: Sequence[str] = (), whole_row: bool = False, dry_run: bool = False
    ) -> Withdrawn:
        """Take out the label stored at each time. `columns` or `whole_row` take out other values instead."""
        from softgauge.ingestion.sent_labels import store_sent_labels
        from softgauge.ingestion.undoing import withdraw

        config = self.config
        if not times:
            raise Refused("Name the time of the value to withdraw.")
        moments = [instant(time, config.settings.source.timezone) for time in times]
        wanted = [columns] if isinstance(columns, str) else columns or config.kind.schema.labels[:1]
        if not (wanted or whole_row):
            raise Refused(f"{self.name} stores no labels.", "Say what to withdraw with --column or --whole-row.")
        if not dry_run:
            store_sent_labels(self.storage, config)
        return withdraw(self.storage, config, moments, None if whole_row else wanted, reason, dry_run)

    @own_errors
    def export(self, output: str | Path | None = None, *, version: int | None = None) -> pd.DataFrame:
        """Return the stored rows, aligned in time as the models see them, and write them to `output` if it is given.

        With `version`, these are the rows that this model version was built from.
        """
        from softgauge.core.rows import STOPPED
        from softgauge.io.writing import write_table

        if output:
            check_output(self.storage, Path(output))
        if version is None:
            table, simulated = self._todays_table()
        else:
            from softgauge.pipeline.reproducing import table_of
            from softgauge.registry.versions import Registry

            table, simulated = table_of(Registry(self.storage, self.name), version)
        if STOPPED in table:
            has_readings = table.drop(columns=["time", STOPPED]).notna().any(axis=1)
            table = table[has_readings | table[STOPPED].isna()].drop(columns=STOPPED)
        table = table.assign(simulated=1) if simulated else table
        if output:
            write_table(table, Path(output))
        return table

    def _todays_table(self) -> tuple[pd.DataFrame, bool]:
        from softgauge.data import partitions
        from softgauge.data.snapshots import catch_up
        from softgauge.inference.step_log import StepLog

        catch_up(self.storage)
        kind, files = self.config.kind, partitions.partitions(self.storage, self.name)
        if not files:
            raise Refused(f"{self.name} has no data yet.", "Add an export with `softgauge ingest`.")
        table = StepLog(self.storage, self.name).with_labels(kind.schema, lambda: partitions.load(files, kind.schema))
        return kind.align(table), partitions.is_simulated(files)
