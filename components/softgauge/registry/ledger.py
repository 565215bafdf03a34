"""Keeps a sensor's aliases and its history in agreement. Every change to either goes through here, under one lock."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from softgauge.errors import Fault
from softgauge.inference.learning_events import LearningAction
from softgauge.registry import descriptions, learning_events, requirements
from softgauge.registry.client import MlflowException
from softgauge.registry.history import History
from softgauge.registry.records import Action, Contest, Event
from softgauge.registry.versions import BUNDLE, Registry
from softgauge.storage.workspace import WorkspaceStorage

CONTEST_FILE = "contest.json"


@contextmanager
def open_ledger(workspace: WorkspaceStorage, sensor: str) -> Iterator[Ledger]:
    registry = Registry(workspace, sensor)
    with workspace.lock(f"registry-{sensor}"):
        ledger = Ledger(registry)
        ledger.catch_up()
        yield ledger


class Ledger:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.sensor = registry.sensor
        self.history = History(registry)
        self.versions: dict[int, Any] = {}
        self.vanished = False  # the history has a champion, and the registry has none

    @property
    def champion(self) -> int | None:
        if self.vanished:
            raise Fault(
                f"The champion of {self.sensor}, version {self.history.champion}, has vanished from the registry.",
                f"If only the alias is gone, `softgauge approve {self.sensor} {self.history.champion}` restores it. "
                f"Otherwise run `softgauge rollback {self.sensor}`.",
            )
        return self.history.champion

    @property
    def challenger(self) -> int | None:
        return self.history.challenger if self.history.challenger in self.versions else None

    @property
    def on_trial(self) -> int | None:
        version = self.history.on_trial
        return version if version in self.versions and self.contest(version) else None

    def contest(self, version: int) -> Contest | None:
        """None for a version that softgauge did not register."""
        contest = self.history.contests.get(version)
        replaced = version in self.versions and contest and contest.run_id != self.versions[version].run_id
        return None if replaced else contest

    def report(self, version: int) -> Path:
        """Each look of a trial writes it anew."""
        looks = (event.time for event in self.history.events if event.contest and event.version == version)
        return self.registry.report(version, max(looks, default=None))

    def valued(self) -> list[int]:
        """The versions that wait for approval, are on trial, or were ever the champion."""
        ever = {self.challenger, self.on_trial, *(event.champion for event in self.history.events)}
        return [version for version in self.versions if version in ever]

    def catch_up(self) -> None:
        """Finish what a crash interrupted, and record what was done behind our back."""
        self.versions = self.registry.versions()
        with self.history.completing() as interrupted:
            if interrupted:
                self._carry_out(interrupted)

        serving = self.registry.aliases().get("champion")
        self.vanished = serving is None and self.history.champion is not None
        if serving is not None and serving != self.history.champion:
            objection = self.objection(serving)
            self.record("moved_by_hand", serving, champion=serving, by="unknown", identity="unknown", warning=objection)

        recorded = {event.contest.run_id for event in self.history.events if event.contest}
        for number, version in self.versions.items():
            # MLflow's "Promote model" copies a version, tags and all: such a copy had no contest here.
            if version.tags.get("sensor") == self.sensor and version.run_id not in recorded:
                recorded.add(version.run_id)
                try:
                    with self.registry.artifact(number, CONTEST_FILE) as file:
                        contest = Contest.model_validate_json(file.read_bytes())
                except Fault, ValidationError:  # it then counts as a version that had no contest
                    continue
                self.record("contested", number, reason=contest.decision, contest=contest)
        self.registry.point("challenger", self.challenger)  # only a version that passed may carry it
        needed = {self.challenger, self.on_trial, *(event.champion for event in self.history.lineage()[-2:])}
        for number in self.versions.keys() & needed:
            self.registry.undelete_run(number)
        self._tidy()

    def _tidy(self) -> None:
        """No decision waits for this: on a full disk, or with a login that only reads, a later run does it."""
        blobs, mended = self.registry.workspace.blobs, f"requirements-mended/{self.sensor}"
        with suppress(OSError, MlflowException):
            descriptions.update(self.registry, self.history, self.versions)
            if self.versions and blobs.get(mended) is None:
                for version in filter(lambda each: each.tags.get("sensor") == self.sensor, self.versions.values()):
                    requirements.mend(self.registry, version)
                blobs.put(mended, b"")

    def objection(self, version: int) -> str:
        """Why this version should not become the champion, or ""."""
        contest, standing = self.contest(version), self.history.standing(version)
        if contest is None:
            return "it never went through a contest"
        if standing and standing.action in {"rejected", "rolled_back"}:
            return f"it was {standing.action.replace('_', ' ')} by {standing.by}"
        if version == self.on_trial:
            return "it did not pass the gate yet, and is on trial"
        if contest.decision != "pass":
            return f"it did not pass the gate ({contest.decision})"
        if contest.champion != self.history.champion:
            then, now = (f"version {v}" if v else "no champion" for v in (contest.champion, self.history.champion))
            return f"the champion has changed since its contest, from {then} to {now}"
        return ""

    def record(self, action: Action | LearningAction, version: int | None, **details: Any) -> Event:
        """Write an event and carry it out. A challenger waits only while nothing stands against its approval."""
        history = self.history
        champion = details.pop("champion", history.champion)
        contest = details.get("contest")
        challenger = self.challenger
        if contest and contest.decision == "pass" and contest.champion == champion:
            challenger = version
        elif champion != history.champion or (action == "rejected" and version == challenger):
            challenger = None
        on_trial = self.on_trial
        if contest and contest.decision == "undecided" and contest.trial and contest.champion == champion:
            on_trial = version
        elif (
            champion != history.champion
            or challenger not in {None, self.challenger}  # that one has learnt from the trial's rows
            or (version == on_trial and action in {"rejected", "trial_dropped"})
        ):
            on_trial = None
        event = Event(
            number=len(history.events) + 1,
            time=datetime.now(UTC),
            action=action,
            version=version,
            champion=champion,
            challenger=challenger,
            on_trial=on_trial,
            **details,
        )
        self.registry.workspace.confirm_locks()
        with history.recording(event):
            self._carry_out(event)
        self._tidy()
        return event

    def _carry_out(self, event: Event) -> None:
        """Safe to repeat."""
        if event.newest:
            learning_events.publish(self.registry, self.history)
        if event.action in {"approved", "rolled_back"}:
            self.registry.point("champion", event.champion)
            self.vanished = False
        self.registry.point("challenger", event.challenger if event.challenger in self.versions else None)
        if event.version not in self.versions:
            return
        if event.contest and event.action == "contested":
            # The number exists only now, and the pyfunc reports it with each prediction.
            self.registry.write_text(event.contest.run_id, f"{BUNDLE}/version.txt", str(event.version))
            return
        if event.contest:
            self.registry.tag(event.version, {"verdict": event.contest.decision})
            asked = self.versions[event.version].tags.get("approval") not in {"not eligible", "refused"}
            if event.action == "trial_passed" and not asked:
                self.registry.tag(event.version, {"approval": "pending"})
                self.registry.untag(event.version, ["approval_note"])
            return
        # The tag that asks for a decision also shows the answer, so that no request is carried out twice.
        note, decided = event.warning or event.reason, event
        if event.action == "refused" and (standing := self.history.standing(event.version)):
            note += f" It remains {standing.action.replace('_', ' ')} by {standing.by}. {standing.reason}".rstrip()
            decided = standing
        signed = {"approved_by": decided.by} if decided.action == "approved" else {}
        self.registry.tag(event.version, {"approval": event.action, "approval_note": note, **signed})
        # Left there, this decision's name and reason would sign the next one.
        self.registry.untag(event.version, ["reason"] if signed else ["reason", "approved_by"])
