"""What `softgauge draft` works out from an export, besides how the file is written."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import pandas as pd

from softgauge.core.sensor.roles.schema import SchemaRole
from softgauge.core.sensor.schema import Schema
from softgauge.core.settings import Settings
from softgauge.errors import Refused

Line = tuple[str, Any, str]  # key, value and comment
Sections = dict[str, list[Line]]  # of a sensor file, by name. The top one's is ""
ANY_COLUMNS = Schema(inputs=(), open_ended=True)


@dataclass(frozen=True)
class Export:
    """The start of the file that a sensor is drafted from."""

    table: pd.DataFrame
    target: str | None  # if the user named one

    @cached_property
    def numbers(self) -> pd.DataFrame:
        return self.table.select_dtypes("number").filter(regex="^[^~]").dropna(axis=1, how="all")


class DraftingRole[S: Settings](SchemaRole[S]):
    @classmethod
    def export_schema(cls) -> Schema:
        """How to read an export before there is a sensor file: as the default settings would, if there are any."""
        try:
            return cls(cast(S, cls.settings_type.checked({"kind": ""}))).schema
        except Refused:
            return ANY_COLUMNS

    @classmethod
    def draft(cls, export: Export) -> Sections:
        """The kind's own keys."""
        return {}
