"""A command's use of a model: what it will cost, the reading of each run, and what it did cost."""

import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import click
from rich.console import Console
from rich.progress import track

from dueprocess_judges.llm.batch import BatchFiles
from dueprocess_judges.llm.budget import MemoryLedger
from dueprocess_judges.llm.questions import Questionnaire
from dueprocess_judges.llm.reader import Answers, Job, Reader
from dueprocess_schemas.errors import InputError
from dueprocess_schemas.log import Run
from dueprocess_server.commands.output import say
from dueprocess_server.judging.model import model_of, open_reader
from dueprocess_server.settings.model import CommandModelSettings

_PATIENCE = 120
"""After so many seconds of an outage or a rate limit, a command goes on without the model. Run again, it resumes."""


class ReplyFolder:
    """The model's replies, a file each, so that a second audit of the same logs costs nothing."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{path}: cannot hold replies: {error.strerror}; choose another --rubric-cache") from None

    def get(self, key: str) -> str | None:
        with suppress(OSError):
            return (self._path / key).read_text(encoding="utf-8", errors="replace")
        return None

    def __setitem__(self, key: str, reply: str) -> None:
        with suppress(OSError):  # a full disk must not waste an answer that is paid for
            (self._path / key).write_text(reply, encoding="utf-8")


def read_by_model(
    settings: CommandModelSettings,
    runs: Iterable[Run],
    questionnaire_of: Callable[[Run], Questionnaire],
    inputs: Sequence[str] = (),
) -> Iterator[tuple[Run, Answers]]:
    """Each run in turn, with the model's answers. All are counted first, to say the cost and share out the budget."""
    with command_reader(settings, inputs) as reader, tempfile.TemporaryFile() as spool:
        count = 0
        for run in runs:
            left = questionnaire_of(run)
            pickle.dump((run, job := Job(left.unanswered, left.events, reader.model.window, left.priority)), spool)
            reader.expect(job)
            count += 1
        _say(_estimate(reader))
        spool.seek(0)
        read = reader.read_all(pickle.load(spool) for _ in range(count))
        console, hidden = Console(stderr=True), not sys.stderr.isatty()
        yield from read if hidden else track(read, "Model reading", count, console=console, transient=True)


@contextmanager
def command_reader(settings: CommandModelSettings, inputs: Sequence[str]) -> Iterator[Reader]:
    """On the API or on Batch files. `inputs` are the paths that the command reads, which it must not overwrite."""
    model, ledger, target = model_of(settings), MemoryLedger(), settings.rubric_requests
    if target and target.resolve() in {Path(path).resolve() for path in (*inputs, *settings.rubric_replies)}:
        raise InputError(f"{target} is also an input, and would be overwritten: choose another name")
    with ExitStack() as stack:
        requests = stack.enter_context(tempfile.TemporaryFile())  # the target may lie in a folder that is being read
        files = BatchFiles(model, settings.rubric_replies, requests) if settings.uses_batch_files else None
        if files:
            reader = stack.enter_context(Reader.open(model, files))
        else:
            cache = ReplyFolder(settings.rubric_cache or Path(click.get_app_dir("dueprocess")) / "rubric-replies")
            reader = stack.enter_context(open_reader(settings, ledger, "a command", patience=_PATIENCE, cache=cache))

        yield reader

        if files and target:
            requests.seek(0)
            try:
                with target.open("wb") as file:
                    shutil.copyfileobj(requests, file)
            except OSError as error:
                raise InputError(f"{target}: cannot be written: {error.strerror}") from None
    cost = f", which cost {(files or ledger).cost:.4f}" if model.prices else ""
    if files:
        where = f", written to {target}" if target else " (--rubric-requests writes them)" if files.open else ""
        _say(f"Replies used: {files.used:,}{cost}. Requests with no reply yet: {len(files.open):,}{where}.")
        if files.unused:
            _say(f"Replies that fit no request: {len(files.unused):,}. Give the same logs, options and redaction key.")
    else:
        _say(f"Calls to {model.name}: {ledger.calls:,}{cost}.")


def _estimate(reader: Reader) -> str:
    work = reader.expected
    price = f", for about {work.cost:.4f}" if reader.model.prices else " (with its prices, this line gives the cost)"
    line = f"Runs for {reader.model.name} to read: {work.runs:,}, in about {work.input_tokens:,} input tokens{price}."
    if reader.budget and reader.capacity < work.runs:
        line += f" The budget of {reader.budget.limits} covers about {int(reader.capacity):,}, drawn at random."
    return line


def _say(line: str) -> None:
    say(line, err=True)
