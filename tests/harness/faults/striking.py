"""Runs a command in a process of its own, and strikes it at a chosen step. The product has no hook for this."""

import json
import os
import re
import signal
import sys
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from harness.forks import forks, write_to

_WRITING = re.compile(r"\s*(?:INSERT INTO|UPDATE|DELETE FROM|CREATE TABLE)\s+(\w+)")


@dataclass(frozen=True)
class Blow:
    how: str  # kill, full disk, or power cut, which kills its child processes too
    step: str | None = None
    seconds: float | None = None  # after its start, if not at a step


@dataclass(frozen=True)
class Ended:
    status: int
    answer: object
    said: str
    steps: list[str]
    seconds: float


def fill(disk):
    with suppress(OSError), (disk / "ballast").open("ab", buffering=0) as ballast:
        while True:
            ballast.write(bytes(1 << 20))


def run(arguments, root, notes, blow=None):
    """The workspace `root` has its disk to itself. `notes` is a folder on another."""
    process = forks.Process(target=_command, args=([*map(str, arguments)], root, notes, blow))
    process.start()
    began = time.monotonic()
    process.join(blow and blow.seconds)
    if process.is_alive():
        if blow.how == "full disk":
            fill(root.parent)
        else:
            with suppress(psutil.NoSuchProcess):
                children = psutil.Process(process.pid).children(recursive=True) if blow.how == "power cut" else []
                process.kill()
                for child in children:
                    child.kill()
        process.join()
    answer, said, steps = ((notes / name).read_text() for name in ("out", "err", "steps"))
    answer = json.loads(answer) if answer and process.exitcode >= 0 else None
    return Ended(process.exitcode, answer, said, [*dict.fromkeys(steps.splitlines())], time.monotonic() - began)


def apart(function, *arguments):
    """In a process of its own, whose open databases and caches end with it."""
    receiver, sender = forks.Pipe(duplex=False)
    process = forks.Process(target=_send, args=(sender, function, arguments))
    process.start()
    sender.close()
    value, failure = receiver.recv()
    process.join()
    assert not failure, failure
    return value


def _send(sender, function, arguments):
    try:
        sender.send((function(*arguments), None))
    except Exception:
        sender.send((None, traceback.format_exc()))


def _command(arguments, root, notes, blow):
    import tempfile

    import sqlalchemy

    from softgauge_flows.cli import main

    steps = os.open(notes / "steps", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    write_to(notes)
    tempfile.tempdir = os.environ["TMPDIR"] = str(root.parent)  # most machines have one disk for both
    os.environ["STRUCK_IN"] = str(root)
    waiting = [blow] if blow and blow.step else []

    def step(what, emptied=None):
        """A step is a kind of write from one function. It is struck the first time that it is reached."""
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        ours = [f.f_code.co_name for f in frames if f.f_globals.get("__name__", "").startswith("softgauge")]
        ours = [name for name in ours if name != "written_whole" and not name.startswith("<")]
        name = f"{'/'.join(reversed(ours[:2]))}: {re.sub('[0-9a-f]{32}', 'DRAFT', what)}"
        os.write(steps, f"{name}\n".encode())
        if waiting and name == blow.step:
            waiting.clear()
            if blow.how == "full disk":
                return fill(root.parent)
            if emptied:  # the worst moment: after the file is opened, and before anything is written
                os.close(os.open(emptied, os.O_WRONLY | os.O_CREAT | os.O_TRUNC))
            os.kill(os.getpid(), signal.SIGKILL)
        return None

    def on_file(event, details):
        writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in {"os.rename", "os.link", "os.remove"}) and not isinstance(details[0], int):
            path = Path(os.fsdecode(details[event in {"os.rename", "os.link"}]))
            if path.is_relative_to(root) and "lock" not in path.suffix + path.parent.name:
                emptied = path if writes and details[2] & os.O_TRUNC else None
                place = "/".join(path.relative_to(root).parts[: 2 if path.is_relative_to(root / ".softgauge") else 1])
                step(f"{event.removeprefix('os.')} {place}" + f" ({path.name})" * (path.name == "rwlock"), emptied)

    @sqlalchemy.event.listens_for(sqlalchemy.Engine, "before_cursor_execute")
    def on_statement(connection, cursor, statement, *rest):
        if found := _WRITING.match(statement):
            migrates = any("alembic" in f.f_code.co_filename for f, _ in traceback.walk_stack(sys._getframe()))
            step("migrate" if migrates else "create tables" if "CREATE" in found[0] else f"write {found[1]}")

    sys.addaudithook(on_file)
    main([*arguments, "--json", "--workspace", str(root)])
