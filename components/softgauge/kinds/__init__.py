"""The kinds of sensor, one a folder, and those that plug-ins add."""

from collections.abc import Iterable
from typing import Any

from softgauge.core import plugins
from softgauge.core.sensor import Candidate, Kind
from softgauge.core.settings import Settings
from softgauge.errors import Refused, suggest
from softgauge.kinds.btp.kind import Btp
from softgauge.kinds.estimate.kind import Estimating
from softgauge.kinds.forecast.kind import Forecast
from softgauge.kinds.loading.kind import Loading
from softgauge.kinds.stockline.kind import Stockline

KINDS: dict[str, type[Kind[Any]]] = {
    "stockline": Stockline,
    "btp": Btp,
    "loading": Loading,
    "forecast": Forecast,
    "estimate": Estimating,
}


def kind_named(name: object) -> type[Kind[Any]]:
    """One of `KINDS`, or a plug-in's."""
    added = plugins.installed(plugins.KINDS)
    if not isinstance(name, str) or name not in {*KINDS, *added}:
        hint = " If it is a plug-in's kind, install that package." * bool(name)
        raise Refused(
            f"`kind` is {name!r}." if name else "`kind` is missing.", suggest(str(name), [*KINDS, *added]) + hint
        )
    if name not in added:
        return KINDS[name]
    plugin = added[name]
    if name in KINDS:
        raise plugin.fault("softgauge has a kind of that name")
    kind: type[Kind[Any]] = plugin.load_subclass(Kind)
    return kind


def packages_behind(kind: Kind[Settings], candidates: Iterable[Candidate]) -> dict[str, str]:
    """The version of each plug-in package that provides this kind or one of these candidates."""
    plugin = plugins.installed(plugins.KINDS).get(kind.settings.kind)
    return dict(filter(None, [plugin.package if plugin else None, *(candidate.plugin for candidate in candidates)]))


def build_kind(values: dict[str, Any]) -> Kind[Settings]:
    """Check a sensor file's values, and return the kind that they set up."""
    kind_type = kind_named(name := values.get("kind"))
    kind = kind_type(kind_type.settings_type.checked(values))
    for group in kind.settings.gate.slices or ():
        if group not in kind.slice_groups:
            raise Refused(f"gate.slices: {name} has no slice {group!r}.", suggest(group, kind.slice_groups))
    fewest, most = kind.holdout_units
    if fewest > most:
        raise Refused(f"gate: min_holdout ({fewest}) is above max_holdout ({most}).")
    return kind
