"""One health check of one sensor: loads its rows, labels and predictions, and runs each test on them."""

from dataclasses import replace
from functools import partial

import pandas as pd

from softgauge.core.settings import Settings, duration
from softgauge.data import partitions
from softgauge.inference.in_service import InService, OtherQuantity
from softgauge.inference.learning_status import status_of
from softgauge.inference.predictor import Predictor
from softgauge.inference.step_log import StepLog
from softgauge.inference.stream_buffer import start_of_future
from softgauge.kinds.sensor_files import read_sensor
from softgauge.monitoring.answers import judge_errors, judge_statuses
from softgauge.monitoring.findings import Finding, Health
from softgauge.monitoring.inputs import judge_inputs
from softgauge.monitoring.lab import silent_lab
from softgauge.monitoring.learning import judge_learning
from softgauge.monitoring.record import TrackRecord
from softgauge.monitoring.served import logged_answers, summarise
from softgauge.registry.learning_events import in_service
from softgauge.registry.ledger import open_ledger
from softgauge.registry.records import Contest
from softgauge.registry.versions import Registry
from softgauge.storage.workspace import WorkspaceStorage


def check(workspace: WorkspaceStorage, sensor: str) -> Health:
    settings = read_sensor(workspace, sensor).settings
    health = Health(sensor=sensor)
    files = partitions.partitions(workspace, sensor)
    with open_ledger(workspace, sensor) as ledger:
        health.champion = version = ledger.champion
        contest = ledger.contest(version) if version else None
    if not files:
        health.notes.append("It has no data.")
        return health

    newest = partitions.newest_time(files)
    champion = _champion(health, ledger.registry, version) if version else None
    if champion and contest:
        table, newest = _stored(workspace, sensor, champion, contest, settings.search.history_rows)
        logged = logged_answers(workspace, sensor, champion.bundle.kind)
        record = TrackRecord(champion, contest, settings.monitor, table, logged, settings.search.history_rows)
        with ledger.registry.artifact(version or 0, "holdout.parquet") as file:
            _examine(health, record, pd.read_parquet(file))
        if champion.label_store and len(record.rows):
            health.learning = status_of(champion)
            health.findings += judge_learning(record, health.learning, ledger.history.events)
    elif contest is None:
        health.notes.append("It has no champion that came from a contest.")
    _judge_age(health, newest, settings)
    return health


def _champion(health: Health, registry: Registry, version: int) -> InService | None:
    try:
        return in_service(registry, version)
    except OtherQuantity as refusal:
        health.findings.append(Finding(kind="wrong-target", subject=health.sensor, message=str(refusal), retrain=True))
        return None


def _stored(
    workspace: WorkspaceStorage, sensor: str, champion: Predictor, contest: Contest, most: int
) -> tuple[pd.DataFrame, pd.Timestamp]:
    """Returns the reference rows, the newest rows and those sent to /step; and the newest ingested reading's time."""
    schema = replace(champion.schema, labels=champion.bundle.kind.schema.labels)
    steps = StepLog(workspace, sensor)
    stored = partial(partitions.partitions, workspace, sensor)
    latest = steps.with_labels(schema, lambda: partitions.load_latest(stored(), schema, most))
    earlier = partitions.load_latest(stored(), schema, most // 2, until=pd.Timestamp(contest.holdout_until))
    table = partitions.merge([steps.rows(schema, most), earlier, latest], schema)
    # Lab values that keep coming must not hide that the historian's rows have stopped.
    has_reading = latest[schema.readings(latest)].notna().any(axis=1)
    newest = latest["time"][has_reading].iloc[-1] if has_reading.any() else latest["time"].iloc[0]
    return table[table["time"] <= pd.Timestamp(start_of_future(), tz="UTC").floor("s")], newest


def _examine(health: Health, record: TrackRecord, contest_rows: pd.DataFrame) -> None:
    health.contest_rmse = record.contest.rmse
    if not len(record.rows):
        health.notes.append("Every stored row is excluded or unusable.")
        return
    health.new_rows = int(record.is_new(record.screened.table[record.watched]).sum())
    judge_errors(health, record, contest_rows)
    judge_statuses(health, record)
    health.findings += (silence := silent_lab(record))
    # Retraining on drifted inputs helps only if they have labels.
    enough_labels = health.labelled_rows >= record.kind.holdout_units[0] * record.labels_a_unit
    judge_inputs(health, record, can_retrain=enough_labels and not silence)
    health.served = summarise(record.logged, record.labelled)


def _judge_age(health: Health, newest: pd.Timestamp, settings: Settings) -> None:
    health.newest_row = newest.isoformat()
    if (age := pd.Timestamp.now("UTC") - newest) > duration(settings.monitor.stale_after):
        message = f"The newest row is from {newest:%F %R} UTC, {age / pd.Timedelta(days=1):,.1f} days ago."
        health.findings.append(Finding(kind="stale-data", subject=health.sensor, message=message))
