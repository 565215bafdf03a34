"""Timestamps in any common spelling, into UTC. What could be read two ways is refused."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any, Final

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from softgauge.core.arrays import Ints, Mask
from softgauge.core.settings import DateOrder
from softgauge.errors import Refused
from softgauge.io.readers.numbers import as_text, is_text

UTC_TIME: Final = "datetime64[us, UTC]"
# Historians write year 1, 1601 or 9999 for "never". Those also overflow the nanoseconds that runs are measured in.
EARLIEST, LATEST = pd.Timestamp("1900-01-01", tz="UTC"), pd.Timestamp("2200-01-01", tz="UTC")
UNREADABLE = "time is blank or unreadable"
FUTURE = "time is in the future"
CLOCK_AHEAD = pd.Timedelta(hours=15)  # local times read as UTC are up to 14 hours ahead, and are still today's rows
LONGEST_SIMULATED_GAP = pd.Timedelta(days=30)

_ONE_TIME: Any = pd.array([EARLIEST], dtype=UTC_TIME)
_EXCEL_ORIGIN = np.datetime64("1899-12-30", "us")
_NAT = np.datetime64("NaT", "us")
_STAMP = (
    r"(?i)^(?P<date>[^:]*?)[ T,_]*(?:(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?(?P<year> \d{4})?)?$"
)
_NUMERIC_DATE = re.compile(r"(\d{1,4})([./-])(\d{1,2})[./-](\d{1,4})\.?")
_FIELDS: dict[DateOrder, tuple[int, int, int]] = {
    "day-first": (2, 1, 0),
    "month-first": (2, 0, 1),
    "year-first": (0, 1, 2),
}


class Clock:
    """Reads one export's times, and remembers the date order once the export has shown it."""

    def __init__(self, zone: str = "UTC", date_order: DateOrder | None = None) -> None:
        self.zone, self.date_order = zone, date_order
        self.saw_local_times = False
        self.ended_in_repeated_hour = False  # some stream of the last reading did, so its later rows are needed

    def read(self, column: Any, stream: Ints | None = None) -> tuple[pd.Series, dict[str, Any]]:
        """The times, NaT where a row has none, and the rows for each reason why.

        `stream` tells interleaved series apart, each of which passes the repeated autumn hour on its own.
        """
        wall, is_local = self._parse(column)
        self.saw_local_times |= bool(np.any(is_local & ~np.isnat(wall)))
        times = pd.Series(wall).dt.tz_localize("UTC")
        remote = times.notna() & ~times.between(EARLIEST, LATEST)
        times = times.mask(remote)
        self.ended_in_repeated_hour = False
        if self.zone != "UTC" and np.any(is_local):
            local = times.notna() & is_local
            streams = np.zeros(len(times), dtype=int) if stream is None else stream
            times[local], self.ended_in_repeated_hour = _localise(pd.Series(wall)[local], self.zone, streams[local])
        unreadable = np.isnat(wall)
        return times, {
            UNREADABLE: unreadable,
            "time is before 1900 or after 2200": remote.to_numpy(),
            f"time is skipped or repeated by a clock change in {self.zone}": (times.isna() & ~remote).to_numpy()
            & ~unreadable,
        }

    def _parse(self, column: Any) -> tuple[Any, Any]:
        """Microsecond times without a zone, and which of them are local rather than UTC."""
        if is_text(column):
            for zone in ("UTC", None):
                with suppress(pa.ArrowInvalid):
                    column[:1].cast(pa.timestamp("us", zone))  # fails far sooner than the whole column would
                    column = column.cast(pa.timestamp("us", zone))
                    break
        if pa.types.is_temporal(column.type):
            zone = getattr(column.type, "tz", None)
            return column.cast(pa.timestamp("us", zone), safe=False).to_numpy(zero_copy_only=False), zone is None
        text = pc.utf8_normalize(as_text(column), "NFKC")
        numeric = pc.match_substring_regex(text, r"^\d{5,19}([.,]\d+)?([eE]\+?\d+)?$")
        if 2 * (pc.sum(numeric).as_py() or 0) > len(text) - text.null_count:
            return _from_numbers(pc.if_else(numeric, pc.replace_substring(text, ",", "."), None))
        return self._from_words(text)

    def _from_words(self, text: Any) -> tuple[Any, Any]:
        found = pc.extract_regex(text, _STAMP)
        part = {field.name: pc.struct_field(found, field.name).to_pandas().fillna("") for field in found.type}
        codes, dates = pd.factorize(part["date"] + part["year"])
        days = np.array(self._dates(list(dates)), dtype="datetime64[us]")[codes]
        hour, minute, second = (
            pd.to_numeric(part[name].str.replace(",", ".").replace("", "0")).to_numpy()
            for name in ("hour", "minute", "second")
        )
        half = part["half"].str.upper()
        hour = np.where(half == "", hour, hour % 12 + 12 * (half == "PM"))
        codes, zones = pd.factorize(part["zone"])
        offset = np.array([_offset_minutes(zone) for zone in zones], dtype=int)[codes]
        elapsed = np.rint(((hour * 60 + minute - offset) * 60 + second) * 1e6).astype("timedelta64[us]")
        return np.where((hour <= 24) & (minute < 60) & (second < 61), days + elapsed, _NAT), (
            part["zone"] == ""
        ).to_numpy()

    def _dates(self, spellings: list[str]) -> list[datetime | None]:
        spellings = [re.sub("[年月]", "-", spelling).rstrip("日") for spelling in spellings]
        numeric = [
            found for spelling in spellings if (found := _NUMERIC_DATE.fullmatch(spelling)) and len(found[1]) < 4
        ]
        order = self.date_order or (self._find_order(numeric) if numeric else "year-first")
        return [_date(spelling, order) for spelling in spellings]

    def _find_order(self, dates: list[re.Match[str]]) -> DateOrder:
        orders: list[DateOrder] = (
            ["day-first"] if all(date[2] == "." for date in dates) else ["day-first", "month-first"]
        )
        if len(orders) > 1 and all(len(date[4]) < 4 for date in dates):
            orders.append("year-first")
        readings = {order: [_date(date[0], order) for date in dates] for order in orders}
        fewest_failures = min(reading.count(None) for reading in readings.values())
        possible = [order for order in orders if readings[order].count(None) == fewest_failures]
        if len(possible) == 1:
            self.date_order = possible[0]
        for date, *ways in zip(dates, *(readings[order] for order in possible), strict=True):
            if len(set(ways)) > 1:
                raise Refused(
                    f"the date {date[0]!r} could be {' or '.join(possible)}.",
                    f'Set `date_order` under [source] in the sensor file, such as "{possible[0]}".',
                )
        return possible[0]

    def learn_order(self, spelt: Any, excel_days: Any) -> None:
        """WinCC writes each time twice, and the number settles how to read the words."""
        for spelling, days in zip(spelt, excel_days, strict=True):
            if self.date_order or not (date := _NUMERIC_DATE.match(spelling or "")) or not 0 < days < 1e5:
                continue
            day = (_EXCEL_ORIGIN + np.timedelta64(int(days), "D")).item()
            if len(fits := [order for order in _FIELDS if _date(date[0], order) == day]) == 1:
                self.date_order = fits[0]


