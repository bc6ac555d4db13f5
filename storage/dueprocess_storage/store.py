"""ClickHouse, in this process or on a server, behind one client; and the migrations of its schema."""

import queue
import re
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import clickhouse_connect
import pyarrow as pa
from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import ClickHouseError
from more_itertools import constrained_batches

from dueprocess_schemas.errors import InputError, Unavailable

_LEDGER = """
CREATE TABLE IF NOT EXISTS migrations (version UInt32, name String, applied_at DateTime('UTC') DEFAULT now())
ENGINE = ${Replicated}ReplacingMergeTree ORDER BY version
"""

Params = Mapping[str, Any]
Row = dict[str, Any]
Columns = Mapping[str, Sequence[Any]]

LOOK_UP = "SETTINGS max_threads = 1, use_query_condition_cache = 0"
"""For the end of a query of a few ids. It reads little and never recurs, so threads and the cache only cost."""

_DATABASE = "dueprocess"
_SETTINGS = {
    # An import may span any number of months, and this limit fails with the code of "too many parts".
    "max_partitions_per_insert_block": 0,
    # We batch ourselves; the server's own batching would only add a wait.
    "async_insert": 0,
}
# A large query goes on from the disk. A hard limit would instead fail a large run's insert at every retry.
_EMBEDDED_SETTINGS = {
    "max_bytes_before_external_group_by": 256 << 20,
    "max_bytes_before_external_sort": 256 << 20,
    "output_format_arrow_compression_method": "none",  # a result crosses no network
    # An insert names its columns and so gets the others' defaults anyway. Its format need not plan them again.
    "input_format_defaults_for_omitted_fields": 0,
}

# These matter only in a replicated database.
_SERVER_SETTINGS = {
    # An offset is committed after an insert returns, so a majority of the replicas must have it by then.
    "insert_quorum": "auto",
    "insert_quorum_timeout": 60_000,
    # A replica that is down holds up no migration; it catches up when it is back.
    "distributed_ddl_output_mode": "none_only_active",
}
# A server refuses a parameter over 128 KiB, and quoting can triple a character.
_PARAMETER_BYTES, _EMBEDDED_PARAMETER_BYTES = 40_000, 1 << 20
# The errors that the same values will always cause, whatever the state of the server.
_BAD_VALUE = re.compile(
    r"CANNOT_(PARSE|CONVERT|INSERT_NULL)\w*|TOO_LARGE_(ARRAY|STRING)_SIZE|VALUE_IS_OUT_OF_RANGE_OF_DATA_TYPE"
    r"|ARGUMENT_OUT_OF_BOUND|DECIMAL_OVERFLOW|INCORRECT_DATA|VIOLATED_CONSTRAINT"
)


class Migration(NamedTuple):
    """A numbered, append-only SQL file.

    Every statement is safe to run twice, so one that is cut short, or run by two processes, needs no lock or repair.
    """

    version: int
    name: str
    sql: str

    def statements(self, *, replicated: bool) -> list[str]:
        """What applies it, in a database whose engine is or is not `Replicated`."""
        texts = [text for text in [_LEDGER, *self.sql.split(";\n")] if text.strip()]
        return [Template(text).safe_substitute(Replicated="Replicated" if replicated else "") for text in texts]


def migrations() -> list[Migration]:
    folder = files("dueprocess_schemas") / "migrations"
    return sorted(
        Migration(int(file.name[:4]), file.name, file.read_text(encoding="utf-8"))
        for file in folder.iterdir()
        if file.name.endswith(".sql")
    )


