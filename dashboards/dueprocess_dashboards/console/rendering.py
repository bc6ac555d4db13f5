"""The templates, and the filters that they write with. Everything is escaped; no filter returns markup."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined

from dueprocess_analysis.pages import layout
from dueprocess_analysis.rate_definitions import RATES, RISKS, TITLES, WITHOUT_MODEL
from dueprocess_dashboards.console.transcript import Fold, main_finding
from dueprocess_schemas.alerts import NONE, Alert, run_path
from dueprocess_schemas.wording import plural

STATIC = Path(__file__).parent / "static"

_UNITS = (("d", 86400), ("h", 3600), ("min", 60))
# Controls, direction overrides, zero-width spaces and tag characters: a model reads them, and a person would not.
_UNSEEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]")


def link(path: str, *queries: Mapping[str, Any], **more: Any) -> str:
    """A path with a query. Later values replace earlier ones, and None removes one."""
    merged = {name: value for query in (*queries, more) for name, value in query.items()}
    query = urlencode({name: value for name, value in merged.items() if value is not None}, doseq=True)
    return f"{path}?{query}" if query else path


def _run_link(run_id: str, event: int | None, query: Mapping[str, Any]) -> str:
    path, mark, place = run_path(run_id, event).partition("#")
    return link(path, query) + mark + place


def _visible(text: str) -> str:
    return _UNSEEN.sub(lambda match: f"⟨U+{ord(match[0]):04X}⟩", text)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _utc(time: datetime | None) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if time else layout.NONE


def _duration(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= size), ("s", 1))
    return f"{seconds // size:.0f} {unit}"


def _ago(time: datetime | None) -> str:
    if time is None:
        return layout.NONE
    seconds = (datetime.now(UTC) - time).total_seconds()
    if not -60 < seconds < 30 * 86400:
        return f"{time:%Y-%m-%d}"
    return f"{_duration(max(seconds, 0))} ago"


def _percent(share: float | None) -> str:
    """Rounding must not turn a few bad runs in millions into none, nor most into all."""
    text = layout.percent(share)
    return {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(text, text) if share not in (0, 1) else text


def _named(group: Mapping[str, Any], keys: Sequence[str]) -> str:
    return _visible(" · ".join(group[key] or f"no {key}" for key in keys))


def _leading(alerts: Sequence[Alert]) -> list[Alert]:
    """Those that are not part of another among them, the critical ones first."""
    ids = {alert.id for alert in alerts}
    return sorted((alert for alert in alerts if alert.part_of not in ids), key=lambda each: each.severity != "critical")


TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals |= {
    "link": link,
    "NONE": NONE,
    "RATES": RATES,
    "RISKS": RISKS,
    "TITLES": TITLES,
    "WITHOUT_MODEL": WITHOUT_MODEL,
}
TEMPLATES.tests["fold"] = lambda part: isinstance(part, Fold)
TEMPLATES.filters |= {
    "ago": _ago,
    "main_event": lambda finding: finding.main_event,
    "decimal": layout.decimal,
    "duration": _duration,
    "ends": layout.ends,
    "from_unix": lambda seconds: datetime.fromtimestamp(seconds, UTC),
    "json": _json,
    "leading": _leading,
    "named": _named,
    "only": lambda mapping, keys: {key: mapping[key] for key in keys},
    "percent": _percent,
    "points": layout.points,
    "plural": plural,
    "run_link": _run_link,
    "run_path": run_path,
    "segment": lambda text: quote(text, safe=""),
    "main_finding": main_finding,
    "utc": _utc,
    "visible": _visible,
    "whole": layout.whole,
    "words": lambda name: name.replace("_", " "),
}