def in_future(times: pd.Series, simulated: bool) -> Mask:
    """A simulation has a clock of its own, which may run past today. There, only a leap ahead counts."""
    latest = pd.Timestamp.now("UTC") + CLOCK_AHEAD
    if simulated and (times > latest).any():
        reached = max(latest, times.quantile(0.5, interpolation="lower"))
        later = pd.concat([pd.Series([reached]), times[times > reached].sort_values()], ignore_index=True)
        latest = later[~(later.diff() > LONGEST_SIMULATED_GAP).cummax()].iloc[-1]
    return np.asarray(times > latest)


def utc_times(nanoseconds: Ints) -> Any:
    """As a pandas array of UTC_TIME."""
    times = _ONE_TIME.repeat(len(nanoseconds))  # a tenth of the constructor's cost, which a step would feel
    times.asi8[:] = nanoseconds // 1000
    return times


def read_time(text: str, zone: str = "UTC") -> pd.Timestamp:
    """One time given by a user, in `zone` unless it has an offset."""
    times, _ = Clock(zone).read(pa.array([text]))
    if not re.match(r"\d{4}-", text) or pd.isna(times[0]):
        raise Refused(f"{text!r} is not a time.", "Write it like 2026-03-17 or 2026-03-17T14:05:00+01:00.")
    time: pd.Timestamp = times[0]
    return time


