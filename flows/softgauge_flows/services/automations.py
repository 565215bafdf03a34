"""`prefect deploy` makes each trigger's automation anew, and so would switch on those that the user switched off."""

from pathlib import Path

import httpx
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from softgauge.storage.workspace import WorkspaceStorage


def deployments_to_deploy(workspace: WorkspaceStorage, client: httpx.Client) -> Path:
    """prefect.yaml, or a copy in which those triggers are off. An `enabled` in the file still decides."""
    automations: list[dict[str, object]] = []
    while page := client.post("/automations/filter", json={"offset": len(automations)}).raise_for_status().json():
        automations += page
    if not (off := {automation["name"] for automation in automations if not automation["enabled"]}):
        return workspace.deployments
    yaml = YAML()
    yaml.preserve_quotes = True
    try:
        document = yaml.load(workspace.deployments.read_text(encoding="utf-8-sig"))
        for deployment in document["deployments"]:
            deployment["triggers"] = [
                {"enabled": trigger.get("name", f"{deployment['name']}__automation_{number}") not in off, **trigger}
                for number, trigger in enumerate(deployment.get("triggers") or [], 1)
            ]
    except OSError, ValueError, YAMLError, LookupError, TypeError, AttributeError:
        return workspace.deployments  # of which Prefect says what is wrong
    yaml.dump(document, copy := workspace.state("prefect") / workspace.deployments.name)
    return copy
