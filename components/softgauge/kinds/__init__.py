"""The kinds of sensor, one a folder."""

from typing import Any

from softgauge.core.sensor import Kind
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


def build_kind(values: dict[str, Any]) -> Kind[Settings]:
    """Check a sensor file's values, and return the kind that they set up."""
    name = values.get("kind")
    if not isinstance(name, str) or name not in KINDS:
        raise Refused(f"`kind` is {name!r}." if name else "`kind` is missing.", suggest(str(name), KINDS))
    kind = KINDS[name](KINDS[name].settings_type.checked(values))
    for group in kind.settings.gate.slices or ():
        if group not in kind.slice_groups:
            raise Refused(f"gate.slices: {name} has no slice {group!r}.", suggest(group, kind.slice_groups))
    fewest, most = kind.holdout_units
    if fewest > most:
        raise Refused(f"gate: min_holdout ({fewest}) is above max_holdout ({most}).")
    return kind
