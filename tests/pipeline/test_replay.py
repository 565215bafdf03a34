import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from softgauge.pipeline import replay_summary
from softgauge.pipeline.replay import walk

SENSOR = 'kind = "estimate"\nperiod = "1h"\ntarget = "y"\nlabel_delay = "24h"'
START = pd.Timestamp("2026-03-01", tz="UTC")


@pytest.fixture
def history(plant):
    """From April on, the target follows its first cause more strongly, and lies higher."""
    plant.add("lab", SENSOR)
    rows = plant.simulate("lab", rows=5000)
    return rows.assign(y=rows["y"] + (rows["time"] >= "2026-04-01") * (1 + 0.6 * rows["y_cause_1"]))


def replayed(plant):
    return walk(plant.workspace, "lab", START, pd.Timedelta(days=30), {"trials": 3, "workers": 1}, ["ridge"])


def test_replay_compares_the_policies_and_leaves_the_registry_alone(plant, history):
    plant.ingest("lab", history)
    file, search = plant.root.parent / "replay.csv", ("--trials", 1, "--candidate", "ridge")
    scores = plant.spawn("replay", "lab", "--from", "2026-03-01", "--every", "30d", "-o", file, *search)
    assert [scores[policy]["promotions"] for policy in ("frozen", "always")] == [0, 4]
    assert 1 <= scores["configured"]["promotions"] < 4
    assert scores["configured"]["mae"] < 0.6 * scores["frozen"]["mae"]
    written, truth = pd.read_csv(file), history.loc[history["time"] >= START, "y"].to_numpy()
    for policy, found in scores.items():
        assert found["mae"] == pytest.approx(np.abs(written[policy] - truth).mean())
    assert plant.workspace.replay_plot("lab").read_bytes().startswith(b"\x89PNG")
    assert not (plant.root / "mlruns" / "mlflow.db").exists()


def test_replay_sees_no_later_row_and_no_label_before_its_delay(plant, history):
    history = history.assign(y=history["y"].where(history.index % 6 == 0))  # fewer labels are quicker to learn
    plant.ingest("lab", history.head(3200))
    before = replay_summary.predictions(replayed(plant)).drop(columns="truth")
    moment = START + pd.Timedelta(days=60, hours=12)  # half a day after a retraining
    changed = history.head(3200).copy()
    changed.loc[changed["time"] > moment - pd.Timedelta("24h"), "y"] += 0.4
    changed.loc[changed["time"] > moment, "y_cause_2"] *= -1
    plant.ingest("lab", changed)
    after = replay_summary.predictions(replayed(plant)).drop(columns="truth")
    known = before["time"] <= moment
    assert_frame_equal(after[known], before[known])
    assert not after[~known].equals(before[~known])


@pytest.mark.parametrize(
    ("options", "cause"),
    [(("--from", "soon"), "not a time"), (("--from", "2026-03-01", "--every", "30"), "not a duration")],
)
def test_a_mistyped_request_is_refused_at_once(plant, history, options, cause):
    plant.ingest("lab", history)
    assert cause in plant.refusal("replay", "lab", *options)


def test_a_retraining_must_beat_the_corrected_champion(plant):
    plant.add("lab", SENSOR.replace('label_delay = "24h"', ""))
    rows = plant.simulate("lab", rows=6000)
    plant.ingest("lab", rows.head(2000))
    plant.run("approve", "lab", plant.retrain("lab").version)
    plant.ingest("lab", rows.tail(4000).assign(y=rows["y"] + 1))
    plant.edit("lab", prefix='label_delay = "24h"')
    result = plant.retrain("lab")
    assert result.scores["champion"].rmse < 0.4  # uncorrected, it would be above 1
    assert "label_delay" in result.reasons[-1]
