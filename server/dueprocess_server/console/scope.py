"""Which runs a page is about: the API's filters, and a period that ends now."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from fastapi import Depends, Query
from pydantic import model_validator

from dueprocess_dashboards.console.rendering import link
from dueprocess_schemas.alerts import NONE
from dueprocess_schemas.log import Run
from dueprocess_server.api.dependencies import Reader, ServiceDep
from dueprocess_server.service import Service
from dueprocess_storage.runs import RunFilter, list_runs

Period = Literal["15m", "1h", "24h", "7d", "30d", "all"]
_LENGTHS: dict[Period, timedelta] = {
    "15m": timedelta(minutes=15),
    "1h": timedelta(hours=1),
    "24h": timedelta(days=1),
    "7d": timedelta(days=7),
    "30d": timedelta(days=30),
}
# Every page asks this, so it reads only the two ends of the table, and skips the merge that the `runs` view does.
# The primary index, which has a start for each 1,024 runs, says where those are. A start that it left out is 0.
_JUDGEMENTS = "FROM judgements WHERE project = {project:String}"
_EXTENT = f"""
    WITH (
        SELECT (min(started_at), max(started_at), arrayReverseSort(groupArray(started_at))[128])
        FROM mergeTreeIndex(currentDatabase(), judgements) WHERE project = {{project:String}} AND started_at > 0
    ) AS starts, started_at >= starts.3 AS is_recent
    SELECT minOrNull(started_at) AS first,
        greatest(maxOrNull(started_at), (SELECT maxOrNull(ended_at) {_JUDGEMENTS} AND ended_at > starts.2)) AS last,
        arraySort(groupUniqArrayIf(500)(agent, is_recent)) AS agents,
        arraySort(groupUniqArrayIf(500)(environment, is_recent)) AS environments
    {_JUDGEMENTS} AND (started_at <= starts.1 OR is_recent)
"""


class Choices(RunFilter):
    period: Period | None = None

    @model_validator(mode="before")
    @classmethod
    def _blank_is_any(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """A form sends the fields that were left empty too."""
        return {name: value for name, value in fields.items() if value != ""}

    def within(self, period: Period | None, now: datetime) -> Self:
        if period is None or period == "all":
            return self
        start = now - _LENGTHS[period]
        return self.model_copy(update={"since": max(start, self.since or start)})


@dataclass(frozen=True)
class Scope:
    service: Service
    project: str
    choices: Choices
    now: datetime
    first: datetime | None
    last: datetime | None
    """When the project's first run started, and when any was last active. None if it has no runs."""
    agents: list[str]
    environments: list[str]
    """Those of the latest runs, to choose from."""
    default: Period | None = None
    """A page's own period, for when none is chosen."""

    @property
    def period(self) -> Period:
        """By default the last day; but all time if that is no more, or if the last day holds nothing."""
        if period := self.choices.period or self.default:
            return period
        is_dated = self.choices.since or self.choices.until
        straddles = self.first and self.last and self.first < self.now - _LENGTHS["24h"] <= self.last
        return "24h" if straddles and not is_dated else "all"

    @cached_property
    def which(self) -> RunFilter:
        return RunFilter.model_validate(self.choices.within(self.period, self.now).model_dump())

    @cached_property
    def query(self) -> dict[str, Any]:
        """What was chosen, for links that keep it."""
        return self.choices.model_dump(mode="json", exclude_defaults=True)

    def runs(self, since: datetime | None = None, until: datetime | None = None, **values: Any) -> str | None:
        """The address of the list behind a count: the final runs here that also have these values, or for None none.

        There is no such address if a filter already asks for another value.
        """
        query, which = self.query | {"period": self.period}, self.which
        values = {name: NONE if value is None else value for name, value in ({"final": True} | values).items()}
        if any(query.get(name, value) != value for name, value in values.items()):
            return None
        if since and until:
            since, until = max(since, which.since or since), min(until, which.until or until)
            values |= {"since": since.isoformat(), "until": until.isoformat(), "period": None}
        return link("/runs", query, values)

    def latest(self, count: int, **changes: Any) -> list[Run]:
        """The runs here that were active last, with some filters changed."""
        which = self.which.model_copy(update=changes)
        return list_runs(self.service.store, self.project, which, count, order="ended_at")[0]

    @property
    def is_narrowed(self) -> bool:
        """By anything but time."""
        return bool(self.query.keys() - {"period", "since", "until"})

    @cached_property
    def last_active(self) -> datetime | None:
        """That of the runs that the filters select, however long ago."""
        if not self.is_narrowed:
            return self.last
        return next((run.ended_at for run in self.latest(1, since=None, until=None)), None)

    @property
    def span(self) -> tuple[datetime, datetime]:
        """The time that a chart covers. For runs of long ago it ends with them, or they would be a sliver."""
        first, last, which = self.first or self.now, self.last or self.now, self.which
        if self.period in _LENGTHS:
            first, last = self.now - _LENGTHS[self.period], max(last, self.now)
        elif self.now - last < last - first:
            last = max(last, self.now)
        return min(max(first, which.since or first), last), max(min(last, which.until or last), first)


def _scope(service: ServiceDep, caller: Reader, choices: Annotated[Choices, Query()]) -> Scope:
    [extent] = service.store.query(_EXTENT, {"project": caller.project})
    return Scope(service, caller.project, choices, datetime.now(UTC), **extent)


ScopeDep = Annotated[Scope, Depends(_scope)]
