import os
import shutil

# Two test workers share two cores. Set before any numerical library loads.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
for name in ("PREFECT_API_URL", "MLFLOW_TRACKING_URI", "SOFTGAUGE_WORKSPACE"):
    os.environ.pop(name, None)

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

from plant import Plant  # noqa: E402

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def plant(tmp_path):
    return Plant.new(tmp_path / "plant")


@pytest.fixture(scope="session")
def _two_rounds(tmp_path_factory):
    plant = Plant.new(tmp_path_factory.mktemp("two-rounds") / "plant")
    plant.feed("loading", rows=4000)
    assert plant.retrain("loading").outcome == "challenger"
    plant.run("approve", "loading", 1, "--by", "first approver")
    plant.feed("loading", rows=6000, seed=1, start="2026-02-01", drift=1)
    assert plant.retrain("loading").outcome == "challenger"
    return plant


@pytest.fixture
def contested(_two_rounds, tmp_path):
    """A copy of a workspace whose `loading` has champion 1 and challenger 2."""
    shutil.copytree(_two_rounds.root, tmp_path / "plant")
    return Plant(tmp_path / "plant")
