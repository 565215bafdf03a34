"""Takes tokens and passwords out of text. Every error, log record and notice passes through here.

Secrets reach softgauge only through the environment, so they are known by value, however a library prints them.
"""

import json
import logging
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MASK = "***"
_SECRET_NAME = re.compile(r"(TOKEN|PASSWORD|PASSWD|SECRET|(SECRET|ACCESS|API)_KEY|AUTH_STRING|WEBHOOK_URL)$")
_WEB_LOGIN = re.compile(r"(?<=http://)[^/\s]*@|(?<=https://)[^/\s]*@")  # the user's name may be a token too
_PASSWORD = re.compile(r"(://[^:/\s]*:)[^/\s]*(?=@)|([?&](?:password|token)=)[^&\s'\"]+")
_SHORTEST = 4  # a shorter value would be found in every number
_DISTINCT = 8  # a shorter value, or one of letters only, counts only as a word of its own


def redacted(text: str) -> str:
    text = _PASSWORD.sub(rf"\1\2{MASK}", without_logins(text))
    pattern = _pattern(frozenset(_secrets()))
    return pattern.sub(MASK, text) if pattern else text


def without_logins(text: str) -> str:
    """Its web addresses still work as links."""
    return _WEB_LOGIN.sub("", text)


def trimmed_secrets() -> dict[str, str]:
    """An environment file from Windows ends each value with a carriage return, which no HTTP header may hold."""
    return {name: value.rstrip("\r\n") for name, value in os.environ.items() if _SECRET_NAME.search(name)}


def redact_logs() -> None:
    """In the records themselves, so for every logger and handler of this process, Prefect's included."""
    make = logging.getLogRecordFactory()

    def make_redacted(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = make(*arguments, **keywords)
        try:
            message = record.getMessage()
        except Exception:  # a handler reports a malformed call, and the caller goes on
            return record
        if (clean := redacted(message)) != message:
            record.msg, record.args = clean, ()
        if record.exc_info:
            trace = logging.Formatter().formatException(record.exc_info)
            if (clean := redacted(trace)) != trace:
                record.exc_info, record.exc_text = None, clean
        return record

    logging.setLogRecordFactory(make_redacted)


def _secrets() -> Iterator[str]:
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name):
            yield value
            if name.endswith("AUTH_STRING"):
                yield value.partition(":")[2]
        if "@" in value and (login := re.match(r"[\w+]+://[^:/]*:(.+)@", value)):
            yield from (login[1], unquote(login[1]))


@lru_cache(maxsize=1)
def _pattern(secrets: frozenset[str]) -> re.Pattern[str] | None:
    forms = set()
    for secret in filter(lambda secret: len(secret) >= _SHORTEST, map(str.strip, secrets)):
        raw = os.fsencode(secret)
        forms |= {secret, repr(secret)[1:-1], repr(raw)[2:-1], json.dumps(secret)[1:-1], quote(raw), quote_plus(raw)}
    forms.discard("softgauge")  # as a password: masking it in every remedy would give it away
    return re.compile("|".join(map(_matching, sorted(forms, key=len, reverse=True)))) if forms else None


def _matching(form: str) -> str:
    return re.escape(form) if len(form) >= _DISTINCT and not form.isalpha() else rf"(?<!\w){re.escape(form)}(?!\w)"
