"""A comparison of releases, laid out for a terminal."""

from dueprocess_analysis.pages.layout import Caution, Item, Section, Table, percent, points, rate_text
from dueprocess_analysis.rate_definitions import readable
from dueprocess_analysis.releases.gate import ReleaseComparison
from dueprocess_schemas.wording import plural


def release_sections(found: ReleaseComparison, console_url: str | None) -> list[Section]:
    figures = Table("", ["", "old", "new", "change in points (95%)", ""])
    for kind, changes in (("Rates", found.rates), ("Runs with a check's finding", found.checks)):
        figures.rows += [[kind]] if changes else []
        for each in changes:
            cells = rate_text(each.old), rate_text(each.new), points(each.difference)
            figures.rows.append([readable(each.name), *cells, "minor" if each.minor else each.conclusion])
    drivers = Table("", ["by", "value", "old", "new"])
    drivers.rows += [[each.by, each.value, percent(each.old), percent(each.new)] for each in found.drivers]
    changed, examples = Section("What changed", []), Section("Examples", [])
    for part in found.changes:
        lines = [f"{sign} {line}" for sign, lines in (("-", part.removed), ("+", part.added)) for line in lines]
        changed.blocks.append(Item(part.part, lines))
    for run in found.examples:
        place = console_url.rstrip("/") + run.url if console_url else f"{run.run}, event {run.event}"
        examples.blocks.append(Item(place, [f"{run.check}: {run.reason}"]))
    title = f"{found.new} ({plural(found.runs[1], 'run')}) against {found.old} ({plural(found.runs[0], 'run')})"
    head = Section(title, [found.summary, *map(Caution, found.cautions), figures])
    return [head, Section(f"Drivers of the change in {readable(found.drivers_of)}", [drivers]), changed, examples]
