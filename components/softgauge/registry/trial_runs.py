"""The nested runs that show a search's trials in MLflow's UI. A version keeps the same facts in its trials.json."""

from softgauge.registry.client import ViewType
from softgauge.registry.connection import all_pages, experiment_id
from softgauge.registry.ledger import Ledger


def expendable(ledger: Ledger, before: float) -> list[str]:
    """The old ones, except those of a version that waits, or was ever the champion."""
    registry, client = ledger.registry, ledger.registry.client
    spared = {ledger.versions[version].run_id for version in ledger.valued()}
    found = all_pages(
        client.search_runs,
        experiment_ids=[experiment_id(client, registry.workspace, registry.sensor)],
        filter_string=f"tags.role = 'trial' and attributes.start_time < {max(int(before * 1000), 0)}",
        run_view_type=ViewType.ACTIVE_ONLY if client.tracking_uri.startswith("http") else ViewType.ALL,
    )
    return [run.info.run_id for run in found if run.data.tags.get("mlflow.parentRunId") not in spared]


def delete(ledger: Ledger, run_id: str) -> None:
    """A server only marks it, until `mlflow gc` runs there. Here that would purge what users deleted, too."""
    store = ledger.registry.client._tracking_client.store
    getattr(store, "_hard_delete_run", store.delete_run)(run_id)
