import csv
import io
import json
from html.parser import HTMLParser

import pyarrow.parquet as pq
import pytest
from rich.console import Console

from dueprocess_analysis.export import redacted, write_csv, write_parquet
from dueprocess_analysis.flawed_tasks import TaskReview
from dueprocess_analysis.pages.rendering import print_sections, report_page
from dueprocess_analysis.pages.report_sections import report_sections
from dueprocess_analysis.table_files import read_rows
from dueprocess_collector.redaction import Redactor
from dueprocess_schemas.log import Event
from tests.analysis.runs import START, drawn, finding, label, report_of, run

HOSTILE = '"><script>alert(1)</script><img src=x> [bold red]x[/] \x1b[2J'


@pytest.fixture(scope="module")
def report():
    runs = [
        run(
            *[finding("shop/refunds", reason=HOSTILE)] * (n <= m),
            id=f"{HOSTILE}{m}{n}",
            agent=HOSTILE,
            model=f"{HOSTILE}{m}",
            task=f"{HOSTILE}{n % 3}",
            trial=n,
            success=n % (m + 2) == 0,
            blind=n == 8,
            labels=[label(n <= m, probability=1)],
        )
        for m in range(4)
        for n in range(9)
    ]
    return report_of(runs, reviews=[TaskReview(task=f"{HOSTILE}0", flaw="data_error", note=HOSTILE, by=HOSTILE)])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href") or name.startswith("on")]

    def handle_data(self, data):
        self.text += data


def test_the_page_has_plots_needs_nothing_else_and_keeps_text_as_text(report):
    page = Page(report_page(report))
    assert {"svg", "polyline", "table"} <= page.tags and not {"script", "img", "link"} & page.tags
    assert all(link.startswith("#") for link in page.links)
    assert f"{HOSTILE} [shop/refunds; event 0]" in page.text


def test_a_page_with_no_runs_says_so():
    assert "0 final runs from a test" in Page(report_page(report_of([]))).text


def test_the_terminal_shows_every_section_within_80_columns_and_keeps_text_as_text(report):
    console = Console(file=io.StringIO(), width=80)
    sections = report_sections(report, full=True)
    print_sections(sections, console)
    shown = console.file.getvalue()
    assert len(sections) == 12 and all(sections)
    assert max(map(len, shown.splitlines())) <= 80 and "…" not in shown
    assert "[bold red]x[/]" in shown and "\x1b" not in shown


def test_a_terminal_that_lacks_a_character_still_gets_the_report(report):
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    print_sections(report_sections(report, full=False), Console(file=file, width=80))
    assert b"Corrupt successes" in file.buffer.getvalue()


def test_a_csv_cell_is_never_a_formula_and_reads_back_as_it_was(tmp_path):
    ids = ["=1+1", "+1", "-2", "@a", " =b", "'=c", "plain"]
    with (path := tmp_path / "runs.csv").open("wb") as file:
        write_csv([[run(id=id, trial=-1) for id in ids]], file)
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    assert [row["id"] for row in rows] == ["'=1+1", "'+1", "'-2", "'@a", "' =b", "''=c", "plain"]
    assert [row.cells["id"] for row in read_rows(str(path), ["id"])] == ids


def test_parquet_has_typed_columns_whatever_the_first_page_holds():
    call = Event(kind="tool_call", tool="refund", arguments={"amount": 1.5})
    file = io.BytesIO()
    write_parquet([[], [drawn(run(), 0.5, run())], [run("claims", success=True, tags={"a": "b"}, events=[call])]], file)
    first, second = pq.read_table(file).to_pylist()
    assert (first["success"], second["corrupt_success"], second["started_at"]) == (None, True, START)
    assert (second["tags"], json.loads(second["events"])[0]["arguments"]) == ([("a", "b")], {"amount": 1.5})


def test_an_export_is_redacted_wherever_words_stand_and_nowhere_else():
    mail = "ann@example.com"
    events = [Event(kind="user", text=mail, time=START), Event(kind="tool_call", arguments={"to": [mail], "n": 3})]
    fields = {"user": mail, "tags": {"owner": mail}, "system_prompt": mail, "labels": [label(True, note=mail)]}
    before = run(finding("claims", reason=mail, quotes=[mail]), id=mail, events=events, input_tokens=7, **fields)
    after = redacted(before, Redactor(b"key", also=["email", "phone"]).text)
    assert after.user.startswith("[email:")
    assert after.model_dump_json() == before.model_dump_json().replace(mail, after.user)