class Store:
    """Any thread may call any method. An insert of values that ClickHouse will never take raises `InputError`.

    Whatever else it refuses or fails to do raises `Unavailable`.
    """

    def __init__(self, connect: Callable[..., Client], database: str, *, local: bool) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", database, re.ASCII):
            raise InputError(f"the database name {database!r} may hold only letters, digits and underscores")
        self.database = database
        self.local = local
        """Whether ClickHouse runs in this process."""
        self._connect = connect
        self._settings = _SETTINGS | (_EMBEDDED_SETTINGS if local else _SERVER_SETTINGS)
        # A handle runs one call at a time, so each call borrows its own.
        self._idle: queue.LifoQueue[Client] = queue.LifoQueue()
        self._schemas: dict[str, pa.Schema] = {}

    @classmethod
    def embedded(cls, path: Path, database: str = _DATABASE) -> "Store":
        """The store in a folder. A process can have one folder open at a time."""
        options = {"config-file": str(Path(__file__).with_name("embedded.xml"))}

        def connect(**extra: Any) -> Client:
            return clickhouse_connect.get_client(interface="chdb", path=str(path), chdb_options=options, **extra)

        return cls(connect, database, local=True)

    @classmethod
    def remote(cls, url: str, *, password: str | None = None, ca_file: Path | None = None) -> "Store":
        """The store at `http[s]://[user[:password]@]host[:port][/database]`."""
        try:
            parts = urlsplit(url)
            port = parts.port or {"http": 8123, "https": 8443}[parts.scheme]
        except (KeyError, ValueError):
            raise InputError("--clickhouse takes a URL such as http://user@host:8123/database") from None

        def connect(**extra: Any) -> Client:
            return clickhouse_connect.get_client(
                interface=parts.scheme,
                host=parts.hostname,
                port=port,
                username=unquote(parts.username or "default"),
                password=password or unquote(parts.password or ""),
                ca_cert=str(ca_file) if ca_file else None,
                autogenerate_session_id=False,
                connect_timeout=5,
                send_receive_timeout=120,
                **extra,
            )

        return cls(connect, parts.path.strip("/") or _DATABASE, local=False)

    def create(self) -> None:
        """Create the database if it is missing."""
        with _unavailable_on_failure():
            client = self._connect(settings=self._settings)
            # Asking first spares the user the right to create databases.
            if not client.command(f"EXISTS DATABASE {self.database}"):
                client.command(f"CREATE DATABASE IF NOT EXISTS {self.database}")
            client.database = self.database
            self._idle.put(client)

    @cached_property
    def is_replicated(self) -> bool:
        """If so, a query may not see an insert that has returned."""
        [row] = self.query("SELECT engine FROM system.databases WHERE name = currentDatabase()")
        return bool(row["engine"] == "Replicated")

    def pending_migrations(self) -> list[Migration]:
        """Those that the store lacks. A store from a later release is refused."""
        has_ledger = self.query(
            "SELECT 1 FROM system.tables WHERE database = currentDatabase() AND name = 'migrations'"
        )
        applied = {row["version"] for row in self.query("SELECT version FROM migrations")} if has_ledger else set()
        known = migrations()
        if max(applied, default=0) > known[-1].version:
            raise InputError(
                f"the store has schema version {max(applied)}, and this release knows {known[-1].version} at most. "
                "Upgrade Dueprocess."
            )
        return [migration for migration in known if migration.version not in applied]

    def migrate(self) -> None:
        """Bring the schema up to date."""
        self.create()
        for migration in self.pending_migrations():
            for statement in migration.statements(replicated=self.is_replicated):
                self.command(statement)
            self.insert("migrations", {"version": [migration.version], "name": [migration.name]})

    def query(self, sql: str, params: Params | None = None) -> list[Row]:
        """Rows by column name. Values go in `params`, never in the text: `WHERE agent = {agent:String}`."""
        with self._client() as client:
            result = client.query(sql, parameters=dict(params or {}), tz_mode="aware")
            return list(result.named_results())

    def query_arrow(self, sql: str, params: Params | None = None) -> pa.Table:
        with self._client() as client:
            return client.query_arrow(sql, parameters=dict(params or {}), use_strings=True)

    def tables_in(self, sql: str, ids: Iterable[str], params: Params | None = None) -> list[pa.Table]:
        """The results of a query with `{ids:Array(String)}`. Many ids make several queries, and none makes none."""
        chunks = _chunks(ids, _EMBEDDED_PARAMETER_BYTES if self.local else _PARAMETER_BYTES)
        return [self.query_arrow(sql, {**(params or {}), "ids": list(chunk)}) for chunk in chunks]

    def rows_in(self, sql: str, ids: Iterable[str], params: Params | None = None) -> list[tuple[Any, ...]]:
        """The same as tuples."""
        return tuples(self.tables_in(sql, ids, params))

    def formatted(self, sql: str, format_: str, database: str | None = None, limits: Params | None = None) -> bytes:
        """The result of a query that may only read, in one of ClickHouse's output formats."""
        with (
            _unavailable_on_failure(),
            closing(self._connect(database=database or self.database, settings=limits)) as client,
        ):
            client.set_client_setting("readonly", 1)
            return client.raw_query(sql, fmt=format_)

    def command(self, sql: str, params: Params | None = None) -> None:
        with self._client() as client:
            client.command(sql, parameters=dict(params or {}))

    def schema(self, table: str) -> pa.Schema:
        if table not in self._schemas:
            self._schemas[table] = self.query_arrow(f"SELECT * FROM {table} LIMIT 0").schema
        return self._schemas[table]

    def insert(self, table: str, columns: Columns, **settings: str) -> None:
        if any(columns.values()):
            self.insert_arrow(table, to_arrow(self.schema(table), columns), **settings)

    def insert_arrow(self, table: str, data: pa.Table, **settings: str) -> None:
        # A replicated table drops an insert that equals a recent one, such as two writers' equal counts.
        distinct = {} if self.local else {"insert_deduplication_token": uuid.uuid4().hex}
        with self._client() as client:
            try:
                client.insert_arrow(table, data, settings=distinct | settings)
            except ClickHouseError as error:
                if _BAD_VALUE.fullmatch(_name(error)):
                    raise InputError(f"the store refuses a value for {table}: {error}") from error
                raise

    def insert_rows(self, table: str, rows: Sequence[Row], **settings: str) -> None:
        """Insert rows that all have the same keys."""
        self.insert(table, columns_of(rows), **settings)

    def now(self) -> int:
        """Unix microseconds on the store's clock, which every worker shares."""
        if self.local:
            return time.time_ns() // 1000
        return int(self.query("SELECT toUnixTimestamp64Micro(now64(6)) AS now")[0]["now"])

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()

    @contextmanager
    def _client(self) -> Iterator[Client]:
        with _unavailable_on_failure():
            try:
                client = self._idle.get_nowait()
            except queue.Empty:
                client = self._connect(database=self.database, settings=self._settings)
            try:
                yield client
            finally:
                self._idle.put(client)


