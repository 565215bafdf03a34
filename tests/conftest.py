import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# The test workers fill the cores, so a search has one process unless its test asks for more.
# Set before any numerical library loads.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = os.environ["LOKY_MAX_CPU_COUNT"] = "1"
for name in ("PREFECT_API_URL", "MLFLOW_TRACKING_URI", "SOFTGAUGE_WORKSPACE", "SOFTGAUGE_WEBHOOK_URL"):
    os.environ.pop(name, None)

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

import once  # noqa: E402
from machines import cluster, stores  # noqa: E402, F401  They are fixtures.
from plant import Plant  # noqa: E402
from softgauge.core.privacy import TELEMETRY_OFF  # noqa: E402

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

# `make check` leaves these files out. Each worker takes whole files, so they go first, the longest first.
SLOW = ["cluster", "flow", "up", "faults", "conformance", "streams", "own_sensors", "retraining", "serve"]
SLOW += ["monitoring", "tool_traps", "approval", "upkeep", "btp", "tuning", "replay", "influxdb", "secrets", "plugins"]
SLOW += ["on_trial"]
SHARE_FITTED_MODELS = {"test_conformance", "test_streams", "test_guard"}  # so one worker takes them all


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses, and xdist reads the groups
def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(SLOW)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))
    for item in items:
        item.add_marker(pytest.mark.xdist_group("fitted" if item.path.stem in SHARE_FITTED_MODELS else item.path.stem))
        if item.path.stem in places or "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def _shared_folder(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    once.shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture
def plant(tmp_path):
    return Plant.new(tmp_path / "plant")


@pytest.fixture(scope="session")
def _two_rounds():
    def make(root):
        plant = Plant.new(root)
        plant.feed("loading", rows=4000)
        assert plant.retrain("loading").outcome == "challenger"
        plant.run("approve", "loading", 1, "--by", "first approver")
        plant.feed("loading", rows=6000, seed=1, start="2026-02-01", drift=1)
        assert plant.retrain("loading").outcome == "challenger"

    return Plant(once.made_once("two-rounds", make))


@pytest.fixture
def contested(_two_rounds, tmp_path):
    """A copy of a workspace whose `loading` has champion 1 and challenger 2."""
    return _two_rounds.copied_to(tmp_path / "plant")


@pytest.fixture
def outside_contacts(tmp_path, monkeypatch):
    """An environment in which every Python process notes the hosts that it looks up or connects to."""
    for name in TELEMETRY_OFF:  # the command must switch them off itself
        monkeypatch.delenv(name)
    (folder := tmp_path / "listening").mkdir()
    (folder / "sitecustomize.py").write_text(
        "import sys\n"
        "def note(event, arguments):\n"
        "    if event in ('socket.getaddrinfo', 'socket.gethostbyname', 'socket.connect', 'socket.sendto'):\n"
        "        place = arguments[0] if 'get' in event else arguments[1]\n"
        "        if 'get' in event or isinstance(place, tuple):\n"
        f"            with open({str(folder / 'hosts')!r}, 'a') as hosts:\n"
        "                print(place if 'get' in event else place[0], file=hosts)\n"
        "sys.addaudithook(note)\n"
    )

    def hosts():
        seen = set((folder / "hosts").read_text().split())
        assert "127.0.0.1" in seen
        return seen - {"127.0.0.1", "b'127.0.0.1'", "localhost", "::1"}

    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}, hosts


@pytest.fixture
def webhook():
    """A local receiver: the environment that points to it, and the notices that it got."""
    notices = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            notices.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"SOFTGAUGE_WEBHOOK_URL": f"http://127.0.0.1:{server.server_port}/hook"}, notices
        server.shutdown()
