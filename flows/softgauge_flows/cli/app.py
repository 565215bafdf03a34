"""The commands, and how a command line is parsed into a call of one."""

import re
import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Annotated, Any

from cyclopts import App, CycloptsError, Group, Parameter, UnusedCliTokensError

from softgauge import __version__
from softgauge.errors import Refused
from softgauge_flows.cli import data, decisions, demo, ingesting, learning, services, setup, training, upkeep
from softgauge_flows.cli.answer import Answer
from softgauge_flows.cli.context import Invocation
from softgauge_flows.cli.options import described, option

COMMANDS: dict[str, list[Callable[..., Answer]]] = {
    "Setting up": [demo.demo, setup.init, setup.draft, setup.add],
    "Data": [ingesting.ingest, data.export, data.simulate],
    "Training": [training.retrain, training.replay, training.reproduce],
    "Deciding": [
        decisions.status,
        decisions.approve,
        decisions.reject,
        decisions.rollback,
        training.promote,
        decisions.audit,
    ],
    "Scoring": [data.predict, services.serve, learning.learning, training.monitor],
    "Operating": [services.up, upkeep.gc, upkeep.doctor],
}
EXIT_STATUS = "The exit status is 0 when done, 2 when the input or request was refused, and 1 on a fault."
_OPTION = re.compile(r"--?[a-zA-Z][\w-]*(=.*)?", re.DOTALL)


def common_options(
    *words: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    workspace: Annotated[
        str | None, option("DIR", "The workspace's folder. The default is SOFTGAUGE_WORKSPACE, or the current folder.")
    ] = None,
    json: Annotated[bool, described("Print one JSON value on stdout, and everything else on stderr.")] = False,
) -> None:
    """Keeps a plant's soft sensors accurate."""


def version() -> None:
    """Print softgauge's version."""
    print(f"softgauge {__version__}")


@cache
def build_app() -> App:
    app = App(
        name="softgauge",
        version_flags=[],  # or `approve nox --version 3` would print ours, and exit with 0
        help_format="plaintext",
        help_epilogue=EXIT_STATUS,
        default_parameter=Parameter(negative=(), allow_repeating=True, json_list=False, show_default=shown_default),
        group_parameters=Group("Options", sort_key=len(COMMANDS) + 1),
        group_arguments=Group("Arguments", sort_key=len(COMMANDS)),
    )
    for order, (title, commands) in enumerate(COMMANDS.items()):
        group = Group(title, sort_key=order)
        for place, command in enumerate(commands):
            app.command(command, group=group, sort_key=place)
    app.command(version, name="--version")
    for flag in ("--help", "--version"):
        app[flag].group = app.group_parameters
    app.meta.default(common_options)
    return app


def parse(words: Sequence[str], context: Invocation) -> Callable[[], Answer] | None:
    """The call that the words ask for. None if they asked for help or the version, which is then printed."""
    app = build_app()
    words = _with_values_attached(words, {"--workspace"})
    named = [name for name in app.parse_commands(words)[0][:1] if not name.startswith("-")]
    for name in named:
        options = (each for each in app[name].assemble_argument_collection() if each.parameter.metavar)
        words = _with_values_attached(words, {flag for each in options for flag in each.names})
    raising: dict[str, Any] = {"print_error": False, "exit_on_error": False}
    try:
        call, given, _ = app.meta.parse_args(words, **raising)
        if call is common_options:
            context.folder, context.as_json = given.kwargs.get("workspace"), given.kwargs.get("json", False)
            if not given.args:
                raise Refused("Name a command.", "`softgauge --help` lists them.")
            call, given, wanted = app.parse_args(given.args, **raising)
            if "context" in wanted:
                return partial(call, *given.args, **given.kwargs, context=context)
    except CycloptsError as error:
        extra = error.unused_tokens if isinstance(error, UnusedCliTokensError) else None
        headline = f"There are more arguments than the command takes: {' '.join(extra)}" if extra else str(error)
        raise Refused(headline, f"See `{' '.join(['softgauge', *named])} --help`.") from None
    if call is not version:
        from cyclopts.help import DefaultFormatter, PlainFormatter

        app.help_formatter = DefaultFormatter() if sys.stdout.isatty() else PlainFormatter(max_width=1000)
    call(*given.args, **given.kwargs)
    return None


def _with_values_attached(words: Sequence[str], takes_value: set[str]) -> list[str]:
    """Makes `--reason "-5 % drift"` one word. In `--reason --dry-run` the reason is missing, and stays so."""
    attached: list[str] = []
    for place, word in enumerate(words):
        if word == "--":
            return [*attached, *words[place:]]
        if attached and attached[-1] in takes_value and word.startswith("-") and not _OPTION.fullmatch(word):
            attached[-1] += f"={word}"
        else:
            attached.append(word)
    return attached


def shown_default(value: object) -> str | None:
    return str(value) if type(value) in (int, float, str) and value != "" else None
