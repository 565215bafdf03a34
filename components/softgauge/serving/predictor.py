"""The one way to score: the contest, the command line, Python and MLflow all come through here."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from softgauge.data.partitions import merge
from softgauge.data.screening import screen
from softgauge.errors import Refused
from softgauge.exports.reading import Reader
from softgauge.rows import SET_ASIDE, STOPPED
from softgauge.sensor import Layout
from softgauge.serving.bundle import Bundle
from softgauge.serving.intervals import reasons_to_doubt


class Predictor:
    def __init__(self, bundle: Bundle, version: int | None = None) -> None:
        self.bundle = bundle
        self.version = version

    @cached_property
    def layout(self) -> Layout:
        """The columns that this model reads, and no others."""
        layout = self.bundle.kind.layout
        chosen = [name for name in self.bundle.model.columns if name not in layout.required]
        return replace(layout, optional=(*layout.optional, *chosen), labels=layout.late_labels, open_ended=False)

    def inputs(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.reindex(columns=[*self.layout.required, *self.layout.labels, *[STOPPED] * (STOPPED in table)])

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        """One row for each aligned row of `frame`, in time order. Columns are found by name."""
        reader = Reader(self.layout, self.bundle.kind.settings.source)
        table = merge(reader.frame(frame), self.layout)
        if table.empty and len(set_aside := reader.account.lines_set_aside()):
            raise Refused(f"No row can be scored: {set_aside['reason'].iloc[0]}.")
        return self.score(table)

    def score(self, table: pd.DataFrame, since: pd.Timestamp | None = None) -> pd.DataFrame:
        """Score a table that has already been read. Rows before `since` serve as history only."""
        bundle, kind = self.bundle, self.bundle.kind
        screened = screen(kind, self.inputs(table), bundle.limits)
        rows = screened.rows()
        wanted = (
            np.ones(len(screened.table), dtype=bool) if since is None else (screened.table["time"] >= since).to_numpy()
        )
        usable = screened.usable.to_numpy()
        asked, places = np.flatnonzero(wanted[usable]), np.flatnonzero(usable[wanted])

        output = screened.table.loc[wanted, kind.layout.row_name].reset_index(drop=True)
        values = np.full((len(output), len(kind.output_suffixes)), np.nan)
        flags = np.full(len(output), np.nan)
        reasons = screened.table[SET_ASIDE].to_numpy(dtype=object)[wanted]
        if len(asked):
            estimate = bundle.model.predict(rows, asked, *self.layout.labels)
            values[places], reasons[places] = estimate.values, reasons_to_doubt(estimate, rows, asked)
            flags[places] = np.nan if estimate.flags is None else estimate.flags

        unanswered = ~np.isfinite(values).all(axis=1)
        values[unanswered] = flags[unanswered] = np.nan
        reasons[unanswered & (reasons == "")] = "the model gave no finite value"
        degraded = reasons != ""
        widths = bundle.half_widths or {"ok": [np.nan], "degraded": [np.nan]}
        half = np.where(degraded[:, None], widths["degraded"], widths["ok"])
        columns = {
            name + suffix: numbers[:, step]
            for name, numbers in (("prediction", values), ("lower", values - half), ("upper", values + half))
            for step, suffix in enumerate(kind.output_suffixes)
        }
        described = {
            "status": pd.Series(np.select([unanswered, degraded], ["no_estimate", "degraded"], "ok"), dtype="str"),
            "model_version": pd.Series(self.version, index=output.index, dtype="Int64"),
            **({kind.flag_column: flags} if kind.flag_column else {}),
            "reason": pd.Series(reasons, dtype="str"),
        }
        return kind.finish(pd.concat([output, pd.DataFrame(columns | described)], axis=1))
