"""Commands that run flows or train."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from softgauge.errors import Fault, Refused
from softgauge_flows.cli.answer import Answer, table
from softgauge_flows.cli.context import Context
from softgauge_flows.cli.options import SensorName, SensorNames, Version, described, number, option, read_seed, repeated

if TYPE_CHECKING:
    from softgauge import Workspace
    from softgauge.monitoring.findings import Health
    from softgauge.monitoring.served import Served
    from softgauge.pipeline.result import Result

Trials = Annotated[
    int | None, option("N", "How many trials to run. Without --budget, the search is repeatable.", number(int, 1))
]
Candidates = Annotated[tuple[str, ...], repeated("NAME", "Search only this candidate model, such as ridge.")]
Seed = Annotated[int | None, option("SEED", "The search's random seed.", read_seed)]


def prefect_for(plant: Workspace) -> AbstractContextManager[object]:
    """Import a flow only inside this, since Prefect reads its settings on import."""
    from softgauge_flows.embedded import prefect_api

    return prefect_api(plant.storage)


def retrain(
    *sensors: Annotated[str, described("The sensors' names. The default is all that have data.")],
    budget: Annotated[
        float | None, option("SECONDS", "The time for each sensor's whole search.", number(float, 0.1))
    ] = None,
    trials: Trials = None,
    candidate: Candidates = (),
    seed: Seed = None,
    context: Context,
) -> Answer:
    """Validate the data, tune and train a model, and compare it with the champion."""
    plant = context.plant
    chosen = plant.sensors_to_retrain(*sensors, candidates=candidate)  # refuses a mistake before Prefect starts
    with prefect_for(plant):
        results = run_retraining(plant, chosen, budget=budget, trials=trials, candidates=[*candidate], seed=seed)
    data = [result.model_dump(mode="json") for result in results]
    waiting = [f"softgauge approve {r.sensor} {r.version}" for r in results if r.outcome == "challenger"]
    next_steps = "\n\nRead the report, then:\n  " + "\n  ".join(waiting) if waiting else ""
    return Answer(data, "\n" + summarise(results) + next_steps, exit_status(results))


def exit_status(results: list[Result]) -> int:
    if any(result.is_fault for result in results):
        return Fault.exit_status
    return 0 if all(result.is_complete for result in results) else Refused.exit_status


def run_retraining(plant: Workspace, sensors: list[str], **search: Any) -> list[Result]:
    from softgauge_flows.retrain import RetrainingFailed
    from softgauge_flows.retrain import retrain as flow

    try:
        return cast("list[Result]", flow(sensors, str(plant.root), **search))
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


def promote(*sensors: SensorNames, context: Context) -> Answer:
    """Carry out the approvals and rejections that were set as tags in the MLflow UI."""
    plant = context.plant
    names = [plant[sensor].name for sensor in sensors]
    with prefect_for(plant):
        from softgauge_flows.promote import promote as flow

        state = flow(names, str(plant.root), return_state=True)
        return Answer(state.result(), str(state.message))


def monitor(*sensors: SensorNames, context: Context) -> Answer:
    """Check each champion on new data, for errors, drift and dead inputs."""
    plant = context.plant
    names = [plant[sensor].name for sensor in sensors]
    with prefect_for(plant):
        from softgauge_flows.monitor import monitor as flow

        found = cast("list[Health]", flow(names, str(plant.root)))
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


def replay(
    sensor: SensorName,
    /,
    *,
    start: Annotated[str, option("TIME", "When the first model goes into service.", name="--from")],
    every: Annotated[str, option("DURATION", "The time between retrainings.")] = "30d",
    budget: Annotated[
        float | None,
        option("SECONDS", "The time for each search, 10 by default. A retraining has up to two.", number(float, 0.1)),
    ] = None,
    trials: Trials = None,
    candidate: Candidates = (),
    seed: Seed = None,
    output: Annotated[
        Path | None, option("FILE", "Write the predictions to this .csv or .parquet file.", Path, alias="-o")
    ] = None,
    context: Context,
) -> Answer:
    """Show how each retraining policy would have done on the stored history."""
    plant = context.plant
    plant.sensors_to_retrain(sensor, candidates=candidate)
    plant[sensor].check_replay(start, every, output)
    with prefect_for(plant):
        from softgauge_flows.replay import replay as flow

        file = str(output.resolve()) if output else None
        scores = flow(sensor, start, every, str(plant.root), file, budget, trials, [*candidate], seed)
    rows = [[policy, found["mae"], found["rmse"], found["promotions"]] for policy, found in scores.items()]
    lines = ["", table(["policy", "MAE", "RMSE", "promotions"], rows), "", f"Plot: {plant.storage.replay_plot(sensor)}"]
    if not scores["always"]["promotions"]:
        lines.insert(2, "No retraining took place, so this says nothing of its worth. Try a shorter --every.")
    return Answer(scores, "\n".join(lines + [f"Predictions: {output}"] * bool(output)))


def reproduce(sensor: SensorName, version: Version, /, *, context: Context) -> Answer:
    """Train a version again from its recorded data and settings, and compare the scores."""
    found = context.plant[sensor].reproduce(version)
    scores = table(["recorded RMSE", "reproduced RMSE"], [[found["recorded_rmse"], found["reproduced_rmse"]]])
    verdict = "The scores agree." if found["agree"] else "The scores do not agree."
    caveat = "" if found["same_code"] else " softgauge's code has changed since that version was trained."
    return Answer(found, f"{scores}\n{verdict}{caveat}", 0 if found["agree"] else 1)
