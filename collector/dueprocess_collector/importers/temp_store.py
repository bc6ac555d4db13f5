"""What must be remembered from one record to the next. It is on disk, so that memory does not grow with a file."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader, BytesIO
from typing import Literal

import msgspec

from dueprocess_collector.importers.files import File
from dueprocess_collector.importers.records import Record
from dueprocess_schemas.observation import Observation

_decode = msgspec.msgpack.Decoder(Observation).decode


class TempStore:
    """The ids that runs have taken, and the recorded spans whose runs may go on in a later file."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)  # a temporary file, which SQLite removes itself
        self._db.executescript("""
            CREATE TABLE ids (id BLOB PRIMARY KEY, content TEXT) WITHOUT ROWID;
            CREATE TABLE spans (trace TEXT, conversation TEXT, observation BLOB);
            CREATE TABLE records (format TEXT, place TEXT, record TEXT);
            CREATE INDEX by_trace ON spans (trace);
            CREATE INDEX by_conversation ON spans (conversation);
        """)

    def close(self) -> None:
        self._db.close()

    def claim(self, run_id: str, content: str) -> Literal["new", "repeated", "taken"]:
        """Take an id for a record's content, unless this content or another has it already."""
        key = run_id.encode(errors="replace")
        if self._db.execute("INSERT OR IGNORE INTO ids VALUES (?, ?)", (key, content)).rowcount:
            return "new"
        [holder] = self._db.execute("SELECT content FROM ids WHERE id = ?", (key,)).fetchone()
        return "repeated" if holder == content else "taken"

    def add_records(self, format: str, records: Iterable[Record]) -> None:
        rows = ((format, ascii(it.order), json.dumps(vars(it) | {"file": it.file.name})) for it in records)
        self._db.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)

    def records(self, format: str, on_progress: Callable[[int, int], None] = lambda *_: None) -> Iterator[Record]:
        """Those that were added, in order. Their files have names, but no content."""
        [total] = self._db.execute("SELECT count(*) FROM records WHERE format = ?", [format]).fetchone()
        rows = self._db.execute("SELECT record FROM records WHERE format = ? ORDER BY place, rowid", [format])
        for done, fields in enumerate((json.loads(text) for [text] in rows), 1):
            on_progress(done, total)
            yield Record(**fields | {"file": File(fields["file"], BufferedReader(BytesIO()), named=False)})

    def add_spans(self, observations: Iterable[Observation]) -> None:
        rows = (
            (each.trace_id or None, each.conversation or None, msgspec.msgpack.encode(each))
            for each in observations
            if each.trace_id or each.conversation
        )
        self._db.executemany("INSERT INTO spans VALUES (?, ?, ?)", rows)

    def related(self) -> Iterator[list[Observation]]:
        """The spans that were added, in sets that share no trace and no conversation, and so no run."""
        while first := self._db.execute("SELECT trace, conversation FROM spans ORDER BY rowid LIMIT 1").fetchone():
            found: dict[int, Observation] = {}
            names = set(first) - {None}
            while names:
                rows = self._db.execute(
                    "SELECT rowid, * FROM spans WHERE trace = :name OR conversation = :name", {"name": names.pop()}
                ).fetchall()
                self._db.executemany("DELETE FROM spans WHERE rowid = ?", (row[:1] for row in rows))
                found |= {row[0]: _decode(row[3]) for row in rows}
                names |= {name for row in rows for name in row[1:3] if name}
            yield [found[rowid] for rowid in sorted(found)]
