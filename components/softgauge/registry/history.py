"""A sensor's history, which MLflow's aliases lack. Each event is a run in the experiment `<sensor>/history`.

It lives with the registry, so every machine sees the same, and it is read with deleted runs included, so it only grows.
An event is written before it is carried out and finished after: a crash in between leaves a record of what to complete.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from softgauge.registry.client import ViewType
from softgauge.registry.connection import all_pages, experiment_id
from softgauge.registry.records import Contest, Event
from softgauge.registry.versions import Registry

_MOVES = {"approved", "rolled_back", "moved_by_hand"}


class History:
    def __init__(self, registry: Registry) -> None:
        self._client = registry.client
        self._experiment = experiment_id(registry.client, registry.workspace, f"{registry.sensor}/history")
        runs = all_pages(self._client.search_runs, experiment_ids=[self._experiment], run_view_type=ViewType.ALL)
        found = [
            (Event.model_validate_json(run.data.tags["event"]), run.info) for run in runs if "event" in run.data.tags
        ]
        found.sort(key=lambda pair: pair[0].number)
        self.events = [event for event, _ in found]
        self._unfinished = found[-1][1].run_id if found and found[-1][1].status == "RUNNING" else None

    @contextmanager
    def recording(self, event: Event) -> Iterator[None]:
        shown = {"action": event.action, "version": str(event.version), "by": event.by, "reason": event.reason}
        run = self._client.create_run(
            self._experiment,
            start_time=int(event.time.timestamp() * 1000),
            run_name=f"{event.number}: {event.action.replace('_', ' ')} v{event.version or event.champion}",
            tags={**shown, "event": event.model_dump_json()},
        )
        self.events.append(event)
        yield
        self._client.set_terminated(run.info.run_id)

    @contextmanager
    def completing(self) -> Iterator[Event | None]:
        """The last event, if a crash interrupted it."""
        yield self.events[-1] if self._unfinished else None
        if self._unfinished:
            if self._client.get_run(self._unfinished).info.lifecycle_stage != "active":
                self._client.restore_run(self._unfinished)
            self._client.set_terminated(self._unfinished)
            self._unfinished = None

    @property
    def champion(self) -> int | None:
        return self.events[-1].champion if self.events else None

    @property
    def challenger(self) -> int | None:
        return self.events[-1].challenger if self.events else None

    @property
    def on_trial(self) -> int | None:
        return self.events[-1].on_trial if self.events else None

    @property
    def contests(self) -> dict[int, Contest]:
        return {event.version: event.contest for event in self.events if event.contest and event.version}

    def standing(self, version: int) -> Event | None:
        """The last decision about a version."""
        decisions = (event for event in reversed(self.events) if event.action not in {"refused", "moved_by_hand"})
        last = next((event for event in decisions if event.version == version), None)
        return None if last is None or last.contest else last

    def contests_against(self, champion: int | None) -> int:
        return sum(contest.tested and contest.champion == champion for contest in self.contests.values())

    def lineage(self) -> list[Event]:
        """The events that put the champion and its predecessors in service, less those that were rolled back."""
        stack: list[Event] = []
        for event in self.events:
            if event.action == "rolled_back":
                while stack and stack[-1].champion != event.champion:
                    stack.pop()
            elif event.action in _MOVES:
                stack = [*(earlier for earlier in stack if earlier.champion != event.champion), event]
        return stack

    def moves(self, until: datetime | None = None) -> list[Event]:
        return [event for event in self.events if event.action in _MOVES and (until is None or event.time <= until)]
