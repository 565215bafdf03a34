"""The `softgauge` command. Each handler imports what it needs, so that `--help` is instant."""

import gc
import json
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from softgauge.core.failures import explained, redacting_errors
from softgauge.errors import SoftgaugeError
from softgauge_flows.cli.answer import Answer
from softgauge_flows.cli.arguments import build_parser


def main(argv: Sequence[str] | None = None) -> NoReturn:
    # The tools create millions of long-lived objects on import, and each full collection would walk them all.
    gc.set_threshold(200_000, 20, 50)
    arguments = build_parser().parse_args(argv)
    arguments.stdout = sys.stdout
    _show_progress()
    module, _, handler = arguments.handler.partition(".")
    try:
        with redacting_errors(), redirect_stdout(sys.stderr):  # whatever a library prints must not spoil the JSON
            answer = getattr(import_module(f"{__name__}.{module}"), handler)(arguments)
    except Exception as error:
        root = getattr(arguments, "workspace", None) or os.environ.get("SOFTGAUGE_WORKSPACE") or "."
        if (known := explained(error, Path(root).expanduser().resolve())) is None:
            raise
        answer = _explain(known)
    except KeyboardInterrupt:
        answer = Answer({"error": "interrupted"}, "Interrupted.", status=130, is_error=True)

    as_json = getattr(arguments, "json", False)
    print(answer.text, file=sys.stderr if as_json or answer.is_error else sys.stdout)
    if as_json and answer.data is not None:
        print(json.dumps(answer.data, indent=2, allow_nan=False))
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
