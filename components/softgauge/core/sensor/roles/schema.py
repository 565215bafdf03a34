"""Which columns a kind has, and which values they may hold."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from softgauge.core import rules
from softgauge.core.arrays import Floats
from softgauge.core.rows import Rows
from softgauge.core.rules import Rule
from softgauge.core.sensor.schema import Bounds, Schema
from softgauge.core.settings import Settings


class SchemaRole[S: Settings](ABC):
    """Every other role builds on this one."""

    settings_type: ClassVar[type[Settings]] = Settings

    def __init__(self, settings: S) -> None:
        self.settings = settings

    @abstractmethod
    def own_schema(self) -> Schema:
        """The kind's columns. `schema` adds the one that the sensor file's `running` names."""

    @cached_property
    def schema(self) -> Schema:
        schema, running = self.own_schema(), self.settings.running
        if running is None or running.column in [*schema.required, *schema.labels]:
            return schema
        return replace(schema, optional=(*schema.optional, running.column))

    def rules(self) -> list[Rule]:
        """The starter suite."""
        return [*rules.enough_rows(100), *map(rules.present, self.schema.inputs)]

    def implied_rules(self, bounds: Bounds) -> list[Rule]:
        """Further limits that follow physically from the suite's limits. They are applied to rows too."""
        return []

    def measures(self, rows: Rows) -> dict[str, Floats]:
        """Derived columns that the suite's rules may use. A row that breaks a critical rule on one is set aside."""
        return {}
