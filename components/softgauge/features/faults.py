"""Readings that pass every range rule and are wrong all the same. Each is judged against its own sensor's past."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from softgauge.core.arrays import Floats, Ints

RECENT = 100  # readings that show how a sensor behaves
FEWEST = 20
LIVELY_SHARE = 0.8  # of steps on which it changed. A set-point changes on few
SPIKE_STEPS = 20  # times the mean step


def frozen(table: pd.DataFrame, after: int, never_still: Collection[str], two_sided: bool) -> pd.DataFrame:
    """Where a lively sensor has repeated one value `after` times. With hindsight, from the first repeat on."""
    found = {}
    for name, column in table.items():
        readings = column.dropna()
        moved = readings.ne(readings.shift()).to_numpy()
        starts = np.flatnonzero(moved)
        stretch, lengths = np.cumsum(moved) - 1, np.diff(starts, append=len(moved))
        if not len(lengths) or lengths.max() < after:
            continue
        was_lively = pd.Series(moved).rolling(RECENT, min_periods=FEWEST).mean().to_numpy()[starts] >= LIVELY_SHARE
        repeats = lengths[stretch] * ~moved if two_sided else np.arange(len(moved)) - starts[stretch] + 1
        found[name] = pd.Series(
            (was_lively[stretch] | (name in never_still)) & (repeats >= after), index=readings.index
        )
    return pd.DataFrame(
        {name: flags.reindex(table.index, fill_value=False) for name, flags in found.items()}, index=table.index
    )


def spiking(table: pd.DataFrame, run: np.ndarray, impossible_steps: Mapping[str, float]) -> pd.DataFrame:
    """The first reading of a wild jump. If the next stays there it is believed, so a real step loses one reading."""
    step = table.groupby(run).diff().abs()
    recent = step.rolling(RECENT, min_periods=FEWEST)
    lively = (step > 0).astype(float).where(step.notna()).rolling(
        RECENT, min_periods=FEWEST
    ).mean().shift() >= LIVELY_SHARE
    jump = lively & (step > SPIKE_STEPS * recent.mean().shift())
    for name, impossible in impossible_steps.items():
        jump[name] &= step[name] >= impossible
    # A valve or a load may really jump, so it must also land as far outside its recent range as that range is wide.
    free = [name for name in table.columns if name not in impossible_steps and jump[name].any()]
    span = table[free].rolling(10 * RECENT, min_periods=1)
    low, high = span.min().shift(), span.max().shift()
    jump[free] &= (table[free] > 2 * high - low) | (table[free] < 2 * low - high)
    return jump & ~jump.shift(fill_value=False)


def may_be_faulty(readings: Floats, new: int, after: int, impossible_steps: Floats) -> bool:
    """False only where `frozen` and `spiking` could name none of the last `new` rows, after sound and unbroken ones."""
    step = np.abs(readings[1:] - readings[:-1])
    if np.isnan(step).any():
        return True
    if not step[-new:].all() and len(readings) >= after:
        changes = np.concatenate([np.zeros_like(step[:1]), np.cumsum(step > 0, axis=0)])
        still = changes[after - 1 :] == changes[: len(changes) - after + 1]
        # One that was still already, and was not named, is a set-point.
        if (still & ~np.concatenate([np.zeros_like(still[:1]), still[:-1]]))[-new:].any():
            return True
    judged = min(new, len(step) - FEWEST)
    if judged <= 0:
        return False
    low, high = (extreme.accumulate(readings[:-1])[-judged:] for extreme in (np.minimum, np.maximum))
    outside = np.abs(2 * readings[-judged:] - high - low) > 2.999 * (high - low)
    return bool(np.where(impossible_steps > 0, step[-judged:] >= impossible_steps, outside).any())


def bearing_on(readings: pd.DataFrame, period: Ints, judged: int, after: int) -> Ints:
    """The rows that decide about the last `judged` periods and later ones. `period` numbers each row's, from 0."""
    oldest = period[-1] - judged - RECENT
    kept = period >= oldest - 10 * RECENT
    # However long a sensor has been frozen or dead, what it did before that still counts.
    earlier = readings[period < oldest].ffill()
    changed = (earlier.ne(earlier.shift()) & earlier.notna()).to_numpy()
    for last in np.unique(np.where(changed, period[: len(changed), None], 0).max(axis=0, initial=0)):
        kept |= (period >= last - 2 * RECENT) & (period <= last + after + 1)
    return np.flatnonzero(kept)
