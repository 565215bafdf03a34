"""The command that runs a workspace unattended."""

import json
import sys
from argparse import Namespace

from softgauge_flows.cli.answer import Answer, workspace_of
from softgauge_flows.services.plan import ServicePlan
from softgauge_flows.services.supervisor import serve


def up(arguments: Namespace) -> Answer:
    plan = ServicePlan(
        workspace_of(arguments), arguments.host, arguments.prefect_port, arguments.mlflow_port, arguments.public_name
    )
    addresses = {
        "prefect": plan.address(plan.prefect_port, public=True),
        "mlflow": plan.address(plan.mlflow_port, public=True),
    }

    def announce() -> None:
        """Now, not at the end: whoever started us is waiting for it."""
        text = (
            f"Prefect UI: {addresses['prefect']}\nMLflow UI:  {addresses['mlflow']}\n"
            f"Ready. Drop exports in {plan.workspace.inbox('SENSOR')}. Ctrl-C stops everything."
        )
        as_json = getattr(arguments, "json", False)
        print(json.dumps(addresses) if as_json else text, file=arguments.stdout, flush=True)
        if as_json:
            print(text, file=sys.stderr)

    serve(plan, announce)
    return Answer(None, "Stopped.")
