"""A query for the ClickHouse plugin, which the Foundation SDK has no builder for."""

from dataclasses import dataclass
from typing import Literal, Self

from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models.common import DataSourceRef

from dueprocess_dashboards.grafana import DATA_SOURCE_UID, PLUGIN, PLUGIN_VERSION

DATA_SOURCE = DataSourceRef(type_val=PLUGIN, uid=DATA_SOURCE_UID)
_FORMATS = {"timeseries": 0, "table": 1}


@dataclass(frozen=True)
class Sql(Dataquery, Builder[Dataquery]):
    text: str
    shape: Literal["timeseries", "table"] = "table"

    def build(self) -> Self:
        return self

    def to_json(self) -> dict[str, object]:
        return {
            "refId": "A",
            "datasource": DATA_SOURCE,
            "editorType": "sql",
            "pluginVersion": PLUGIN_VERSION,
            "queryType": self.shape,
            "format": _FORMATS[self.shape],
            "rawSql": tidy(self.text),
        }


def tidy(sql: str) -> str:
    """Without the indentation that it has in our source."""
    return "\n".join(line.strip() for line in sql.strip().splitlines())
