"""What earlier releases stored. The archives are never made again: a test that fails here means a migration is due."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from plant import Plant
from softgauge.errors import Fault
from softgauge.inference import storage
from softgauge.inference.bundle import FORMAT
from softgauge.kinds import KINDS


@pytest.fixture(params=range(1, FORMAT + 1))
def stored(request, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / f"formats/{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_an_old_workspace_opens_whole_predicts_the_same_and_carries_on(stored):
    plant, expected = Plant(stored / "plant"), json.loads((stored / "expected.json").read_text())
    assert plant.run("doctor")["ok"]
    assert plant.aliases("loading") == (1, None)
    assert all(
        old.items() <= new.items() for old, new in zip(expected["audit"], plant.run("audit", "loading"), strict=True)
    )
    for version, predictions in expected["predictions"].items():
        found = plant.table("predict", "loading", stored / "wagons.csv", "--version", version)
        assert found["prediction"].tolist() == pytest.approx(predictions, rel=1e-6)
        assert len(plant.table("export", "loading", "--version", version)) == expected["rows"][version]
    assert len(plant.table("export", "loading")) == expected.get("stored_rows", expected["rows"]["2"])
    plant.feed("loading", rows=2000, seed=3, start="2026-03-01", drift=1)
    assert "champion" in plant.retrain("loading", trials=1).scores


def test_every_old_bundle_gives_its_old_answers(stored):
    kinds = set()
    for folder in (stored / "bundles").iterdir():
        predictor = storage.load(folder)
        found = predictor.score(pd.read_parquet(folder / "reference.parquet")).filter(regex="^prediction")
        expected = np.array(json.loads((folder / "reference.json").read_text()), dtype=float)
        assert np.isfinite(expected).any()
        assert np.isclose(found, expected, rtol=1e-3, atol=1e-3, equal_nan=True).mean() >= 0.95, folder.name
        kinds.add(predictor.bundle.kind.settings.kind)
    assert kinds <= KINDS.keys()
    assert len(kinds) >= 5


def test_a_later_format_asks_for_an_upgrade(stored):
    manifest = stored / "bundles/loading-ridge/bundle.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": FORMAT + 1}))
    with pytest.raises(Fault, match="Upgrade softgauge"):
        storage.load(manifest.parent)
