"""The `softgauge` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import gc
import logging
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import NoReturn

from softgauge.core.failures import explained, redacting_errors
from softgauge.errors import SoftgaugeError
from softgauge_flows.cli.answer import Answer


def main(argv: Sequence[str] | None = None) -> NoReturn:
    # The tools create millions of long-lived objects on import, and each full collection would walk them all.
    gc.set_threshold(200_000, 20, 50)
    # Here, because every worker process imports this module again, and parses nothing.
    from softgauge_flows.cli.app import parse
    from softgauge_flows.cli.context import Invocation

    words = sys.argv[1:] if argv is None else argv
    context = Invocation(as_json="--json" in words)  # for a line that cannot be parsed
    _show_progress()
    try:
        if (command := parse(words, context)) is None:
            sys.exit(0)
        with redacting_errors(), redirect_stdout(sys.stderr):  # whatever a library prints must not spoil the JSON
            answer = command()
    except Exception as error:
        if (known := explained(error, context.root)) is None:
            raise
        answer = _explain(known)
    except KeyboardInterrupt:
        answer = Answer({"error": "interrupted"}, "Interrupted.", status=130, is_error=True)

    context.say(answer)
    gc.freeze()
    sys.exit(answer.status)


def _explain(error: SoftgaugeError) -> Answer:
    text = f"softgauge: {error.headline}\n{error.remedy}".rstrip()
    return Answer({"error": error.headline, "remedy": error.remedy}, text, error.exit_status, is_error=True)


def _show_progress() -> None:
    logger = logging.getLogger("softgauge")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
    logger.propagate = False
