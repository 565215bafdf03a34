"""Works a sensor file out from an export, so that a person checks the guesses once and nightly runs make none."""

import json
import re
import tomllib
from collections import defaultdict
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from softgauge.core.rules import SENTINELS
from softgauge.core.sensor import Schema
from softgauge.core.settings import Source, duration
from softgauge.data.partitions import merge
from softgauge.errors import Refused, name_some, suggest
from softgauge.io.readers.names import fold, short
from softgauge.io.readers.reading import Reader
from softgauge.kinds import build_kind

PIECES = 4  # of a large export, enough to see its habits
PERIODS = ["100ms", "200ms", "500ms", *(f"{count}s" for count in (1, 2, 5, 10, 15, 20, 30))]
PERIODS += [*(f"{count}min" for count in (1, 2, 5, 10, 15, 20, 30)), *(f"{count}h" for count in (1, 2, 4, 8, 12, 24))]
_BOX = re.compile(r"(?:wind_?box|box|wb|bellows?)\D{0,12}(\d{1,2})(?!\d)|(\d{1,2})[#号]?风箱|^te?_?(\d{1,2})(?!\d)")
_NO_TEMPERATURE = re.compile(r"press|suction|vacuum|flow|damper|压|流量")

Line = tuple[str, Any, str]  # key, value and comment


def draft(kind: str, export: Path, source: Source, target: str | None = None) -> str:
    if kind in {"stockline", "loading"}:
        schema = build_kind({"kind": kind}).schema
        schema = replace(schema, inputs=(), open_ended=True) if kind == "stockline" else schema
    else:
        build_kind({"kind": kind} | ({} if kind == "btp" else {"period": "1min", "target": "y"}))
        schema = Schema(inputs=(), open_ended=True)
    reader = Reader(schema, source)
    pieces = list(islice(reader.file(export), PIECES))
    if not pieces:
        raise Refused(f"{export} has no usable rows.")
    table = merge(pieces, schema)
    table = table[list(dict.fromkeys([*pieces[0].columns, *table.columns]))]  # the export's order hints at its target
    numbers = table.select_dtypes("number").filter(regex="^[^~]").dropna(axis=1, how="all")

    sections: dict[str, list[Line]] = {"": [("kind", kind, "")]}
    if kind == "stockline":
        sections["radars"] = _radars(table)
    elif kind == "loading":
        sections[""] += _wagons(table)
    else:
        sections[""] += _timing(table, numbers, fastest="1min" if kind == "btp" else PERIODS[0])
        if kind == "btp":
            sections["windboxes"] = _windboxes(list(numbers.columns))
        else:
            sections[""] += _target_and_inputs(kind, numbers, target)
    sections["source"] = _habits(reader, source, numbers)
    sections["source.columns"] = [(ours, theirs, "") for ours, theirs in source.columns.items()]
    text = "\n".join(_section(name, lines) for name, lines in sections.items() if lines)
    build_kind(tomllib.loads(text))
    return text


def _timing(table: pd.DataFrame, numbers: pd.DataFrame, fastest: str) -> list[Line]:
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


def _target_and_inputs(kind: str, numbers: pd.DataFrame, target: str | None) -> list[Line]:
    names = {fold(name): name for name in numbers.columns}
    if target and fold(target) not in names:
        raise Refused(f"The export has no numeric column {target!r}.", suggest(target, numbers.columns))
    coverage = numbers.notna().mean()
    is_sparse = kind == "estimate" and coverage.min() < 0.5 * coverage.median()
    chosen = names[fold(target)] if target else coverage.idxmin() if is_sparse else numbers.columns[-1]
    lines: list[Line] = [("target", chosen, "" if target else "a guess: change it, or name it with --target")]
    inputs = [name for name in numbers.columns if name != chosen and coverage[name] >= 0.5 * coverage.median()]
    lines.append(("inputs", inputs, "remove any that is not known in time"))
    if kind == "forecast":
        return [*lines, ("horizon", 3, "periods ahead")]
    return [
        *lines,
        ("# label_delay", "24h", "labels this old then correct the model's drift"),
    ]


