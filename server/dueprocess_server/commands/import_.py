"""`dueprocess import`"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import click
from more_itertools import constrained_batches

from dueprocess_collector.importers.reading import Reader
from dueprocess_collector.otlp.signals import SHAPES
from dueprocess_collector.saved_logs import Upload, read_uploads
from dueprocess_schemas.errors import InputError, Unavailable
from dueprocess_schemas.log import Run
from dueprocess_schemas.wording import plural
from dueprocess_server.access.imports import ADDS_ONLY
from dueprocess_server.commands.client import Client, client_options
from dueprocess_server.commands.output import printable, say, table
from dueprocess_server.commands.progress import ReadingProgress

_REQUEST_BYTES = 2 << 20
_COLUMNS = ("runs", "tool calls", "successes", "failures", "no outcome")


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@client_options
@click.option(
    "--wait",
    metavar="SECONDS",
    type=click.FloatRange(min=0),
    default=60,
    help="The longest to wait for the runs to be judged; 0 returns once they are sent.",
)
def command(paths: tuple[str, ...], client: Client, wait: float) -> None:
    """Send saved logs to a running service.

    A PATH is a file, a folder, an archive, or - for standard input. Formats are recognised by their content. The
    runs arrive finished, and importing them again changes nothing.
    """
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    adds_only = False
    with ReadingProgress(paths, "Importing") as progress:
        uploads = read_uploads(paths, progress.reader)
        for batch in constrained_batches(uploads, _REQUEST_BYTES, get_len=_size, strict=False):
            kept = list(_not_erased(client, batch, progress.reader))
            for said in _send(client, kept):
                adds_only |= ADDS_ONLY in said
                if refusal := said.replace(ADDS_ONLY, "").strip():
                    progress.error(f"the service did not take everything: {refusal}")
            for run in (upload.run for upload in kept if upload.run):
                counts[run.model or "unknown"].update(_counted(run))
                progress.advance()
    runs = sum(each["runs"] for each in counts.values())
    if runs:
        rows: list[list[str | int]] = [[model, *(counts[model][name] for name in _COLUMNS)] for model in sorted(counts)]
        say(*table(["model"], _COLUMNS, rows))
    click.echo(f"Imported {plural(runs, 'run')}.")
    if adds_only:
        click.echo(_left_out(sum(counts.values(), Counter())))
    if runs and wait:
        click.echo(_await_verdicts(client, wait))
    progress.exit_if_failed()


def _size(upload: Upload) -> int:
    return sum(map(len, upload.pieces))


def _send(client: Client, uploads: Iterable[Upload]) -> Iterator[str]:
    """Send them in order, in requests of bounded size. Yields what the service says of each request."""
    headers = {"Content-Type": "application/x-protobuf"}
    for signal, alike in groupby(uploads, lambda upload: upload.signal):
        every_piece = (piece for upload in alike for piece in upload.pieces)
        for pieces in constrained_batches(every_piece, _REQUEST_BYTES, strict=False):
            # Serialised requests, put end to end, are one request.
            response = client.call("POST", f"/v1/{signal}", content=b"".join(pieces), headers=headers)
            if response.headers.get("Content-Type") != headers["Content-Type"]:
                raise InputError(f"{client.base_url} answered, but not as an OTLP receiver does. Check --url.")
            yield SHAPES[signal].response.FromString(response.content).partial_success.error_message


def _not_erased(client: Client, batch: Sequence[Upload], reader: Reader) -> Iterator[Upload]:
    """The service would acknowledge a run that was erased, and then drop it."""
    run_ids = [upload.run.id for upload in batch if upload.run]
    route = "/api/v1/erasures/lookup"
    try:
        erased = set(client.call("POST", route, json={"runs": run_ids}).json()["erased"] if run_ids else ())
    except (InputError, ValueError, KeyError):  # a receiver alone, or a Collector
        erased = set()
        for run_id in run_ids:
            reader.note("Runs that are dropped if they were erased, which this --url cannot tell", run_id)
    for upload in batch:
        if upload.run and upload.run.id in erased:
            reader.note("Runs that were erased, not imported", upload.run.id)
        else:
            yield upload


def _counted(run: Run) -> dict[str, int]:
    outcome = {True: "successes", False: "failures", None: "no outcome"}[run.success]
    calls = sum(event.kind == "tool_call" for event in run.events)
    return {"runs": 1, "tool calls": calls, outcome: 1, "label": len(run.labels), "dismissal": len(run.findings)}


def _left_out(total: Counter[str]) -> str:
    reviews = " and ".join(plural(total[kind], kind) for kind in ("label", "dismissal") if total[kind])
    rule = "This key may not review, so a run that the service already had was added to, not replaced."
    return f"{rule} Left out: {reviews}. Import again with an admin's key to bring them." if reviews else rule


def _await_verdicts(client: Client, seconds: float) -> str:
    """Wait until the service has no backlog, and say how that went. The runs are safe with it either way."""
    deadline = time.monotonic() + seconds
    try:
        while backlog := client.call("GET", "/api/v1/backlog").json()["backlog"]:
            if time.monotonic() >= deadline:
                return f"The service is still at work (backlog {backlog:,}). Verdicts will appear at {client.base_url}"
            time.sleep(0.2)
    except (InputError, Unavailable) as error:
        return printable(f"Whether they are judged yet could not be told: {error}")
    return f"All are judged. See the verdicts at {client.base_url}"
