"""Works a series' period, target and inputs out from an export."""

import numpy as np
import pandas as pd

from softgauge.core.rows import nanoseconds
from softgauge.core.sensor import Export, Line
from softgauge.core.settings import duration
from softgauge.errors import Refused, suggest
from softgauge.io.readers.names import fold

PERIODS = ["100ms", "200ms", "500ms", *(f"{count}s" for count in (1, 2, 5, 10, 15, 20, 30))]
PERIODS += [*(f"{count}min" for count in (1, 2, 5, 10, 15, 20, 30)), *(f"{count}h" for count in (1, 2, 4, 8, 12, 24))]
JITTER = 0.2  # of a period
AVERAGED_BELOW = pd.Timedelta(minutes=1)


def is_uneven(export: Export) -> bool:
    """Whole rows at times that no period fits, as of casts or batches. Tags that are logged one by one need one."""
    present = _process_readings(export)
    steps = np.diff(nanoseconds(export.table["time"][present.index]))
    if len(steps) < 2 or present.to_numpy().mean() < 0.75:
        return False
    periods = steps / duration(timing(export)[0][1]).value
    fits = np.abs(periods - np.maximum(periods.round(), 1)) < JITTER
    return bool(fits.mean() < 0.95 and np.median(steps) >= AVERAGED_BELOW.value)


def _process_readings(export: Export) -> pd.DataFrame:
    """Which cells have one, without the sparse columns, such as the lab's, and the rows that hold only those."""
    present = export.numbers.notna()
    present = present[list(present.columns[present.mean() >= 0.5 * present.mean().median()])]
    return pd.DataFrame(present[present.any(axis=1)])


def timing(export: Export, fastest: str = PERIODS[0]) -> list[Line]:
    own = _process_readings(export).index
    table, numbers = export.table.loc[own], export.numbers.loc[own]
    steps = [table["time"][present].diff().median() for _, present in numbers.notna().items() if present.sum() > 1]
    if not steps:
        raise Refused("The export has no column with two readings, so its period cannot be told.")
    step: pd.Timedelta = max(sorted(steps)[(len(steps) - 1) // 2], duration(fastest))
    period = min(PERIODS, key=lambda period: abs(np.log(duration(period) / step)))
    if (table["time"].diff() == step).mean() > 0.5 and duration(period) != step:  # steady, at an unusual rate
        unit = next(unit for unit in ("h", "min", "s", "ms") if unit == "ms" or not step % duration(f"1{unit}"))
        period = f"{step / duration(f'1{unit}'):g}{unit}"
    lines: list[Line] = [("period", period, "faster readings are averaged")]
    half = duration(period) / 2

    def empty_periods(times: pd.Series) -> pd.Series:
        return pd.Series(times.dt.ceil(2 * half).drop_duplicates().diff().to_numpy() / (2 * half).to_numpy() - 1)

    missing, shifted = empty_periods(table["time"]), empty_periods(table["time"] - half)
    if missing.between(1, 5).mean() > 0.01 + 2 * shifted.between(1, 5).mean():
        lines.append(
            (
                "offset",
                f"{half.total_seconds():g}s",
                "stamps jitter around the round times, so periods end between them",
            )
        )
        missing = shifted
    if missing.between(1, 5).mean() > 0.01:
        lines.append(("bridge", 5, "rows come irregularly: this many missing periods are held over"))
    return lines


def target_and_inputs(export: Export, *, may_be_sparse: bool) -> list[Line]:
    """An unnamed target is the last column or, if it `may_be_sparse`, one with far fewer readings than the rest."""
    numbers, target = export.numbers, export.target
    names = {fold(name): name for name in numbers.columns}
    if target and fold(target) not in names:
        raise Refused(f"The export has no numeric column {target!r}.", suggest(target, numbers.columns))
    coverage = numbers.notna().mean()
    is_sparse = may_be_sparse and coverage.min() < 0.5 * coverage.median()
    chosen = names[fold(target)] if target else coverage.idxmin() if is_sparse else numbers.columns[-1]
    lines: list[Line] = [("target", chosen, "" if target else "a guess: change it, or name it with --target")]
    inputs = [name for name in numbers.columns if name != chosen and coverage[name] >= 0.5 * coverage.median()]
    return [*lines, ("inputs", inputs, "remove any that is not known in time")]
