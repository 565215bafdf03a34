"""Checks that labels are still arriving."""

import numpy as np
import pandas as pd

from softgauge.monitoring.findings import Finding
from softgauge.monitoring.record import TrackRecord

USUAL_GAPS = 3  # how many usual intervals without a label make the lab silent
USUAL_SHARE = 0.8  # the usual interval is this quantile, weighted by rows: it covers a weekend, but not an outage
ASSUMED_DELAY_S = 86_400  # with no `label_delay`, labels may still come in a daily file


def silent_lab(record: TrackRecord) -> list[Finding]:
    """The gap is counted in rows, so that a plant stop does not look like a silent lab."""
    kind, screened = record.kind, record.screened
    if not kind.schema.labels or record.contest.labels != "reference":
        return []
    label, names = kind.schema.labels[0], kind.schema.row_name
    rows = pd.concat([screened.table.loc[~screened.idle, [*names, label]], record.served[names]])
    rows = rows.drop_duplicates(names).sort_values(names)
    places = np.flatnonzero(rows[label].notna())
    if len(places) < 2:
        return []
    gaps, last, newest = np.diff(places), rows["time"].iloc[places[-1]], rows["time"].iloc[-1]
    usual = np.quantile(gaps, USUAL_SHARE, weights=gaps, method="inverted_cdf")
    due = newest - pd.Timedelta(seconds=kind.label_delay_s or ASSUMED_DELAY_S)
    if rows["time"].between(last, due, inclusive="right").sum() <= max(USUAL_GAPS * usual, record.rows_a_window):
        return []
    message = (
        f"The last usable value of {label} is from {last:%F %R} UTC, {(newest - last) / pd.Timedelta(days=1):,.1f} "
        "days before the newest row, so the error since then is not known."
    )
    return [Finding(kind="silent-lab", subject=label, message=message)]
