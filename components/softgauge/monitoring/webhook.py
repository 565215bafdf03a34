"""Posts a notice. The address comes from the environment and is never logged, since it often holds a secret."""

import logging
import threading
from datetime import UTC, datetime
from typing import Any

import httpx

log = logging.getLogger(__name__)

SECONDS = 5


def post(url: str, event: str, payload: dict[str, Any]) -> str | None:
    """Returns why it failed, if it did."""
    thread, requests_log = threading.get_ident(), logging.getLogger("httpx")

    def is_not_ours(_: logging.LogRecord) -> bool:
        return threading.get_ident() != thread

    requests_log.addFilter(is_not_ours)
    try:
        body = {"event": event, "time": datetime.now(UTC).isoformat(), **payload}
        response = httpx.post(url, json=body, timeout=SECONDS)
        failure = None if response.is_success else f"status {response.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        failure = type(error).__name__
    finally:
        requests_log.removeFilter(is_not_ours)
    if failure:
        log.warning("The webhook did not take the notice %s: %s", event, failure)
    return failure
