"""Errors meant for the user: what happened, and what to do about it."""

from collections.abc import Iterable
from difflib import get_close_matches

from softgauge.core.redaction import redacted


class SoftgaugeError(Exception):
    exit_status = 1

    def __init__(self, headline: str, remedy: str = "") -> None:
        self.headline, self.remedy = redacted(headline), redacted(remedy)
        super().__init__(f"{self.headline} {self.remedy}".strip())


class Refused(SoftgaugeError):
    """The input or the request cannot be accepted. Nothing was changed."""

    exit_status = 2


class Fault(SoftgaugeError):
    """Something that should be sound is broken."""


def suggest(wrong: str, known: Iterable[str]) -> str:
    options = sorted(known)
    if close := get_close_matches(wrong, options, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(options)}." if options else ""


def name_some(names: Iterable[object], most: int = 6) -> str:
    """List names without letting a thousand sample columns flood a message."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