def columns_of(rows: Sequence[Row]) -> Columns:
    return {name: [row[name] for row in rows] for name in rows[0]} if rows else {}


def to_arrow(schema: pa.Schema, columns: Columns) -> pa.Table:
    """A time is a datetime, or an integer in the column's own unit."""
    return pa.table({name: pa.array(values, schema.field(name).type) for name, values in columns.items()})


def tuples(tables: Iterable[pa.Table]) -> list[tuple[Any, ...]]:
    return [row for table in tables for row in zip(*(column.to_pylist() for column in table.columns), strict=True)]


class _WithoutPandas:
    """Arrow looks for pandas once, at its first array. To import it would cost 40 MB, and a third of a second."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ImportError(name)


def prepare_arrow() -> None:
    """For the start of a process, while no other thread imports."""
    pa.set_memory_pool(pa.system_memory_pool())  # its own allocator keeps what each thread once used
    sys.meta_path.insert(0, hidden := _WithoutPandas())
    pa.array([0])
    sys.meta_path.remove(hidden)


@contextmanager
def _unavailable_on_failure() -> Iterator[None]:
    try:
        yield
    except (ClickHouseError, OSError) as error:
        raise Unavailable(f"the store failed ({_name(error)}): {error}") from error


def _name(error: Exception) -> str:
    """Such as NOT_ENOUGH_SPACE. Unlike the message, it quotes no data."""
    if isinstance(error, OSError):
        return error.strerror or type(error).__name__
    return getattr(error, "name", None) or type(error).__name__


def _chunks(ids: Iterable[str], most: int) -> Iterator[Sequence[str]]:
    def size(value: str) -> int:
        if (length := len(value.encode()) + 4) > _PARAMETER_BYTES:
            raise InputError(f"an id of {length - 4:,} bytes is too long to look up")
        return length

    return constrained_batches(sorted(ids), most, get_len=size)
