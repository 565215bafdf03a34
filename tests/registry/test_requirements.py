"""What a registered model says of the plug-ins that it needs."""

import json
import tarfile
from pathlib import Path

import pytest
from mlflow.models import Model

from softgauge.inference import storage
from softgauge.inference.bundle import MANIFEST
from softgauge.registry import pyfunc

ORIGINS = {"softgauge": "file:///wheels/softgauge.whl", "acme": "https://me:secret@plant.example/acme.whl"}
BY_ORIGIN = ["softgauge @ file:///wheels/softgauge.whl", "acme @ https://plant.example/acme.whl"]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with tarfile.open(Path(__file__).parents[1] / "formats/1.tar.xz") as archive:
        archive.extractall(root := tmp_path_factory.mktemp("format-1"), filter="data")
    predictor = storage.load(bundle := root / "bundles/loading-ridge")
    manifest = json.loads((bundle / MANIFEST).read_bytes())
    (bundle / MANIFEST).write_text(json.dumps(manifest | {"plugins": {"acme": "2.0"}}))
    return bundle, predictor


@pytest.mark.parametrize(("from_an_index", "asked"), [(None, BY_ORIGIN), ("acme", BY_ORIGIN[:1]), ("softgauge", [])])
def test_a_plugin_is_always_named_and_never_asked_of_an_index(stored, from_an_index, asked, tmp_path, monkeypatch):
    for name, url in ORIGINS.items():
        (metadata := tmp_path / f"{name}-2.0.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 2.0\n")
        if name != from_an_index:
            (metadata / "direct_url.json").write_text(json.dumps({"url": url, "archive_info": {}}))
    monkeypatch.syspath_prepend(tmp_path)
    pyfunc.wrap(*stored, model := tmp_path / "model")
    assert Model.load(model).metadata == {"softgauge_plugins": {"acme": "2.0"}}
    lines = (model / "requirements.txt").read_text().splitlines()
    assert [line.replace(" ", "") for line in lines[1:]] == [line.replace(" ", "") for line in asked]
    assert lines[0].startswith("mlflow==")
