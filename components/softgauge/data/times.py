"""Timestamps, into UTC."""

from typing import Final

import pandas as pd

from softgauge.errors import Refused

_ISO_START = r"\d{4}-\d\d-\d\d"
_HAS_OFFSET = r"[T ]\d\d.*(?:Z|[+-]\d\d(?::?\d\d)?)$"
UTC_TIME: Final = "datetime64[us, UTC]"
MOST_UNREADABLE = 0.05
# Historians write year 1, 1601 or 9999 for "never". Those also overflow the nanoseconds that runs are measured in.
EARLIEST, LATEST = pd.Timestamp("1900-01-01", tz="UTC"), pd.Timestamp("2200-01-01", tz="UTC")


def read_times(column: pd.Series, zone: str) -> tuple[pd.Series, pd.Series]:
    """Return the times, and for each row why it has none ("" where it has one)."""
    if column.dtype.kind == "M":
        readable = column.notna()
        times = (column if column.dt.tz else _localise(column, zone)).dt.tz_convert("UTC").astype(UTC_TIME)
    else:
        text = column.astype("str").str.strip()
        iso = text.where(text.str.match(_ISO_START))  # pandas alone would take 2026 or 1.5 for a date
        times = pd.to_datetime(iso, format="ISO8601", utc=True, errors="coerce").astype(UTC_TIME)
        readable = times.notna()
        garbled = text[~readable & text.notna() & (text != "")]
        if len(garbled) > MOST_UNREADABLE * len(text):
            raise Refused(
                f"the time {garbled.iloc[0]!r} (row {garbled.index[0] + 1}) is not in ISO 8601 form.",
                "Write times like 2026-03-17 14:05:00, with or without an offset.",
            )
        if zone != "UTC":
            local = readable & ~text.str.contains(_HAS_OFFSET)
            times[local] = _localise(times[local].dt.tz_localize(None), zone).dt.tz_convert("UTC")
    problem = pd.Series("", index=column.index, dtype="str")
    problem[~times.between(EARLIEST, LATEST)] = "time is before 1900 or after 2200"
    problem[times.isna()] = f"time is skipped or repeated by a clock change in {zone}"
    problem[~readable] = "time is blank or unreadable"
    return times, problem


def read_time(text: str) -> pd.Timestamp:
    """One time given by a user, as UTC unless it has an offset."""
    try:
        times, problems = read_times(pd.Series([text]), "UTC")
        if not problems[0]:
            time: pd.Timestamp = times[0]
            return time
    except Refused:
        pass
    raise Refused(f"{text!r} is not a time.", "Write it like 2026-03-17 or 2026-03-17T14:05:00+01:00.")


def _localise(times: pd.Series, zone: str) -> pd.Series:
    try:
        return pd.Series(times.dt.tz_localize(zone, ambiguous="infer", nonexistent="NaT"))
    except ValueError:  # the order of rows does not tell the two autumn hours apart
        return pd.Series(times.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT"))
