"""A user's own SQL on the embedded store, within one project.

The embedded engine has no users or grants, and `readonly` alone still lets a query read and write files. So the query
runs only if ClickHouse's own parse tree of it holds nothing but the syntax and the functions that are listed here. It
runs in an empty database, where the only tables that it can name are three subqueries of its project's rows.
"""

import json
import re
import threading
from collections.abc import Iterator
from typing import Any

from dueprocess_schemas.errors import InputError, Unavailable
from dueprocess_storage.store import Store

LIMITS = {"max_execution_time": 30, "max_memory_usage": 1 << 30, "max_result_bytes": 64 << 20, "max_threads": 2}

_EMPTY_DATABASE = "dueprocess_empty"
_SYNTAX = {
    *("SelectWithUnionQuery", "SelectIntersectExceptQuery", "SelectQuery", "Subquery", "WithElement", "ExpressionList"),
    *("TablesInSelectQuery", "TablesInSelectQueryElement", "TableExpression", "TableIdentifier", "TableJoin"),
    *("ArrayJoin", "OrderByElement", "InterpolateElement", "WindowDefinition", "WindowListElement", "Function"),
    *("Identifier", "Literal", "Asterisk", "QualifiedAsterisk", "ColumnsTransformerList", "ColumnsExceptTransformer"),
}
# The categories whose functions only compute from their arguments, and a few such from among the rest. Those that
# compare two texts take quadratic time, in which no limit is looked at.
_REFUSED = """
    SELECT name, true AS scalar FROM system.functions WHERE if(alias_to = '', name, alias_to) NOT IN (
        SELECT name FROM system.functions WHERE NOT match(name, '(?i)distance|similarity') AND categories IN (
            'Aggregate Functions', 'Arithmetic', 'Arrays', 'Bit', 'Comparison', 'Conditional', 'Dates and Times',
            'Encoding', 'Hash', 'JSON', 'Logical', 'Map', 'Mathematical', 'Null', 'Random Number', 'Rounding', 'String',
            'String Replacement', 'String Search', 'String Splitting', 'Tuple', 'Type Conversion'
        ) OR name IN ('bar', 'transform', 'toTypeName') OR startsWith(name, 'formatReadable'))
    UNION ALL SELECT name, false FROM system.table_functions
"""
_COLUMNS_NAMED_AS_FUNCTIONS = {"version", "user", "revision"}
# Some others read or write files.
_FORMAT = re.compile(r"(Pretty|CSV|TSV|TabSeparated|JSON|Vertical|Markdown|Parquet|Arrow)[A-Za-z]*", re.IGNORECASE)
_running = threading.Lock()


def run_sql(store: Store, project: str, query: str, format_: str) -> bytes:
    """One at a time, so that judging keeps its share of the machine."""
    if not _FORMAT.fullmatch(format_):
        raise InputError("format: choose a Pretty, CSV, TSV or JSON format, Vertical, Markdown, Parquet or Arrow")
    if not _running.acquire(blocking=False):
        raise Unavailable("another query is running")
    try:
        select = _checked(store, query)
        # No condition can be moved beneath a LIMIT, where it would see other projects' rows and could quote one in an
        # error.
        own = f"WHERE project = unhex('{project.encode().hex()}') LIMIT {2**63}"
        views = (f"{view} AS (SELECT * FROM {store.database}.{view} {own})" for view in ("runs", "findings", "events"))
        store.command(f"CREATE DATABASE IF NOT EXISTS {_EMPTY_DATABASE} ENGINE = Memory")
        return store.formatted(f"WITH {', '.join(views)} {select}", format_, _EMPTY_DATABASE, LIMITS)
    except Unavailable as error:
        cause = str(error.__cause__).partition("DB::Exception: ")[2] or str(error)
        cause = re.split(r"(?i) in scope |: while executing ", cause)[0].rstrip(" :")
        if cause.startswith("Unknown table"):  # ClickHouse may go on to suggest one that is out of reach
            cause = f"{cause.partition('. Maybe')[0]}. The service offers only `runs`, `findings` and `events`"
        raise InputError(f"the query failed: {cause}") from None
    finally:
        _running.release()


def _checked(store: Store, query: str) -> str:
    """The query as ClickHouse writes it. As a subquery, it can be nothing but one SELECT, with no place for output."""
    [written] = store.query("SELECT formatQuerySingleLine({query:String}) AS text", {"query": query})
    select = f"SELECT * FROM ({written['text']})"
    try:
        tree = json.loads(store.query("SELECT parseQueryToJSON({query:String}) AS tree", {"query": select})[0]["tree"])
    except (Unavailable, RecursionError):
        raise InputError("give one SELECT that is not deeply nested, with no FORMAT or INTO OUTFILE") from None
    refused = store.query(_REFUSED)
    functions = {row["name"].lower() for row in refused}
    # A function may be passed to another by its bare name, and a table may stand after IN.
    names = {row["name"].lower() for row in refused if row["scalar"]} - _COLUMNS_NAMED_AS_FUNCTIONS
    databases = {row["name"] for row in store.query("SHOW DATABASES")}
    for node in _nodes(tree):
        kind, name = node["type"], node.get("name", "")
        if kind not in _SYNTAX:
            raise InputError(f"a query may not hold {'SETTINGS' if kind == 'SetQuery' else kind}")
        if "table_function" in node:
            raise InputError("a query may use no table function")
        if name.lower() in {"Function": functions, "Identifier": names}.get(kind, ()):
            raise InputError(f"a query may not use the function {name}, nor its name")
        if "." in name and (kind == "TableIdentifier" or name.partition(".")[0] in databases):
            raise InputError(f"a query may read only runs, findings and events, by those names, and not {name}")
    return select


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    pending = [tree]
    while pending:
        part = pending.pop()
        if isinstance(part, dict) and "type" in part:
            yield part
        pending += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
