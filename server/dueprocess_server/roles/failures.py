"""What the workers do with a record that they cannot process."""

import logging
from collections.abc import Sequence

from dueprocess_schemas.errors import Unavailable
from dueprocess_server.erasure.letters import without_erased
from dueprocess_server.service import Service
from dueprocess_storage.dead_letters import DeadLetter, keep
from dueprocess_storage.stream import Record

log = logging.getLogger(__name__)


def letter(service: Service, record: Record, reason: str, payload: bytes | None = None) -> DeadLetter:
    """A dead letter for a record, or for the part of it in `payload`. It is redacted like all that is stored."""
    content = service.redactor.payload(record.value if payload is None else payload)
    return DeadLetter(record.project, record.topic, service.redactor.text(reason), content, record.received)


def keep_garbage(service: Service, letters: Sequence[DeadLetter]) -> None:
    """Keep records that no release could read. They may fill half of the table; past that they are only counted."""
    service.meter.count("", "dead_letters_dropped", _keep(service, letters, service.settings.dead_letter_limit // 2))


def keep_failures(service: Service, letters: Sequence[DeadLetter]) -> None:
    """Keep records that our own code failed on. At the cap the worker waits, so a bug cannot discard a stream."""
    if _keep(service, letters, service.settings.dead_letter_limit):
        raise Unavailable("the dead-letter table is full; see `dueprocess dead-letters --help`")


def _keep(service: Service, letters: Sequence[DeadLetter], cap: int) -> int:
    letters = [rest for each in letters if (rest := without_erased(each, service.erased.of(each.project)))]
    left = keep(service.store, letters, cap)
    for each in letters[: len(letters) - left]:
        service.meter.count(each.project, "dead_letters")
    if letters:
        log.warning("%d records could not be processed, the first because: %s", len(letters), letters[0].reason)
    return left
