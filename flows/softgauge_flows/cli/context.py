"""What every command is given: the workspace to act on, and where to print."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import softgauge
from softgauge_flows.cli.answer import Answer


class Invocation:
    def __init__(self, as_json: bool) -> None:
        self.as_json, self.stdout = as_json, sys.stdout
        self.folder: str | None = None

    @property
    def plant(self) -> softgauge.Workspace:
        return softgauge.Workspace(self.folder)

    @property
    def root(self) -> Path:
        """Whether or not a workspace is there."""
        return Path(self.folder or os.environ.get("SOFTGAUGE_WORKSPACE") or ".").expanduser().resolve()

    def say(self, answer: Answer, indent: int | None = 2) -> None:
        """Not through Rich, which would read markup in users' text and wrap their paths."""
        print(answer.text, file=sys.stderr if self.as_json or answer.is_error else self.stdout, flush=True)
        if self.as_json and answer.data is not None:
            print(json.dumps(answer.data, indent=indent, allow_nan=False), file=self.stdout, flush=True)

    def announce(self, data: Any, text: str) -> None:
        """For a command that keeps running: whoever started it waits for one line of JSON."""
        self.say(Answer(data, text), indent=None)


Context = Annotated[Invocation, Parameter(parse=False)]
