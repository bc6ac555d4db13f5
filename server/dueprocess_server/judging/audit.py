"""Judging saved logs with no service, by the service's own functions."""

import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import click
from pydantic import Field, SecretStr

from dueprocess_analysis.validation.labels import LabelIndex
from dueprocess_collector.redaction import Redactor
from dueprocess_judges.gate import renew_ids
from dueprocess_judges.judge import Judge
from dueprocess_judges.policy.loading import load_policies
from dueprocess_schemas.log import Run
from dueprocess_schemas.wording import plural
from dueprocess_server.commands.output import say
from dueprocess_server.commands.progress import ReadingProgress
from dueprocess_server.commands.reviews import LabelOptions, note_unmatched
from dueprocess_server.judging.audit_model import read_by_model
from dueprocess_server.settings.model import CommandModelSettings


class ReadingSettings(CommandModelSettings):
    """How saved logs are redacted, and the model that reads them."""

    redact: list[Literal["email", "phone"]] = Field(default=[])
    """Also redact `email` or `phone`. Secrets, cards, IBANs and social security numbers always are."""
    redact_pattern: list[str] = Field(default=[])
    """Also redact what this regular expression matches."""
    redaction_key: SecretStr | None = None
    """The key of redaction tokens. By default one is made, and kept in your configuration folder."""


class AuditSettings(ReadingSettings):
    """The settings of `up` that bear on a verdict, under the same names."""

    policy: list[str] = Field(default=[])
    """A policy file, a folder of them, or a pack: airline, retail or coding."""


def redactor_of(settings: ReadingSettings) -> Redactor:
    key = settings.redaction_key.get_secret_value() if settings.redaction_key else _own_key()
    return Redactor(key.encode(), also=settings.redact, patterns=settings.redact_pattern)


class Audit:
    """One reading of saved logs. Any mistake in the settings or the label files shows before the first run."""

    def __init__(self, settings: AuditSettings, paths: Sequence[str], labels: LabelOptions) -> None:
        self.judge = Judge(load_policies(settings.policy), has_model=settings.has_model)
        self.check_ids = [check.id for check in self.judge.checks]
        self.progress = ReadingProgress(paths, "Judging")
        self._settings, self._paths = settings, paths
        self._label_index = LabelIndex(labels.read(self.check_ids), self.check_ids)
        self._redactor = redactor_of(settings)
        self.judge.policies.read_literals(self._redactor.literals)

    def runs(self) -> Iterator[Run]:
        """Each run, judged and with its labels. None is kept."""
        judge = self.judge
        if self._settings.has_model:
            read = read_by_model(self._settings, self._read(), lambda run: judge.evaluate(run, {})[1], self._paths)
            problems: Counter[str] = Counter()
            for run, answers in read:
                problems.update({each.reason or "" for each in answers.values() if not each.settled})
                yield judge.evaluate(run, answers)[0]
            for reason, count in problems.most_common(3):
                say(f"No answer for {plural(count, 'run')}. {reason}", err=True)
        else:
            yield from map(judge.judge, self._read())
        note_unmatched(self._label_index.unmatched(), matched=bool(self._label_index.matched))

    def _read(self) -> Iterator[Run]:
        for run in self.progress.runs(self._redactor):
            renew_ids(run)
            for label in self._label_index.match(run):
                label.note = label.note and self._redactor.text(label.note)
                for old in [old for old in run.labels if (old.name, old.by) == (label.name, label.by)]:
                    label.probability = label.probability or old.probability
                    run.labels.remove(old)
                run.labels.append(label)
            yield run


def _own_key() -> str:
    """A public key would let a card number be guessed from its token; a new one would make each audit differ."""
    path, fresh = Path(click.get_app_dir("dueprocess")) / "redaction.key", secrets.token_hex(32)
    with suppress(OSError):  # it is there already, or the home folder cannot be written
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("x") as file:
            file.write(fresh)
    with suppress(OSError):
        return path.read_text() or fresh
    return fresh
