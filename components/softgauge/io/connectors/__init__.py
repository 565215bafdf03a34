"""Connectors fetch rows from servers: InfluxDB's, and those that plug-ins add."""

from typing import Any

from softgauge.core import plugins
from softgauge.core.settings import Settings
from softgauge.errors import Refused, suggest
from softgauge.io.connectors.connector import Connector, Fetched
from softgauge.io.connectors.influxdb import InfluxDbConnector

__all__ = ["Connector", "Fetched", "build_connector"]


def build_connector(settings: Settings) -> Connector[Any]:
    """Only a pull calls this, so a machine that only scores does not need the connector's plug-in."""
    if settings.influxdb:
        return InfluxDbConnector(settings.influxdb)
    if settings.connector is None:
        raise Refused("The sensor file has no [influxdb] or [connector] table to pull from.")
    values, added = dict(settings.connector), plugins.installed(plugins.CONNECTORS)
    if (name := values.pop("type")) not in added:
        raise Refused(
            f"connector.type: no installed plug-in provides {name!r}.",
            f"{suggest(name, added)} Install the package that has this connector.".lstrip(),
        )
    connector: type[Connector[Any]] = added[name].load_subclass(Connector)
    try:
        return connector(connector.settings_type.checked(values))
    except Refused as refusal:
        raise Refused(f"connector: {refusal.headline}", refusal.remedy) from None
