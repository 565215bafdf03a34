"""A whole cluster on loopback: PostgreSQL, an S3 server, and Dask with each worker in a folder of its own."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.commands import free_port, wait_for

PASSWORD = "loopback-only"
LOGINS = {"PGPASSWORD": PASSWORD, "AWS_ACCESS_KEY_ID": "softgauge", "AWS_SECRET_ACCESS_KEY": PASSWORD}


def program(name):
    """Debian keeps PostgreSQL's off the path, and .ci/run puts rclone in the checkout."""
    places = [
        Path(__file__).resolve().parents[2] / ".services/bin",
        *sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1],
    ]
    return shutil.which(name, path=os.pathsep.join([*map(str, places), os.environ["PATH"]]))


def are_installed():
    serves_s3 = program("rclone") and "s3" in subprocess.getoutput(f"'{program('rclone')}' serve --help")
    return bool(serves_s3 and program("initdb"))


class Stores:
    """PostgreSQL and S3, in which each plant gets a database and a bucket."""

    def __init__(self, folder, running):
        self.folder, self.port, self.s3_port = folder, free_port(), free_port()
        user = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
        folder.chmod(0o755)
        (home := folder / "postgres").mkdir()
        (home / "password").write_text(PASSWORD)
        if user:
            shutil.chown(home, "postgres")
        initdb = [program("initdb"), "-D", "data", "-U", "admin", "-A", "scram-sha-256", "--pwfile", "password", "-N"]
        subprocess.run([*initdb, "-E", "UTF8"], cwd=home, check=True, capture_output=True, **user)
        server = [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", ""]
        running.enter_context(started(server, folder / "postgres.log", stop=2, cwd=home, **user))
        (folder / "s3").mkdir()
        keys = ["--auth-key", f"softgauge,{PASSWORD}", "--config", "", "--dir-cache-time", "1s"]
        server = [program("rclone"), "serve", "s3", folder / "s3", "--addr", f"127.0.0.1:{self.s3_port}", *keys]
        running.enter_context(started(server, folder / "s3.log"))
        wait_for(lambda: "ready to accept" in (folder / "postgres.log").read_text() and is_listening(self.s3_port))
        self.query("postgres", f"CREATE USER softgauge PASSWORD '{PASSWORD}'")

    def query(self, database, statement):
        import psycopg

        address = f"postgresql://admin:{PASSWORD}@127.0.0.1:{self.port}/{database}"
        with psycopg.connect(address, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def new_plant(self):
        """The name of its database and bucket, and its cluster.toml."""
        name = f"plant{uuid.uuid4().hex[:8]}"
        self.query("postgres", f"CREATE DATABASE {name} OWNER softgauge")
        (self.folder / "s3" / name).mkdir()
        time.sleep(1)  # until the server lists its buckets again
        return name, (
            f'database = "postgresql://softgauge@127.0.0.1:{self.port}/{name}"\n'
            f'storage = "s3://{name}/plant"\nendpoint = "http://127.0.0.1:{self.s3_port}"\n'
        )


class Dask:
    def __init__(self, folder, running, environment):
        self.folder, self._running, self._environment = folder, running, os.environ | LOGINS | environment
        self.address, self.workers = f"tcp://127.0.0.1:{(port := free_port())}", []
        self._start("scheduler", "scheduler", "--port", port)
        wait_for(lambda: is_listening(port))

    def add_worker(self):
        name = f"worker-{len(self.workers)}"
        options = ["--nthreads", 1, "--no-nanny", "--local-directory", self.folder / name]
        self.workers.append(self._start(name, "worker", self.address, *options))
        wait_for(lambda: "Registered to" in (self.folder / f"{name}.log").read_text())

    def _start(self, name, *arguments):
        (self.folder / name).mkdir()
        loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        command = [sys.executable, "-m", "dask", *arguments, *loopback]
        # As Dask's nanny would set them. Without one, a worker that is killed stays dead.
        environment = self._environment | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
        return self._running.enter_context(
            started(command, self.folder / f"{name}.log", cwd=self.folder / name, env=environment)
        )


@contextmanager
def stores():
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        yield Stores(Path(folder), running)


@contextmanager
def dask(workers, **environment):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        cluster = Dask(Path(folder), running, environment)
        for _ in range(workers):
            cluster.add_worker()
        yield cluster


@contextmanager
def started(command, log, stop=9, **options):
    with (
        log.open("wb") as output,
        subprocess.Popen([*map(str, command)], stdout=output, stderr=output, **options) as process,
    ):
        try:
            yield process
        finally:
            process.send_signal(stop)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
