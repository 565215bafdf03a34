"""The contract of a connector, which fetches a sensor's new rows from a server."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from softgauge.core.settings import ConnectorSettings


@dataclass(frozen=True)
class Fetched:
    file: Path | None  # in any format that `ingest` reads. None: there were no rows
    source: Mapping[str, Any] = field(default_factory=dict)  # how the file is written: replaces these keys of [source]
    empty: Sequence[str] = ()  # what was asked for and returned nothing


class Connector[S: ConnectorSettings](ABC):
    settings_type: ClassVar[type[ConnectorSettings]] = ConnectorSettings

    def __init__(self, settings: S) -> None:
        self.settings = settings

    @property
    @abstractmethod
    def name(self) -> str:
        """Of the server, in messages and in the list of ingests, where the next pull looks up the last one by it."""

    @abstractmethod
    def fetch(self, since: pd.Timestamp | None, folder: Path) -> Fetched:
        """Write the rows from `since` on, or all of them, to a file in `folder`."""
