"""Commands that look after a workspace."""

from typing import Annotated

from softgauge_flows.cli.answer import Answer, table
from softgauge_flows.cli.context import Context
from softgauge_flows.cli.options import described, number, option


def gc(
    *,
    older_than: Annotated[float, option("DAYS", "Keep whatever is newer than this.", number(float, 0, 100_000))] = 30,
    answers: Annotated[bool, described("Also delete the old logs of what `serve` answered.")] = False,
    dry_run: Annotated[bool, described("Report what would be deleted, and delete nothing.")] = False,
    context: Context,
) -> Answer:
    """Delete old trials, logs and snapshots. Every model version stays, with its data."""
    from softgauge_flows.upkeep import forget_prefect_runs

    plant = context.plant
    done = plant.gc(older_than=older_than, answers=answers, dry_run=dry_run)
    items = done.items | forget_prefect_runs(plant.storage, done.before, dry_run)
    freed = {kind: {"items": count, "bytes": done.bytes.get(kind, 0)} for kind, count in items.items() if count}
    rows = [[kind, f"{found['items']:,}", found["bytes"] / 1e6 or None] for kind, found in freed.items()]
    heading = "would free" if dry_run else "freed"
    nothing = f"Nothing that may go is older than {older_than:g} days."
    text = "\n".join([table([heading, "items", "MB"], rows) if rows else nothing, *done.notes])
    return Answer({"dry_run": dry_run, "bytes": sum(done.bytes.values()), "freed": freed, "notes": done.notes}, text)


def doctor(*, context: Context) -> Answer:
    """Check the databases, the data and the models' files, and say how to repair each fault."""
    from softgauge_flows.upkeep import prefect_checks

    plant = context.plant
    found = plant.doctor(also=prefect_checks(plant.storage))
    faulty = {each["check"] for each in found.problems}
    results = table(["check", "result"], [[name, "FAULT" if name in faulty else "ok"] for name in found.checks])
    data = {"ok": found.ok, "checks": found.checks, "problems": found.problems}
    return Answer(data, results if found.ok else f"{results}\n\n{found!r}", status=0 if found.ok else 1)
