"""Records that could not be processed, kept with the reason so that they can be replayed."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from dueprocess_storage.deleting import rewrite
from dueprocess_storage.store import Row, Store
from dueprocess_storage.stream import Topic

_BY_IDS = "project = {project:String} AND id IN {ids:Array(String)}"


class DeadLetter(NamedTuple):
    project: str
    topic: Topic
    reason: str
    payload: bytes
    received: int

    @property
    def id(self) -> str:
        """By content, so that a redelivered record is one letter."""
        return hashlib.sha256(self.topic.encode() + self.payload).hexdigest()[:16]


def fit(store: Store, letters: Sequence[DeadLetter], cap: int) -> tuple[list[DeadLetter], bool]:
    """The letters that fit if each project may have `cap`, and whether one is left out of a project that was full.

    One that is stored already always fits, or a replay into a full table would lose it.
    """
    sql = "SELECT DISTINCT project, id FROM dead_letters WHERE project IN {ids:Array(String)}"
    ids = defaultdict(set)
    for project, id_ in store.rows_in(sql, {letter.project for letter in letters}):
        ids[project].add(id_)
    full = {project for project, its in ids.items() if len(its) >= cap}
    fitting, was_full = [], False
    for letter in letters:
        if letter.id in ids[letter.project] or len(ids[letter.project]) < cap:
            ids[letter.project].add(letter.id)
            fitting.append(letter)
        else:
            was_full |= letter.project in full
    return fitting, was_full


def write_dead_letters(store: Store, letters: Sequence[DeadLetter]) -> None:
    rows = [
        {
            "project": letter.project,
            "id": letter.id,
            "topic": letter.topic,
            "reason": letter.reason[:1000],
            "payload": base64.b64encode(letter.payload),
            "received_at": letter.received,
        }
        for letter in letters
    ]
    store.insert_rows("dead_letters", rows)


def list_dead_letters(store: Store, project: str) -> list[Row]:
    sql = """
        SELECT id, topic, reason, length(base64Decode(payload)) AS bytes, received_at FROM dead_letters FINAL
        WHERE project = {project:String} ORDER BY received_at, id
    """
    return store.query(sql, {"project": project})


def read_dead_letters(store: Store, project: str, ids: Collection[str]) -> list[DeadLetter]:
    sql = f"SELECT topic, reason, payload, toUnixTimestamp64Milli(received_at) FROM dead_letters FINAL WHERE {_BY_IDS}"
    rows = store.rows_in(sql, ids, {"project": project})
    return [DeadLetter(project, topic, why, base64.b64decode(payload), at) for topic, why, payload, at in rows]


def forget(store: Store, project: str, ids: Collection[str], before: int) -> None:
    """Delete letters received before a time. One that was replayed and failed again is newer, and stays."""
    where = f"{_BY_IDS} AND received_at < fromUnixTimestamp64Milli({{before:Int64}})"
    rewrite(store, "dead_letters", where, {"project": project, "ids": list(ids), "before": before})
