"""What the champion has learnt in service, and a past answer beside its rebuilt one."""

from typing import Annotated, Any

from softgauge_flows.cli.answer import Answer, table
from softgauge_flows.cli.context import Context
from softgauge_flows.cli.options import By, Reason, SensorName, described

MOST_LISTED = 10


def learning(
    sensor: SensorName,
    /,
    *,
    pause: Annotated[bool, described("Hold the correction, and learn nothing from the labels that come now.")] = False,
    resume: Annotated[bool, described("Learn again. The labels of the pause stay unused.")] = False,
    reset: Annotated[bool, described("Drop all that has been learnt since training.")] = False,
    reason: Reason = "",
    by: By = None,
    context: Context,
) -> Answer:
    """Show what the champion has learnt from late labels, or pause, resume or reset its learning with a reason."""
    found = context.plant[sensor].learning(pause=pause, resume=resume, reset=reset, reason=reason, by=by)
    data = found.model_dump(mode="json")
    if found.label_delay is None:
        return Answer(data, f"{sensor} version {found.version} does not learn: it was trained with no `label_delay`.")
    rows = [
        ("champion", found.version),
        ("mode", found.mode + ", paused" * found.paused),
        ("label delay", found.label_delay),
        ("limit", found.limit),
        ("newest row (UTC)", found.newest_row and f"{found.newest_row:%F %T}"),
        ("correction", f"{found.correction:.4g}, at the limit" if found.at_limit else found.correction),
        ("labels used", f"{found.labels_used:,}"),
        ("waiting for their delay", f"{found.labels_waiting:,}"),
        ("ignored", f"{found.labels_ignored:,}"),
        *((f"  {why}", f"{count:,}") for why, count in found.ignored_by_reason.items()),
    ]
    parts = [table(["sensor", sensor], rows)]
    if newest := [(f"{each.time:%F %T}", each.reason) for each in found.ignored[-MOST_LISTED:]]:
        parts.append(table(["last ignored labels (UTC)", "why"], newest))
    return Answer(data, "\n\n".join(parts))


def rebuilt_answers(served: dict[str, Any]) -> str:
    parts = [f"No answer can be rebuilt. {served['not_rebuilt']}"] if served["not_rebuilt"] else []
    for answer in served["answers"]:
        logged, rebuilt = answer["logged"] or {}, answer["rebuilt"] or {}
        rows = [
            [name.replace("_", " "), *(_exact(each.get(name)) for each in (logged, rebuilt))]
            for name in rebuilt | logged
            if name != "role" and {logged.get(name), rebuilt.get(name)} - {None, ""}
        ]
        verdict = {True: ["They agree."], False: ["They differ."], None: []}[answer["agree"]]
        verdict += [] if logged else ["`serve` logged no answer of this version for it."]
        parts.append("\n".join([table(["answer", "logged", "rebuilt"], rows), *verdict, *answer["reasons"]]))
    return "".join(f"\n\n{part}" for part in parts)


def _exact(value: object) -> object:
    return f"{value:.7g}" if isinstance(value, float) else value
