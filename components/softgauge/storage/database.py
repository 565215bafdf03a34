"""The cluster's PostgreSQL: locks, blobs, and a schema each for MLflow, Optuna and Prefect, whose tables clash."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg

from softgauge.errors import Fault
from softgauge.storage.blob_store import Blob

TOOLS = ("mlflow", "optuna", "prefect")
CONNECT_SECONDS = 10

# So that the server notices a machine that has lost power within half a minute, and frees its locks.
_SESSION = """SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 4;
SET tcp_user_timeout = 30000; SET statement_timeout = 0; SET lock_timeout = 0; SET idle_session_timeout = 0"""
_TABLES = f"""SELECT pg_advisory_xact_lock(hashtextextended('softgauge', 0));
{"".join(f"CREATE SCHEMA IF NOT EXISTS softgauge_{tool};" for tool in TOOLS)}
CREATE SCHEMA IF NOT EXISTS softgauge;
CREATE TABLE IF NOT EXISTS softgauge.shelf (
    name text COLLATE "C" PRIMARY KEY, content bytea NOT NULL, written timestamptz NOT NULL DEFAULT now()
)"""
_LOCK = "hashtextextended('softgauge/' || %s, 0)"
_BELOW = "name > %(folder)s || '/' AND name < %(folder)s || '0'"  # 0 follows /, and a range can use the index


class _Sessions(threading.local):
    def __init__(self) -> None:
        self.open: dict[str, psycopg.Connection[Any]] = {}


_sessions = _Sessions()


class Database:
    """A thread has one session, for its locks and its writes. So one that has lost its locks cannot write either."""

    def __init__(self, url: str) -> None:
        self.url = url

    def schema(self, tool: str) -> str:
        self.confirm()
        return f"softgauge_{tool}"

    def sqlalchemy_url(self, tool: str) -> str:
        address = self.url.replace("postgresql", "postgresql+psycopg", 1)
        return f"{address}?connect_timeout={CONNECT_SECONDS}&options=-csearch_path%3D{self.schema(tool)}"

    def confirm(self) -> None:
        """Raises if the server is gone, or the session that holds this thread's locks."""
        self._rows("SELECT 1")

    def empty(self, tool: str) -> None:
        self._rows(f"DROP SCHEMA {self.schema(tool)} CASCADE; CREATE SCHEMA {self.schema(tool)}")

    @contextmanager
    def lock(self, name: str, patience: float) -> Iterator[bool]:
        """Yields whether it is held after `patience` seconds, or -1 for no end. It is freed when its session ends."""
        with self._session() as session:
            deadline = time.monotonic() + patience
            query = f"SELECT pg_{'' if patience < 0 else 'try_'}advisory_lock({_LOCK})::text != 'false'"
            while not (held := self._rows(query, [name])[0][0]) and time.monotonic() < deadline:
                time.sleep(0.02)
            try:
                yield held
            finally:
                with suppress(psycopg.OperationalError):
                    if held:
                        session.execute(f"SELECT pg_advisory_unlock({_LOCK})", [name])

    def get(self, name: str) -> bytes | None:
        found = self._rows("SELECT content FROM softgauge.shelf WHERE name = %s", [name])
        return bytes(found[0][0]) if found else None

    def put(self, name: str, content: bytes) -> None:
        self._rows(
            "INSERT INTO softgauge.shelf VALUES (%s, %b) "
            "ON CONFLICT (name) DO UPDATE SET content = excluded.content, written = now()",
            [name, content],
        )

    def remove(self, name: str) -> None:
        self._rows(f"DELETE FROM softgauge.shelf WHERE name = %(folder)s OR {_BELOW}", {"folder": name})

    def below(self, folder: str) -> list[Blob]:
        query = f"SELECT name, length(content), written FROM softgauge.shelf WHERE {_BELOW}"
        return [Blob(name, size, when.timestamp()) for name, size, when in self._rows(query, {"folder": folder})]

    def _rows(self, query: str, values: Any = None) -> list[Any]:
        with self._session() as session, self._explained():
            cursor = session.execute(query, values, binary=bool(values))
            return cursor.fetchall() if cursor.description else []

    @contextmanager
    def _session(self) -> Iterator[psycopg.Connection[Any]]:
        if self.url in _sessions.open:
            yield _sessions.open[self.url]
            return
        with self._explained():
            session = psycopg.connect(
                self.url, autocommit=True, connect_timeout=CONNECT_SECONDS, keepalives_idle=10, keepalives_interval=5
            )
        _sessions.open[self.url] = session
        try:
            self._rows(_SESSION)
            if self._rows("SELECT to_regclass('softgauge.shelf')")[0][0] is None:
                self._rows(_TABLES)
            yield session
        finally:
            _sessions.open.pop(self.url).close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise Fault(
                f"The database {self.url} failed: {str(error).splitlines()[0]}.",
                "Check that it runs, that the user may create schemas in it, and the password in PGPASSWORD.",
            ) from error