def _windboxes(names: list[str]) -> list[Line]:
    boxes: defaultdict[int, list[str]] = defaultdict(list)
    for name in names:
        if (found := _BOX.search(short(name)) or _BOX.search(fold(name))) and not _NO_TEMPERATURE.search(fold(name)):
            boxes[int(found[1] or found[2] or found[3])].append(name)
    if len(boxes) < 4:
        raise Refused(
            f"The fit needs at least four wind boxes, and {len(boxes)} were found among {name_some(names)}.",
            "If they have other names, list them as `columns` under [windboxes] in a sensor file of your own.",
        )
    numbers = sorted(boxes)
    return [
        ("columns", [boxes[number] if len(boxes[number]) > 1 else boxes[number][0] for number in numbers], ""),
        ("positions", numbers, "box numbers: put each one's distance along the strand, for an answer in metres"),
    ]


def _radars(table: pd.DataFrame) -> list[Line]:
    samples = table.filter(regex=r"(?i)^s\d+$")
    if not len(samples.columns):
        raise Refused("The export has no sample columns s0, s1, s2…")
    bits = max(int(np.ceil(np.log2(max(float(samples.max(axis=1).quantile(0.9)), 1.0) + 1))), 10)
    return [
        ("count", int(table["radar"].max()), ""),
        ("samples", len(samples.columns), ""),
        ("bits", bits, "of the converter"),
        ("metres_per_bin", 0.0915, "c / 2B: check it against the radars' bandwidth"),
        ("search_m", [1.5, 20.0], "where the burden can be: the tighter, the better"),
    ]


def _wagons(table: pd.DataFrame) -> list[Line]:
    points = max(int(table.groupby("loading")["point"].nunique().max()), 2)
    mass = table["mass_t"].fillna(table["flow_tps"] * table["duration_s"]).median()
    # Within the paper's own range, its limits stand.
    tonnes = round(points * (0.7 if 0.65 <= mass <= 0.75 else mass), 1)
    return [("points", points, "in a wagon"), ("wagon_t", tonnes, "with points, sets the starter limits on mass")]


def _habits(reader: Reader, given: Source, numbers: pd.DataFrame) -> list[Line]:
    encoding = (reader.sheet.encoding or "utf_8").replace("_", "-")
    usual = numbers.abs().median()
    missing = [value for value in SENTINELS if ((numbers == value).any() & (usual < abs(value) / 3)).any()]
    found: list[Line] = [
        ("encoding", None if encoding == "utf-8" else encoding, ""),
        ("layout", None if reader.shape.layout == "wide" else reader.shape.layout, ""),
        ("date_order", reader.clock.date_order, ""),
        ("decimal", "," if reader.converter.decimal == "," else given.decimal, ""),
        ("good", reader.shape.good, "quality codes; any other makes a gap"),
        ("missing", missing or None, "values that stand for no reading"),
        (
            "timezone",
            given.timezone if reader.clock.saw_local_times else None,
            "the export's times name no zone: put the plant's",
        ),
    ]
    stated = given.model_dump(include={"sheet", "tag", "value", "quality"})
    return [line for line in [*found, *((key, value, "") for key, value in stated.items())] if line[1] is not None]


def _section(name: str, lines: list[Line]) -> str:
    def spell(key: str, value: Any, comment: str) -> str:
        key = key if re.fullmatch(r"(# )?\w+", key, re.ASCII) else json.dumps(key, ensure_ascii=False)
        return f"{key} = {json.dumps(value, ensure_ascii=False)}" + f"  # {comment}" * bool(comment) + "\n"

    return f"[{name}]\n" * bool(name) + "".join(spell(*line) for line in lines)
