"""A sensor's verbs that decide on its versions, and score with them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from softgauge.api.calls import Table, as_files, check_output, own_errors
from softgauge.api.results import Records, ScoredFile, Status
from softgauge.api.rows import SensorRows
from softgauge.core.failures import explained
from softgauge.errors import Refused

if TYPE_CHECKING:
    import pandas as pd

    from softgauge.inference.predictor import Predictor
    from softgauge.io.readers.reading import Reader
    from softgauge.registry.ledger import Ledger
    from softgauge.registry.records import Event


class SensorVersions(SensorRows):
    @own_errors
    def status(self) -> Status:
        """Say which version is in service (`champion`), which awaits approval (`challenger`), and what is wrong."""
        from softgauge.data import partitions
        from softgauge.ingestion import inbox
        from softgauge.registry.audit import standing

        with self._ledger() as ledger:
            found = standing(ledger)
        try:
            self.config  # noqa: B018  Raises for a wrong sensor file.
            if found["champion"]:
                ledger.registry.require_same_quantity(found["champion"])
            for version in filter(None, (ledger.challenger, ledger.on_trial)):
                ledger.report(version)
        except Exception as error:  # with the storage down, it can still say what serves
            found["problems"].append(str(explained(error, self.storage.root) or error))
        found["problems"] += inbox.refusals(self.storage, self.name)
        files = partitions.partitions(self.storage, self.name)
        absent = "none here" if self.storage.cluster else "none"  # a machine pulls rows only when it needs them
        return Status(**found, data="simulated" if partitions.is_simulated(files) else "plant" if files else absent)

    @own_errors
    def approve(
        self, version: int | None, *, reason: str = "", by: str | None = None, force: bool = False
    ) -> Event | None:
        """Put a version in service. It returns None if the version is in service already.

        `by` names who decided, if not the system user. `force` overrides a refusal, and needs a `reason`.
        """
        from softgauge.registry.approval import Decider, approve

        if version is None:  # a retraining's, where it registered none
            raise Refused("There is no version to approve.", "The retraining's `outcome` and `reasons` say why.")
        with self._ledger() as ledger:
            return approve(ledger, version, Decider.at_keyboard(by), reason, force)

    @own_errors
    def reject(self, version: int, *, reason: str = "", by: str | None = None) -> Event | None:
        """Turn a version down for good. It returns None if the version is rejected already."""
        from softgauge.registry.approval import Decider, reject

        with self._ledger() as ledger:
            return reject(ledger, version, Decider.at_keyboard(by), reason)

    @own_errors
    def rollback(self, to: int | None = None, *, reason: str = "", by: str | None = None) -> Event:
        """Put the previous champion back in service, or the earlier one named by `to`."""
        from softgauge.registry.approval import Decider, rollback

        with self._ledger() as ledger:
            return rollback(ledger, Decider.at_keyboard(by), reason, to)

    @own_errors
    def promote(self) -> list[Event]:
        """Carry out the approvals and rejections that were set as tags in the MLflow UI."""
        from softgauge.registry.approval import carry_out_requests

        with self._ledger() as ledger:
            events = carry_out_requests(ledger)
            ledger.champion  # noqa: B018  Raises if it has vanished.
        return events

    @own_errors
    def audit(self) -> Records:
        """List every contest and decision, oldest first."""
        from softgauge.registry.audit import events

        with self._ledger() as ledger:
            return Records(events(ledger))

    @own_errors
    def predictor(self, version: int | None = None) -> Predictor:
        """Load a version, by default the champion, to score with many times or as a stream."""
        from softgauge.registry.learning_events import in_service
        from softgauge.registry.versions import Registry

        return in_service(Registry(self.storage, self.name), version)

    @own_errors
    def predict(self, table: Table, *, version: int | None = None) -> pd.DataFrame:
        """Score a table. The answer has a prediction, an interval and a status for each aligned row."""
        import pandas as pd

        with as_files([table]) as ((file,), called):
            predictor, reader, pieces = self._scored(file, called.get(file), version)
            answers = [*pieces, *(part.frame() for part in predictor.unread(reader.account.lines_set_aside()))]
        return pd.concat(answers, ignore_index=True)

    @own_errors
    def predict_file(self, file: str | Path, output: str | Path, *, version: int | None = None) -> ScoredFile:
        """Score an export into a .csv or .parquet file. A longer export needs no more memory."""
        from softgauge.io.writing import write_pieces

        file, output, counts = Path(file), Path(output), Counter[str]()
        check_output(self.storage, output)
        if output.resolve() == file.resolve():
            raise Refused(f"The output would overwrite the input, {file}.")
        predictor, reader, pieces = self._scored(file, None, version)

        def counted(piece: pd.DataFrame) -> pd.DataFrame:
            counts.update({str(status): int(count) for status, count in piece["status"].value_counts().items()})
            return piece

        write_pieces(map(counted, pieces), output)
        account = reader.account
        set_aside = dict(Counter(account.lines_set_aside()["reason"]).most_common())
        gaps, causes = dict(account.gaps), dict(account.words.most_common())
        return ScoredFile(output, predictor.version, dict(counts), set_aside, gaps, causes)

    def _scored(
        self, file: Path, called: str | None, version: int | None
    ) -> tuple[Predictor, Reader, Iterator[pd.DataFrame]]:
        from softgauge.inference.scoring_files import score_pieces
        from softgauge.ingestion.ingest_checks import check_units
        from softgauge.ingestion.journal import Journal
        from softgauge.io.readers.files import explained as about
        from softgauge.io.readers.reading import Reader

        # By today's sensor file: the plant's format may have changed since the model was trained.
        config, predictor = self.config, self.predictor(version)
        reader = Reader(predictor.schema, config.settings.source)

        def pieces() -> Iterator[pd.DataFrame]:
            yield from score_pieces(predictor, reader.file(file, called))
            with about(called or file):
                check_units(reader, config, Journal(self.storage, self.name))
            if not reader.account.rows_kept:
                raise Refused(f"{called or file} has no usable rows.")

        return predictor, reader, pieces()

    def _ledger(self) -> AbstractContextManager[Ledger]:
        from softgauge.registry.ledger import open_ledger

        return open_ledger(self.storage, self.name)
