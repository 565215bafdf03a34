"""A sensor's verbs on what its models learn in service, and on what they answered."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from softgauge.api.calls import Time, instant, own_errors
from softgauge.api.versions import SensorVersions
from softgauge.errors import Refused, SoftgaugeError

if TYPE_CHECKING:
    import pandas as pd

    from softgauge.inference.learning_events import LearningAction
    from softgauge.inference.learning_status import LearningStatus
    from softgauge.registry.ledger import Ledger


class SensorLearning(SensorVersions):
    @own_errors
    def learning(
        self, *, pause: bool = False, resume: bool = False, reset: bool = False, reason: str = "", by: str | None = None
    ) -> LearningStatus:
        """Say what the champion has learnt in service, and which labels it used or ignored.

        After `pause`, new labels teach nothing until `resume`. `reset` drops what was learnt. Each needs a `reason`.
        """
        from softgauge.data.snapshots import catch_up
        from softgauge.inference.learning_status import status_of
        from softgauge.registry.approval import Decider
        from softgauge.registry.learning_events import in_service
        from softgauge.registry.pausing import change_learning

        if pause + resume + reset > 1:
            raise Refused("Give only one of --pause, --resume and --reset.")
        if (reason or by) and not (pause or resume or reset):
            raise Refused("--reason and --by go with --pause, --resume or --reset.")
        catch_up(self.storage)
        with self._ledger() as ledger:
            model = in_service(ledger.registry, ledger.champion)
            if pause or resume or reset:
                who = Decider.at_keyboard(by)
                action: LearningAction = (
                    "learning_paused" if pause else "learning_resumed" if resume else "learning_reset"
                )
                change_learning(ledger, model, action, who, reason)
        return status_of(model)

    @own_errors
    def served_at(self, time: Time) -> dict[str, Any]:
        """Say which version was in service at a time, who approved it, and what `serve` had last answered.

        `answers` holds that answer as it was logged and as it is rebuilt, whether the two `agree`, and if not, why.
        """
        from softgauge.inference.answer_log import last_before
        from softgauge.registry.audit import served_at

        moment = instant(time)
        last = last_before(self.storage, self.name, moment.to_pydatetime())
        with self._ledger() as ledger:
            served = served_at(ledger, moment.to_pydatetime())
        logged = [last] if last and last["model_version"] == served["version"] else []
        row = instant(logged[0]["time"]) if logged else moment
        return served | {"last_answer": last} | _rebuilt(ledger, served["version"], row, logged, or_earlier=not logged)

    @own_errors
    def answer_for(self, row: Time) -> dict[str, Any]:
        """Rebuild the answer for the row with this time. It returns what `served_at` does for the moment of the answer.

        For a row that `serve` never answered, it takes the version in service at the row's time, or else the champion.
        """
        from datetime import UTC, datetime

        import pandas as pd

        from softgauge.inference.answer_log import for_row
        from softgauge.registry.audit import served_at

        config = self.config
        time = config.kind.stamps(pd.Series([instant(row, config.settings.source.timezone)])).iloc[0]
        # The answer of /step comes last, so that a later query or a what-if does not replace it.
        given = sorted(for_row(self.storage, self.name, time), key=lambda answer: answer["request"] == "step")
        given = [answer for answer in given if answer["model_version"] == given[-1]["model_version"]]
        logged = [*{tuple(map(answer.get, config.kind.schema.keys)): answer for answer in given}.values()]
        with self._ledger() as ledger:
            served = served_at(ledger, datetime.fromisoformat(given[-1]["answered_at"]) if given else time)
            served = served if given or served["version"] else served_at(ledger, datetime.now(UTC))
        version = given[-1]["model_version"] if given else served["version"]
        return served | {"last_answer": given[-1] if given else None} | _rebuilt(ledger, version, time, logged)


def _rebuilt(
    ledger: Ledger, version: int | None, row: pd.Timestamp, logged: list[dict[str, Any]], or_earlier: bool = False
) -> dict[str, Any]:
    """Who served must be told even if the version no longer loads."""
    from softgauge.pipeline.rebuilding import compared, newest_row
    from softgauge.registry.learning_events import in_service

    if version is None:
        return {"answers": [], "not_rebuilt": ""}
    try:
        model = in_service(ledger.registry, version)
        time = newest_row(model, row) if or_earlier else row
        answers = compared(model, time, logged, ledger.history.events) if time else []
    except SoftgaugeError as error:
        return {"answers": [], "not_rebuilt": str(error)}
    return {"answers": answers, "not_rebuilt": "" if answers else f"No row is stored for {row.isoformat()}."}
