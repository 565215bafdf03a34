"""Turns what the tools raise, when the disk or a server fails under them, into a message that names the cause."""

import shutil
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from softgauge.core.redaction import redacted
from softgauge.errors import Fault, Refused, SoftgaugeError

FULL_BYTES = 1 << 20
_RUN_AGAIN = "Nothing that was stored is lost, and the next run carries on."
_CHECK_STORAGE = "Check that it runs, that the bucket exists, and AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
_EXTRAS = {
    "all": {
        "dvc",
        "great_expectations",
        "httpx",
        "loky",
        "onnx",
        "optuna",
        "prefect",
        "psutil",
        "ruamel",
        "torch",
    },
    "cluster": {"distributed", "dvc_s3", "prefect_dask"},
    "cluster-client": {"boto3", "botocore", "psycopg"},
}
_SERVICES = {  # by the package whose error it is, the most telling first
    "botocore": ("The cluster's storage", _CHECK_STORAGE),
    "boto3": ("The cluster's storage", _CHECK_STORAGE),
    "psycopg": ("The cluster's database", "Check that it runs."),
    "sqlite3": ("A database in the workspace", "`softgauge doctor` says which, and how to mend it."),
    "mlflow": ("MLflow", "If it is a server, check that it runs. Otherwise run `softgauge doctor`."),
    "distributed": ("Dask", "See the logs of the scheduler and its workers."),
    "httpx": ("Prefect's API", "Check that it runs, and that this machine can reach it."),
    "dvc": ("DVC", "`softgauge doctor` checks the data."),
}


def explained(error: BaseException, folder: Path) -> SoftgaugeError | None:
    """None for an error of no known cause, which is a bug. `folder` is where the work was being stored."""
    if isinstance(error, Refused):
        return error
    causes = list(_causes(error))
    # SQLite says "disk I/O error", and a helper process may say nothing at all.
    said_full = any(words in str(cause) for cause in causes for words in ("No space left on device", "disk is full"))
    if said_full or (folder.is_dir() and shutil.disk_usage(folder).free < FULL_BYTES):
        return Fault(f"The disk is full, under {folder}.", f"Free some space; `softgauge gc` may help. {_RUN_AGAIN}")
    if isinstance(error, SoftgaugeError):
        return error
    if isinstance(error, ModuleNotFoundError):
        missing = (error.name or "").partition(".")[0]
        extra = next((extra for extra, packages in _EXTRAS.items() if missing in packages), None)
        return (
            Fault(f"This command needs {missing}.", f"Install softgauge with the extra [{extra}].") if extra else None
        )
    for package, (service, remedy) in _SERVICES.items():
        for cause in causes:
            if type(cause).__module__.partition(".")[0] == package:
                said = " ".join(redacted(str(cause)).split())[:400].rstrip(".") or type(cause).__name__
                return Fault(f"{service} failed: {said}.", f"{remedy} {_RUN_AGAIN}")
    return Fault(str(error)) if isinstance(error, OSError) else None


@contextmanager
def redacting_errors() -> Iterator[None]:
    """For errors that others will print or store. One keeps its type and its causes wherever that is safe."""
    try:
        yield
    except Exception as error:
        if _shows_secret(error):
            for cause in _causes(error):
                cause.args = tuple(redacted(each) if isinstance(each, str) else each for each in cause.args)
        if not _shows_secret(error):
            raise
        known = explained(error, Path()) or Fault(f"{type(error).__name__}: {error}")
        raise type(known)(known.headline, known.remedy) from None


def _shows_secret(error: BaseException) -> bool:
    shown = "".join([repr(error), *traceback.format_exception(error, limit=0)])
    return redacted(shown) != shown


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
