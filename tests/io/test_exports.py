"""Each way of writing the same readings gives the same table, or a refusal that names its cause."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from plant import SHARED, needs_real_data
from softgauge.core.sensor import Schema
from softgauge.core.settings import Source
from softgauge.data.partitions import merge
from softgauge.errors import Refused
from softgauge.io.readers import files
from softgauge.io.readers.reading import Reader
from softgauge.kinds import build_kind

OPEN = Schema(inputs=(), open_ended=True)
TWO = Schema(inputs=("flow", "top_temp"))
CLEAN = pd.DataFrame(
    {
        "time": pd.to_datetime(["2026-03-17 13:58", "2026-03-17 13:59"], utc=True).as_unit("us"),
        "flow": [1012.5, 998.0],
        "top_temp": [-0.25, np.nan],
    }
)


@pytest.fixture
def read(tmp_path):
    def parse(content, schema=TWO, name="export.csv", **source):
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        reader = Reader(schema, Source(**source))
        table = merge(reader.file(tmp_path / name), schema)
        parse.account = reader.account
        return table

    return parse


SAME = {
    "title, units and totals": "Strand 2\nExported,2026-03-18\n\n Time ,FLOW,Top Temp\n,t/h,°C\n"
    "2026-03-17 13:58,1012.5,-0.25\n,,\n2026-03-17 13:59,998,\nTotal,2010.5,\n",
    "german": "sep=;\nZeit;Flow [t/h];Top Temp [°C]\r17.03.2026 13:58:00;1.012,5;-0,25\r17.03.2026 13:59:00;998;Bad Input\r",
    "tabs, newest first": "top_temp\tflow\tTimestamp\nNULL\t998\t2026/3/17 13:59\n−0.25\t1,012.5\t2026/3/17 13:58\n",
    "date and time apart": "Date,Time,flow,top_temp,\n3/17/2026,1:58 PM,1012.5 t,(0.25),\n3/17/2026,1:59 PM,998 t,,\n",
    "datum and uhrzeit": "Datum;Uhrzeit;flow;top_temp\n17.03.2026;13:58;1012,5;-0,25\n17.03.2026;13:59;998;\n",
    "a message with a line break": 'time,flow,top_temp\n1773755880,1012.5,-.25\n1773755940,998,"No good\ndata"\n',
    "junk": "time,flow,top_temp\n46098.581944,1012.5,-2.5E-1\n46098.582639,998,3.1e+28\n",
    "ignition, wide": "t_stamp,[default]Flow,[default]Area/Top_Temp\nTue Mar 17 13:58:00 UTC 2026,1000,-0.25\n"
    "Tue Mar 17 13:58:00 UTC 2026,1012.5,\nTue Mar 17 13:59:00 UTC 2026,998,\n",
    "ignition, tall": "path,value,quality,timestamp\n[default]flow,1012.5,Good,1773755880000\n"
    "[default]flow,998,Good,1773755940000\n[default]top_temp,-0.25,Good,1773755880000\n[default]top_temp,7,Bad_Stale,1773755940000\n",
    "wonderware": "DateTime,TagName,Value,Quality\n2026-03-17 13:58:00.000,flow,1012.5,133\n"
    "2026-03-17 13:58:00.000,top_temp,-0.25,0\n2026-03-17 13:59:00.000,flow,998,0\n2026-03-17 13:59:00.000,top_temp,9,16\n",
    "pi pairs": "flow,,,top_temp,\nDate,Value,,Date,Value\n17-Mar-26 13:58:00,1012.5,,17-Mar-26 13:58:00,-0.25\n17-Mar-26 13:59:00,998\n",
    "wincc 7": '"Flow Time";"Flow ValueY";"Spare Time";"Spare ValueY";"Top temp Time";"Top temp ValueY"\n'
    "2026/3/17 13:58:00;1012.5;;;2026/3/17 13:58:00;-0.25\n2026/3/17 13:59:00;998;;;;\n",
    "influx 1": 'name,tags,time,flow\nbelt,"site=a\\ b",1773755880000000000,1012.5\nbelt,"site=a\\ b",1773755940000000000,998\n'
    "name,tags,time,top_temp\nhood,,1773755880000000000,-0.25\n",
    "influx 2": "#default,_result,,,,flow,\n,result,table,_time,_value,_field,_measurement\n,,0,2026-03-17T13:58:00Z,1012.5,,belt\n"
    ",,0,2026-03-17T13:59:00.000000000Z,998,,belt\n\n,result,table,_field,_value,_time\n,,1,top_temp,-0.25,2026-03-17T14:58:00+01:00\n",
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_readings_in_any_form(read, form):
    assert_frame_equal(read(SAME[form]), CLEAN)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_usual_encodings_need_no_setting(read, encoding):
    assert_frame_equal(read(SAME["german"].encode(encoding)), CLEAN)


def test_chinese_headers(read):
    content = "时间,流量,21#风箱温度（南）\n2026年3月17日 13:58,1012.5,-0.25\n2026年3月17日 13:59,998,NULL\n".encode(
        "gb18030"
    )
    columns = {"flow": "流量", "top_temp": "21#风箱温度(南)"}
    assert_frame_equal(read(content, columns=columns, encoding="gb18030"), CLEAN)
    with pytest.raises(Refused, match="encoding"):
        read(content, columns=columns, encoding="latin-1")


def test_a_workbook(read, tmp_path):
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["Notes", "none"])
    sheet = book.create_sheet("March")
    for row in (["Strand 2"], ["time", "flow", "top_temp"], [datetime(2026, 3, 17, 13, 58), 1012.5, -0.25]):  # noqa: DTZ001
        sheet.append(row)
    sheet.append([datetime(2026, 3, 17, 13, 59), 998, "I/O Timeout"])  # noqa: DTZ001
    book.save(tmp_path / "book.xlsx")
    assert_frame_equal(read(None, name="book.xlsx"), CLEAN)
    book.copy_worksheet(sheet)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(Refused, match="`sheet`"):
        read(None, name="book.xlsx")
    assert_frame_equal(read(None, name="book.xlsx", sheet="March", decimal=","), CLEAN)


def test_wincc_settles_its_own_dates_and_every_line_is_accounted_for(read):
    lines = [
        "VarName;TimeString;VarValue;Validity;Time_ms",
        "Belt\\flow;10/11/2025 0:00:57;351,2;1;45971000659,7222",
        ";;;;",
    ]
    lines += [
        "Belt\\flow;10/11/2025 0:01:57;311;0;45971001354,1667",
        "$RT_OFF$;10/11/2025 0:02:00;0;2;45971001388,8889",
    ]
    table = read("\n".join([*lines, "$RT_COUNT$;4;;;"]), Schema(inputs=("flow",)))
    assert table["time"][0] == pd.Timestamp("2025-11-10 00:00:57Z")
    np.testing.assert_array_equal(table[["flow", "~stopped"]], [[351.2, np.nan], [np.nan, np.nan], [np.nan, 1]])
    assert (read.account.rows_kept, read.account.lines_set_aside()["line"].tolist()) == (2, [5, 6])
    assert read.account.words == {"bad quality": 1}


def test_each_tag_passes_the_autumn_hour_on_its_own(read):
    hours = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    lines = [f"2026-10-25 {hour},{tag},{value}" for tag in ("a", "b") for value, hour in enumerate(hours)]
    table = read("\n".join(["time,tag,value", *lines]), OPEN, timezone="Europe/Berlin")
    assert (table["time"].diff().dropna() == pd.Timedelta("30min")).all()
    assert table["a"].tolist() == table["b"].tolist() == list(range(6))
    for zone, reason in (("Europe/Berlin", "clock change"), ("UTC", "set `timezone`")):
        read("\n".join(["time,tag,value", *lines[: 3 if zone != "UTC" else 6]]), OPEN, timezone=zone)
        assert read.account.lines_set_aside()["reason"].str.contains(reason).sum() in (2, 4)


@pytest.mark.parametrize(
    ("content", "cause", "setting"),
    [
        ("time,flow,top_temp\n06/11/2025 01:00,1,2\n", "`date_order`", {"date_order": "day-first"}),
        ("time;flow;top_temp\n2026-03-17;1,012;2\n", "`decimal`", {"decimal": ","}),
        ("time,tag,value,quality\n2026-03-17,flow,1,0\n2026-03-17,top_temp,1,1\n", "`good`", {"good": [1]}),
        ("time,flow,top_temp\n2026-03-17,1,5,2,5\n", "decimal commas", None),
        ("time,flow,top_temp\n2026-03-17,1,2\n2026-03-18,Resize to show all values,2\n", "cut short", None),
        (SAME["influx 2"] + "\n,error,reference\n,out of memory,576\n", "out of memory", None),
        ("time,a.flow,b.flow,top_temp\n2026-03-17,1,2,3\n", "more than one column", {"columns": {"flow": "a.flow"}}),
        ("time,flow,top_temp\nMarch 2026,1,2\n", "cannot be read", None),
    ],
)
def test_what_is_ambiguous_or_cut_short_is_refused_and_a_setting_settles_it(read, content, cause, setting):
    with pytest.raises(Refused, match=cause):
        read(content)
    if setting:
        assert len(read(content, **setting)) == 1


def test_truck_numbers_stay_seven_digits_of_text(read):
    schema = Schema(
        inputs=("x",), optional=("truck",), text=("truck",), digits=build_kind({"kind": "loading"}).schema.digits
    )
    rows = [f"2026-03-1{day},{truck},1" for day, truck in enumerate(["0622220", "622220", "622220.0", '"0622220  "'])]
    assert read("\n".join(["time,truck,x", *rows]), schema)["truck"].tolist() == ["0622220"] * 4
    with pytest.raises(Refused, match=r"line 6.*scientific notation"):
        read("\n".join(["time,truck,x", *rows, "2026-03-20,6.22E+05,1"]), schema)


@needs_real_data
@pytest.mark.parametrize(
    ("name", "column", "values"),
    [
        ("german_fallback_hour", "Menge [t/h]", [1012.5, 1010, 998.5, 1001, 1003.5, 1004]),
        ("influx1_cli", "windbox.temp,box=22,side=south", [402.5, np.nan]),
        ("influx2_annotated", "zoo-data.legs,Animal_name=calf,airborne=0", [4, np.nan]),
        ("pi_wide_bad_input", "Middle TIC PV", [*[30] * 9, np.nan, np.nan, 29.9]),
        ("sinter_gb18030", "21#风箱温度(北)", [348, np.nan, 347.2]),
        ("wincc7_trend_utf16", "T22", [402.5, 402.1]),
        ("wincc_taglog", "Strand\\T21", [351.2, np.nan, np.nan, 349.8]),
        ("wonderware_long", "T21", [351.2, 352, np.nan]),
    ],
)
def test_real_historians_samples(read, name, column, values):
    table = read((SHARED / "exports" / f"{name}.csv").read_bytes(), OPEN, timezone="Europe/Berlin")
    np.testing.assert_array_equal(table[column].head(len(values)), values)


@needs_real_data
@pytest.mark.parametrize(
    ("name", "cause"), [("influx2_error_after_data", "cut short"), ("wagons_leading_zeros", "time")]
)
def test_real_samples_that_must_be_refused(read, name, cause):
    with pytest.raises(Refused, match=cause):
        read((SHARED / "exports" / f"{name}.csv").read_bytes(), OPEN)


@pytest.mark.parametrize(("header", "encoding"), [("TI101 [°C]", "cp1252"), ("µS", "cp1252"), ("温度", "gb18030")])
def test_a_single_word_tells_the_encoding(tmp_path, header, encoding):
    (file := tmp_path / "export.csv").write_text(f"time,{header}\n" + "2026-03-01 00:00,1\n" * 2000, encoding=encoding)
    assert files._encoding(file) == encoding
