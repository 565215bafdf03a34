"""Commands that look after a workspace."""

import os
from argparse import Namespace
from datetime import UTC, datetime
from functools import partial

from softgauge_flows import prefect_store
from softgauge_flows.cli.answer import Answer, table, workspace_of
from softgauge_flows.embedded import prefect_api


def gc(arguments: Namespace) -> Answer:
    from softgauge.maintenance.garbage_collection import Sweep

    workspace = workspace_of(arguments)
    sweep = Sweep(workspace, arguments.older_than, arguments.dry_run)
    sweep.run(arguments.answers)
    # A server in PREFECT_API_URL may hold other plants' runs, and is its owner's to clean.
    if prefect_store.migrated_to(workspace) and not os.environ.get("PREFECT_API_URL"):
        with prefect_api(workspace):
            from softgauge_flows.prefect_records import forget_records
            from softgauge_flows.runtime import forget_runs

            before = datetime.fromtimestamp(sweep.before, UTC)
            sweep.items["runs in Prefect"] = forget_runs(before, arguments.dry_run)
            sweep.items.update(forget_records(workspace, before, arguments.dry_run))
    freed = {kind: {"items": count, "bytes": sweep.bytes[kind]} for kind, count in sweep.items.items() if count}
    rows = [[kind, f"{found['items']:,}", found["bytes"] / 1e6 or None] for kind, found in freed.items()]
    heading = "would free" if arguments.dry_run else "freed"
    nothing = f"Nothing that may go is older than {arguments.older_than:g} days."
    text = "\n".join([table([heading, "items", "MB"], rows) if rows else nothing, *sweep.notes])
    data = {"dry_run": arguments.dry_run, "bytes": sweep.bytes.total(), "freed": freed, "notes": sweep.notes}
    return Answer(data, text)


def doctor(arguments: Namespace) -> Answer:
    from softgauge.maintenance.doctor import Examination
    from softgauge_flows.cron import check_schedule

    workspace = workspace_of(arguments)
    examination = Examination(workspace)
    if examination.run():
        for sensor in workspace.sensors():
            if not examination.checks[name := f"{sensor}: settings"]:
                examination.check(name, partial(check_schedule, workspace, workspace.sensor_file(sensor)))
        examination.check("Prefect database", partial(prefect_store.check, workspace))
        if workspace.cluster and workspace.cluster.scheduler:
            from softgauge_flows.fan_out import check_workers

            examination.check("Dask", partial(check_workers, workspace.cluster.scheduler))
    checks = examination.checks
    lines = [table(["check", "result"], [[name, "FAULT" if found else "ok"] for name, found in checks.items()])]
    problems = [{"check": name, **finding.model_dump()} for name, found in checks.items() for finding in found]
    lines += [f"\n{each['check']}: {each['problem']}\n  {each['remedy']}".rstrip() for each in problems]
    data = {"ok": not problems, "checks": list(checks), "problems": problems}
    return Answer(data, "\n".join(lines), status=1 if problems else 0)
