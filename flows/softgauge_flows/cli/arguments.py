"""The command line's grammar. `handler` names a module and function of this package."""

import math
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

from softgauge import __version__


def _number(kind: type[int] | type[float], low: float, high: float = math.inf) -> Callable[[str], float]:
    def parse(text: str) -> float:
        value = kind(text)
        if not (low <= value <= high and math.isfinite(value)):
            raise ArgumentTypeError(
                f"{text} is not " + (f"{low} or more" if high == math.inf else f"{low} to {high:,}")
            )
        return value

    parse.__name__ = "whole number" if kind is int else "number"  # argparse quotes it
    return parse


_SEED = _number(int, 0, 2**31 - 1)


def build_parser() -> ArgumentParser:
    common = ArgumentParser(add_help=False, argument_default=SUPPRESS)  # accepted before or after the command
    common.add_argument("--workspace", metavar="DIR", help="default: SOFTGAUGE_WORKSPACE, or the current directory")
    common.add_argument("--json", action="store_true", help="print one JSON value on stdout, and all else on stderr")
    parser = ArgumentParser(
        prog="softgauge",
        description="Keeps a plant's soft sensors accurate.",
        epilog="Exit status: 0 done, 2 the input or request was refused, 1 a fault.",
        parents=[common],
    )
    parser.add_argument("--version", action="version", version=f"softgauge {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(handler: str, summary: str, sensor: bool = False, sensors: str = "") -> ArgumentParser:
        sub = commands.add_parser(handler.partition(".")[2], help=summary, description=summary, parents=[common])
        sub.set_defaults(handler=handler)
        if sensor:
            sub.add_argument("sensor", metavar="SENSOR")
        if sensors:
            sub.add_argument("sensors", nargs="*", metavar="SENSOR", help=f"default: {sensors}")
        return sub

    def output(sub: ArgumentParser, required: bool = True) -> None:
        sub.add_argument("-o", "--output", type=Path, required=required, metavar="FILE", help="a .csv or .parquet file")

    def search(sub: ArgumentParser, budget: str) -> None:
        sub.add_argument("--budget", type=_number(float, 0.1), metavar="SECONDS", help=budget)
        sub.add_argument(
            "--trials", type=_number(int, 1), metavar="N", help="with no --budget, the search is repeatable"
        )
        sub.add_argument(
            "--candidate", action="append", default=[], metavar="NAME", help="search only these; may repeat"
        )
        sub.add_argument("--seed", type=_SEED)

    def decision(sub: ArgumentParser, version: bool = True) -> ArgumentParser:
        if version:
            sub.add_argument("version", type=int, metavar="VERSION")
        sub.add_argument("--reason", default="", help="goes into the history")
        sub.add_argument("--by", metavar="NAME", help="who decided, if not the system user; recorded as self-declared")
        return sub

    command("demo.demo", "simulate three plants, run two rounds, approve the first and leave the second to you")
    command("setup.init", "make a workspace with the sensors stockline, btp and loading").add_argument(
        "folder", type=Path, metavar="DIR"
    )
    sub = command("setup.draft", "print a sensor file worked out from an export")
    sub.add_argument("kind", metavar="KIND", help="stockline, btp, loading, forecast, estimate, or a plug-in's")
    sub.add_argument("export", type=Path, metavar="EXPORT")
    sub.add_argument("--target", metavar="COLUMN", help="for a forecast or an estimate")
    sub.add_argument("--source", action="append", default=[], metavar="KEY=VALUE", help="a [source] key; may repeat")
    command("setup.add", "check and add a sensor file, with a starter suite and its deployments").add_argument(
        "file", type=Path, metavar="NAME.toml"
    )

    sub = command("data.simulate", "write simulated data for a sensor", sensor=True)
    output(sub)
    sub.add_argument("--rows", type=_number(int, 1), help="default: enough for a first contest")
    sub.add_argument("--seed", type=_SEED, default=0)
    sub.add_argument("--start", default="2026-01-01", metavar="TIME", help="of the first row; default: %(default)s")
    sub.add_argument("--drift", type=_number(float, 0, 3), default=0.0, help="0 to 3; 1 is enough to outdate a model")
    sub.add_argument("--faults", type=_number(float, 0, 1), default=0.0, help="share of rows with a bad reading")

    sub = command("ingesting.ingest", "add exports to data/ and version it, or take data back", sensor=True)
    sub.add_argument("files", nargs="*", type=Path, metavar="FILE", help="with none, pull from the sensor's InfluxDB")
    sub.add_argument("--dry-run", action="store_true", help="report, and store nothing")
    sub.add_argument(
        "--force", action="store_true", help="also store values that were overruled, or have other times or units"
    )
    instead = sub.add_mutually_exclusive_group()
    instead.add_argument("--since", metavar="TIME", help="pull InfluxDB's history from this time again")
    instead.add_argument("--list", action="store_true", help="show each ingest, and what it changed")
    instead.add_argument(
        "--undo",
        nargs="?",
        type=_number(int, 1),
        const=0,
        metavar="N",
        help="take back ingest N of --list; default: the latest that stands",
    )
    instead.add_argument(
        "--withdraw", action="append", metavar="TIME", help="take out the label stored at this time; may repeat"
    )
    what = sub.add_mutually_exclusive_group()
    what.add_argument("--column", action="append", metavar="NAME", help="withdraw this column's value; may repeat")
    what.add_argument("--whole-row", action="store_true", help="withdraw every value at that time")
    sub.add_argument("--reason", default="", help="for --withdraw, which needs one, or --undo")

    sub = command("data.export", "write a sensor's aligned table", sensor=True)
    output(sub)
    sub.add_argument("--version", type=int, metavar="V", help="what model version V was built from; default: today's")

    sub = command("training.retrain", "validate, label, tune, train and hold a contest", sensors="all that have data")
    search(sub, "each sensor's whole search")

    command("decisions.status", "what serves, what waits, what is wrong", sensors="all")
    decision(command("decisions.approve", "put a version in service", sensor=True)).add_argument(
        "--force", action="store_true", help="override a refusal; needs --reason"
    )
    decision(command("decisions.reject", "turn a version down for good", sensor=True))
    decision(command("decisions.rollback", "return to the previous champion", sensor=True), version=False).add_argument(
        "--to", type=int, metavar="V", help="an earlier champion than the previous one"
    )
    command("training.monitor", "the champion's health on new data", sensors="all")
    sub = command("services.up", "run the Prefect server, a worker and the MLflow server, with the schedules deployed")
    sub.add_argument("--host", default="127.0.0.1", help="beyond loopback, both servers need a login")
    sub.add_argument("--prefect-port", type=_number(int, 1, 65535), default=4200, metavar="PORT")
    sub.add_argument("--mlflow-port", type=_number(int, 1, 65535), default=5000, metavar="PORT")
    sub.add_argument("--public-name", metavar="NAME", help="what browsers on other machines call this one")
    command("training.promote", "carry out the approval tags set in the MLflow UI", sensors="all")
    command("decisions.audit", "the history, or what served at a time", sensor=True).add_argument(
        "--at", metavar="TIME"
    )
    command("training.reproduce", "train a version again from its record, and compare", sensor=True).add_argument(
        "version", type=int, metavar="VERSION"
    )

    sub = command("data.predict", "score an export", sensor=True)
    sub.add_argument("file", type=Path, metavar="FILE")
    output(sub)
    sub.add_argument("--version", type=int, metavar="V", help="default: the champion")

    sub = command("scoring.serve", "score over HTTP, following approvals and rollbacks", sensors="all")
    sub.add_argument("--host", default="127.0.0.1", help="beyond loopback, it needs a token in SOFTGAUGE_TOKEN")
    sub.add_argument("--port", type=_number(int, 0, 65535), default=8000, help="default: %(default)s")
    sub.add_argument("--shadow", action="store_true", help="also score a waiting challenger, for the log only")

    sub = command("training.replay", "what each retraining policy would have done on the stored history", sensor=True)
    sub.add_argument(
        "--from", dest="start", required=True, metavar="TIME", help="when the first model goes into service"
    )
    sub.add_argument("--every", default="30d", metavar="DURATION", help="between retrainings; default: %(default)s")
    search(sub, "for each search, of which a retraining has up to two; default: 10")
    output(sub, required=False)

    sub = command("upkeep.gc", "free old trials, logs and snapshots; every version and its data stay")
    sub.add_argument("--older-than", type=_number(float, 0, 1e5), default=30, metavar="DAYS", help="default: 30")
    sub.add_argument("--answers", action="store_true", help="also free the log of what `serve` answered")
    sub.add_argument("--dry-run", action="store_true", help="report, and free nothing")
    command("upkeep.doctor", "check the stores, the data and the bundles, and say how to mend each fault")
    return parser