def _date(spelling: str, order: DateOrder) -> datetime | None:
    with suppress(ValueError, OverflowError):
        if found := _NUMERIC_DATE.fullmatch(spelling):
            fields = found[1], found[3], found[4]
            year, month, day = (fields[place] for place in _FIELDS["year-first" if len(found[1]) == 4 else order])
            century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
            return datetime(int(year) + century, int(month), int(day))  # noqa: DTZ001
        if re.search(r"[A-Za-z]{3}", spelling):
            # With two defaults, a date that lacks its year, month or day shows itself.
            defaults = datetime(2000, 1, 1), datetime(2001, 2, 2)  # noqa: DTZ001
            first, second = (
                parser.parse(spelling, default=default, dayfirst=True, ignoretz=True) for default in defaults
            )
            return first if first == second else None
    return None


def _offset_minutes(zone: str) -> int:
    digits = zone[1:].replace(":", "").ljust(4, "0")
    return int(f"{zone[0]}1") * (int(digits[:2]) * 60 + int(digits[2:])) if zone[:1] in {"+", "-"} else 0


def _from_numbers(text: Any) -> tuple[Any, bool]:
    """Excel's days, 20260317140500, or the epoch in seconds to nanoseconds. Their sizes do not overlap."""
    values = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    typical = float(np.nanmedian(values))
    if 1.9e13 < typical < 2.2e13 or 1.9e7 < typical < 2.2e7:
        pattern = "%Y%m%d%H%M%S" if typical > 1e13 else "%Y%m%d"
        return pc.strptime(text, pattern, "us", error_is_null=True).to_numpy(zero_copy_only=False), True
    if 2e4 < typical < 1e5:
        # Few decimals cannot hold a whole second exactly.
        precise = pc.any(pc.match_substring_regex(text, r"\.\d{8}")).as_py()
        step = 1_000 if precise else 1_000_000
        micros, origin, is_local = np.rint(values * 86_400e6 / step) * step, _EXCEL_ORIGIN, True
    else:
        units = [per_second for per_second in (1, 1e3, 1e6, 1e9) if 1e8 < typical / per_second < 8e9]
        micros, origin, is_local = (
            np.rint(values * (1e6 / units[0] if units else np.nan)),
            np.datetime64(0, "us"),
            False,
        )
    known = np.abs(micros) < 1e17
    return np.where(known, origin + np.where(known, micros, 0).astype("timedelta64[us]"), _NAT), is_local


def _localise(wall: pd.Series, zone: str, stream: Ints) -> tuple[pd.Series, bool]:
    """Also says whether some stream's last row is in the repeated hour."""

    def as_utc(is_summer: bool) -> pd.Series:
        localised = wall.dt.tz_localize(zone, ambiguous=np.full(len(wall), is_summer), nonexistent="NaT")
        return pd.Series(localised.dt.tz_convert("UTC"))

    first_pass, second_pass = as_utc(True), as_utc(False)
    repeated = (first_pass != second_pass) & first_pass.notna()
    times = first_pass.mask(repeated)
    if not repeated.any():
        return times, False
    newest_first = np.sign(wall.groupby(stream).diff().dt.total_seconds()).sum() < 0
    for _, hour in wall[repeated].groupby([stream[repeated], wall[repeated].dt.date]):
        hour = hour[::-1] if newest_first else hour
        step = hour.diff().dt.total_seconds()
        turns_back = step < 0 if (step < 0).any() else step == 0
        if turns_back.sum() == 1:  # otherwise the order of rows does not tell the two hours apart
            times[hour.index] = first_pass[hour.index].mask(turns_back.cumsum() > 0, second_pass[hour.index])
    return times, bool(repeated.groupby(stream).last().any())
