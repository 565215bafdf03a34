"""Commands that run flows or train."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any, cast

from softgauge import Sensor
from softgauge.data import snapshots
from softgauge.errors import Fault, Refused, suggest
from softgauge.ingestion.inbox import has_data
from softgauge.kinds.sensor_files import read_sensor
from softgauge.storage.workspace import WorkspaceStorage
from softgauge_flows.cli.answer import Answer, sensor_of, table, workspace_of
from softgauge_flows.embedded import prefect_api

if TYPE_CHECKING:
    from softgauge.monitoring.findings import Health
    from softgauge.monitoring.served import Served
    from softgauge.pipeline.result import Result


def retrain(arguments: Namespace) -> Answer:
    workspace = workspace_of(arguments)
    sensors = _sensors_to_retrain(workspace, list(dict.fromkeys(arguments.sensors)), arguments.candidate)
    search = {"budget": arguments.budget, "trials": arguments.trials, "seed": arguments.seed}
    with prefect_api(workspace):
        results = run_retraining(workspace, sensors, candidates=arguments.candidate, **search)
    data = [result.model_dump(mode="json") for result in results]
    waiting = [f"softgauge approve {r.sensor} {r.version}" for r in results if r.outcome == "challenger"]
    next_steps = "\n\nRead the report, then:\n  " + "\n  ".join(waiting) if waiting else ""
    return Answer(data, "\n" + summarise(results) + next_steps, exit_status(results))


def exit_status(results: list[Result]) -> int:
    if any(result.is_fault for result in results):
        return Fault.exit_status
    return 0 if all(result.is_complete for result in results) else Refused.exit_status


def run_retraining(workspace: WorkspaceStorage, sensors: list[str], **search: Any) -> list[Result]:
    from softgauge_flows.retrain import RetrainingFailed
    from softgauge_flows.retrain import retrain as flow

    try:
        return cast("list[Result]", flow(sensors, str(workspace.root), **search))
    except RetrainingFailed as failure:
        return failure.results


def summarise(results: list[Result]) -> str:
    def rmse(result: Result, role: str) -> float | None:
        return result.scores[role].rmse if role in result.scores else None

    roles = ("challenger", "champion", "naive")
    rows = [[r.sensor, r.outcome, r.version, r.candidate, *(rmse(r, role) for role in roles)] for r in results]
    lines = [table(["sensor", "outcome", "version", "model", "RMSE", "champion's", "naive rule's"], rows)]
    for result in results:
        lines += ["", f"{result.sensor}:", *(f"  {reason}" for reason in result.reasons)]
        lines += [f"  Report: {result.report}"] if result.report else []
    return "\n".join(lines)


def _sensors_to_retrain(workspace: WorkspaceStorage, named: list[str], candidates: list[str]) -> list[str]:
    """Refuse a mistyped request at once, before Prefect starts."""
    snapshots.catch_up(workspace)
    for sensor in named:
        Sensor(workspace, sensor).require_data()
    sensors = named or [sensor for sensor in workspace.sensors() if has_data(workspace, sensor)]
    if not sensors:
        raise Refused("No sensor has data yet.", "Add some with `softgauge ingest SENSOR FILE`.")
    if not candidates:
        return sensors
    offered = {sensor: {c.name for c in read_sensor(workspace, sensor).kind.candidates()} for sensor in sensors}
    known = set().union(*offered.values())
    for name in candidates:
        if name not in known:
            raise Refused(f"There is no candidate {name!r} for {', '.join(sensors)}.", suggest(name, known))
    return named or [sensor for sensor in sensors if offered[sensor] & set(candidates)]


def promote(arguments: Namespace) -> Answer:
    workspace = workspace_of(arguments)
    for sensor in arguments.sensors:
        workspace.require(sensor)
    with prefect_api(workspace):
        from softgauge_flows.promote import promote as flow

        state = flow(arguments.sensors, str(workspace.root), return_state=True)
        return Answer(state.result(), str(state.message))


def monitor(arguments: Namespace) -> Answer:
    workspace = workspace_of(arguments)
    for sensor in arguments.sensors:
        workspace.require(sensor)
    with prefect_api(workspace):
        from softgauge_flows.monitor import monitor as flow

        found = cast("list[Health]", flow(arguments.sensors, str(workspace.root)))
    rows = [[h.sensor, h.champion, h.new_rows, h.rmse, h.recent_rmse, h.contest_rmse, h.summary] for h in found]
    lines = [table(["sensor", "champion", "new rows", "RMSE", "last window", "in contest", "health"], rows)]
    for health in (health for health in found if health.newest_row):
        said = [finding.message + " It persists." * finding.persistent for finding in health.findings] + health.notes
        said += [_served(served) for served in health.served]
        said += [
            f"A retraining is due. Unless `up` is running, use `softgauge retrain {health.sensor}`."
        ] * health.retrain_requested
        lines += ["", f"{health.sensor}:", *(f"  {line}" for line in said)] if said else []
    return Answer([health.model_dump(mode="json") for health in found], "\n".join(lines))


def _served(served: Served) -> str:
    counted = f"{served.rows:,} rows, {served.degraded:.0%} degraded, {served.no_estimate:.0%} with no estimate"
    judged = ""
    if served.rmse is not None:
        judged = f"; on {served.labelled_rows:,} with labels, RMSE {served.rmse:.4g}"
        judged += f" and {served.within_interval:.0%} in the interval"
    return f"Version {served.version} served /{served.request} as {served.role}: {counted}{judged}."


def replay(arguments: Namespace) -> Answer:
    workspace, output = workspace_of(arguments), arguments.output
    (sensor,) = _sensors_to_retrain(workspace, [arguments.sensor], arguments.candidate)
    Sensor(workspace, sensor).check_replay(arguments.start, arguments.every, output)
    search = {
        "budget": arguments.budget,
        "trials": arguments.trials,
        "seed": arguments.seed,
        "candidates": arguments.candidate,
    }
    with prefect_api(workspace):
        from softgauge_flows.replay import replay as flow

        scores = flow(
            sensor, arguments.start, arguments.every, str(workspace.root), output and str(output.resolve()), **search
        )
    rows = [[policy, found["mae"], found["rmse"], found["promotions"]] for policy, found in scores.items()]
    lines = ["", table(["policy", "MAE", "RMSE", "promotions"], rows), "", f"Plot: {workspace.replay_plot(sensor)}"]
    if not scores["always"]["promotions"]:
        lines.insert(2, "No retraining took place, so this says nothing of its worth. Try a shorter --every.")
    return Answer(scores, "\n".join(lines + [f"Predictions: {output}"] * bool(output)))


def reproduce(arguments: Namespace) -> Answer:
    found = sensor_of(arguments).reproduce(arguments.version)
    scores = table(["recorded RMSE", "reproduced RMSE"], [[found["recorded_rmse"], found["reproduced_rmse"]]])
    verdict = "The scores agree." if found["agree"] else "The scores do not agree."
    caveat = "" if found["same_code"] else " softgauge's code has changed since that version was trained."
    return Answer(found, f"{scores}\n{verdict}{caveat}", 0 if found["agree"] else 1)
