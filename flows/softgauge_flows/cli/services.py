"""Commands that keep running."""

from typing import Annotated

from softgauge_flows.cli.answer import Answer
from softgauge_flows.cli.context import Context
from softgauge_flows.cli.options import SensorNames, described, number, option


def serve(
    *sensors: SensorNames,
    host: Annotated[
        str, option("HOST", "The address to listen on. Any but loopback needs a token in SOFTGAUGE_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, option("PORT", "The port to listen on. 0 takes any free one.", number(int, 0, 65535))] = 8000,
    shadow: Annotated[bool, described("Also score with a waiting challenger, and only log its answers.")] = False,
    context: Context,
) -> Answer:
    """Score over HTTP. Approvals and rollbacks take effect without a restart."""

    def announce(address: str) -> None:
        context.announce({"address": address}, f"Serving on {address}, described at {address}/docs. Ctrl-C stops it.")

    context.plant.serve(*sensors, host=host, port=port, shadow=shadow, on_ready=announce)
    return Answer(None, "Stopped.")


def up(
    *,
    host: Annotated[
        str, option("HOST", "The address to listen on. On any but loopback, both servers need a login.")
    ] = "127.0.0.1",
    prefect_port: Annotated[int, option("PORT", "The Prefect server's port.", number(int, 1, 65535))] = 4200,
    mlflow_port: Annotated[int, option("PORT", "The MLflow server's port.", number(int, 1, 65535))] = 5000,
    public_name: Annotated[str | None, option("NAME", "The host name by which other machines reach this one.")] = None,
    context: Context,
) -> Answer:
    """Run the schedules unattended, with a Prefect server, a worker and an MLflow server."""
    from softgauge_flows.services import supervisor
    from softgauge_flows.services.plan import ServicePlan

    plan = ServicePlan(context.plant.storage, host, prefect_port, mlflow_port, public_name)
    prefect, mlflow = (plan.address(port, public=True) for port in (plan.prefect_port, plan.mlflow_port))
    text = (
        f"Prefect UI: {prefect}\nMLflow UI:  {mlflow}\n"
        f"Ready. Drop exports in {plan.workspace.inbox('SENSOR')}. Ctrl-C stops everything."
    )
    supervisor.serve(plan, lambda: context.announce({"prefect": prefect, "mlflow": mlflow}, text))
    return Answer(None, "Stopped.")
