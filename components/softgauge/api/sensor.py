"""A sensor, with its verbs that train and judge."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from softgauge.api.calls import Time, as_names, check_output, instant, own_errors, showing_progress
from softgauge.api.learning import SensorLearning
from softgauge.errors import Refused

if TYPE_CHECKING:
    from softgauge.monitoring.findings import Health
    from softgauge.pipeline.result import Result

log = logging.getLogger(__name__)


class Sensor(SensorLearning):
    """One sensor of a workspace. Get it as `plant[name]`, or from `plant.add`.

    >>> sensor = plant["nox"]
    >>> sensor.ingest(sensor.simulate(100)).rows_new
    100
    >>> len(sensor.export())
    100
    >>> sensor.undo(reason="a trial")
    Took back ingest 1.
    """

    def __repr__(self) -> str:
        return f"<Sensor {self.name!r} in {self.storage.root}>"

    @own_errors
    def require_data(self) -> None:
        """Raise `Refused` if the sensor has no data to train on."""
        from softgauge.data.snapshots import catch_up
        from softgauge.ingestion.inbox import has_data

        catch_up(self.storage)
        if not has_data(self.storage, self.name):
            raise Refused(f"{self.name} has no data yet.", f"Add some with `softgauge ingest {self.name} FILE`.")

    @own_errors
    def collect(self, on_refusal: Callable[[str], None] = log.warning) -> None:
        """Ingest what is new in the inbox and the historian. `on_refusal` is told of each refused file."""
        from softgauge.ingestion.collecting import collect

        collect(self.storage, self.config, on_refusal)

    @own_errors
    def retrain(
        self,
        *,
        budget: float | None = None,
        trials: int | None = None,
        candidates: Sequence[str] = (),
        seed: int | None = None,
        workers: int | None = None,
        progress: bool = True,
    ) -> Result:
        """Collect and validate the data, tune and train a model on this machine, and compare it with the champion.

        `budget` is in seconds. Whatever you leave out comes from the sensor file's [search] table.
        """
        from softgauge.pipeline.result import Result
        from softgauge.pipeline.running import opened_job, run_to_verdict
        from softgauge.pipeline.snapshotting import snapshot

        self.require_data()
        search = {"budget": budget, "trials": trials, "seed": seed, "workers": workers}
        with showing_progress(progress), opened_job(self.storage, self.name) as job:
            refusals: list[str] = []
            self.collect(refusals.append)
            spec = snapshot(self.storage.root, self.name, search, as_names(candidates))
            result = spec if isinstance(spec, Result) else run_to_verdict(job, spec)
        return result.model_copy(update={"warnings": [*refusals, *result.warnings]})

    @own_errors
    def monitor(self, *, notify: Callable[..., object] | None = None) -> Health:
        """Check the champion on new data, for errors, drift and dead inputs.

        With `notify=plant.notify`, the notices that are due go to the webhook. It starts no retraining itself.
        """
        from softgauge.core.settings import duration
        from softgauge.monitoring.health import check
        from softgauge.monitoring.notices import send_due

        health = check(self.storage, self.name)
        if notify:
            send_due(self.storage, health, duration(self.config.settings.monitor.cool_down), notify)
        return health

    @own_errors
    def replay(
        self,
        start: Time,
        *,
        every: str = "30d",
        output: str | Path | None = None,
        budget: float | None = None,
        trials: int | None = None,
        candidates: Sequence[str] = (),
        seed: int | None = None,
        progress: bool = True,
    ) -> dict[str, dict[str, Any]]:
        """Return each retraining policy's MAE, RMSE and promotions on the stored history, and plot them in reports/.

        The first model goes into service at `start`. The predictions are written to `output` if it is given.
        """
        from softgauge.core.settings import duration
        from softgauge.io.writing import write_table
        from softgauge.pipeline import replay_summary
        from softgauge.pipeline.replay import walk

        self.check_replay(start, every, output)
        search = {"budget": budget, "trials": trials, "seed": seed}
        with showing_progress(progress):
            walked = walk(self.storage, self.name, instant(start), duration(every), search, as_names(candidates))
        if output:
            write_table(replay_summary.predictions(walked), Path(output))
        replay_summary.plot(walked, self.storage.replay_plot(self.name))
        return replay_summary.scores(walked)

    def check_replay(self, start: Time, every: str, output: str | Path | None) -> None:
        """Raise `Refused` now if `replay` would refuse these arguments."""
        from softgauge.core.settings import positive_duration

        self.require_data()
        instant(start)
        try:
            positive_duration(every)
        except ValueError as error:
            raise Refused(f"--every: {error}.") from None
        if output:
            check_output(self.storage, Path(output))

    @own_errors
    def reproduce(self, version: int, *, progress: bool = True) -> dict[str, Any]:
        """Train a version again from its record. The key `agree` says whether its RMSE is within 1 % of the first."""
        from softgauge.pipeline.reproducing import reproduce
        from softgauge.registry.versions import Registry

        with showing_progress(progress):
            return reproduce(Registry(self.storage, self.name), version)
