"""A store of millions of runs, copied in SQL from a few hundred that were really judged.

Real: each copy's outcome, verdict, findings, reasons, evidence and check results are those of one judged run.

Synthetic:
- Ids are random. Starts are evenly spread over the last 30 days.
- There are 12 agents, the first with about 30% of the runs; each has a version a week and its own problems and
  names for the policy's rules. There are 3 environments, 5,000 tasks, a million users and a tag `region` with 8 values.
- One run in 5,000 has a label.
- One run in 10,000 goes on three days after its start, and the others end as they start.
- Each past day is one part. Among the newest `WHOLE` runs, one in 50 has a second judgement in another part.
- Only the newest `WHOLE` runs have their document. The others have a stub, and none of the
  arrays of events, checks, evidence and metrics, which of the measured queries only a comparison reads. Ten million
  whole rows are 50 GB before compression. Granules hold the same number of rows either way.
- Each run has one row in `verdict_history`, `trace_links`, `spans` and `bodies`, where a real one has about 17 spans
  and 26 bodies. A look-up by id reads as many rows as it would in the real tables; a count of all spans reads
  17 times fewer.
"""

import itertools
from concurrent.futures import ThreadPoolExecutor

DAYS = 30
WHOLE = 100_000
RARE_USER = "user-rare"
"""Has one run in each thousand, so that each row of a page of them is in another granule."""

_AGENTS = 12
_AGENT = "if(who = 0, 'airline', concat('agent-', toString(who)))"
_DAY = 86_400_000
_LABEL = '{"name":"violation","value":true,"by":"benchmark","source":"model"}'
_BULKY = ("event_", "checks_passed", "checks_found", "checks_apart", "checks_unknown", "evidence", "metrics")


def fill(store, runs):
    """Add `runs` copies of the runs that the store holds."""
    kinds = _make_templates(store)
    end = store.now() // 1000 - 60_000
    step = DAYS * _DAY / runs

    def copy(first, last, *, whole=False, every=1, again=0):
        numbers = f"""
            SELECT n, lower(hex(sipHash128(n))) AS id, fromUnixTimestamp64Milli(toInt64({end} - ({runs} - n) * {step}),
                'UTC') AS at, toUInt32(floor(pow(cityHash64(n, 1) / exp2(64), 2) * {_AGENTS})) * {kinds}
                + cityHash64(n, 2) % {kinds} AS template
            FROM (SELECT number AS n FROM numbers({first}, {last - first}) WHERE n % {every} = 0)"""
        columns = _columns(store, whole, again)
        store.command(
            f"""
            INSERT INTO judgements ({", ".join(columns)})
            SELECT {", ".join(columns.values())} FROM ({numbers}) AS new JOIN templates USING (template)
            SETTINGS min_insert_block_size_rows = 0, min_insert_block_size_bytes = 500000000""",
            {"labels": f'"labels":[{_LABEL}]'},
        )

    stubs = max(runs - WHOLE, 0)
    # A part for each day, as merges leave it.
    midnights = (runs - int((end % _DAY + days * _DAY) / step) for days in range(DAYS))
    _two_at_a_time(copy, itertools.pairwise(sorted({0, stubs, *(n for n in midnights if n < stubs)})))
    copy(stubs, runs, whole=True)
    copy(stubs, runs, whole=True, every=50, again=1)
    store.command("DROP TABLE templates")
    _fill_look_ups(store, end)


def _two_at_a_time(function, arguments):
    """An insert keeps one core busy."""
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda each: function(*each), arguments))


def _make_templates(store):
    """A copy of each run for each agent. Gives the number of runs."""

    def renamed(text):
        # In the JSON of a summary, a backslash comes before the slash.
        rules = rf"replaceRegexpAll({text}, 'airline(\\\\?/)', concat({_AGENT}, '\\1'))"
        return f"""replaceAll({rules}, '"airline"', toJSONString({_AGENT}))"""

    summaries = (f"toLowCardinality({renamed(f'run.{name}')}) AS {name}" for name in ("outcomes", "sight", "found"))
    prefix = "lower(hex(toUInt8(who)))"
    problems = f"""replaceRegexpAll({renamed("run.problems")}, '[[]"[0-9a-f][0-9a-f]', concat('["', {prefix}))"""
    store.command(f"""
        CREATE TABLE templates ENGINE = Memory AS
        SELECT who * (SELECT count() FROM runs) + place - 1 AS template, run.* REPLACE (
            {", ".join(summaries)}, toLowCardinality({_AGENT}) AS agent, toLowCardinality({problems}) AS problems,
            arrayMap(id -> concat({prefix}, substring(id, 3)), run.finding_problem) AS finding_problem,
            CAST(arrayMap(c -> {renamed("c")}, run.finding_check), 'Array(LowCardinality(String))') AS finding_check)
        FROM (SELECT *, row_number() OVER (ORDER BY run_id) AS place FROM runs) AS run
        CROSS JOIN (SELECT number AS who FROM numbers({_AGENTS})) AS agents""")
    return store.query("SELECT count() AS runs FROM runs")[0]["runs"]


def _columns(store, whole, again):
    """The SQL for each column of a copy."""
    names = [row["name"] for row in store.query("DESCRIBE runs") if whole or not row["name"].startswith(_BULKY)]
    document = "replaceOne(document, run_id, id)"
    # The summary of what differs from the template is left for the table to compute.
    return {name: name for name in names if name != "standing"} | {
        "run_id": "id",
        "revision": f"toUnixTimestamp64Micro(at) + {again}",
        **dict.fromkeys(("started_at", "received_at"), "at"),
        "ended_at": "if(n % 10000 = 3 AND at < now() - INTERVAL 3 DAY, at + INTERVAL 3 DAY, at)",
        "version": "concat('1.', toString(toRelativeWeekNum(at) % 100))",
        "environment": "['production', 'staging', 'test'][1 + (n % 10 = 0) + (n % 50 = 0)]",
        "task": "concat('task-', toString(cityHash64(n, 3) % 5000))",
        "user": f"if(n % 1000 = 1, '{RARE_USER}', concat('user-', toString(cityHash64(n, 4) % 1000000)))",
        "tags": "map('region', concat('region-', toString(cityHash64(n, 5) % 8)))",
        "lot": "sipHash64(project, id)",
        "document": document if whole else """concat('{"id":"', id, '"}')""",
        "labelled_document": f"""if(n % 5000 = 2, replaceOne({document}, '"labels":[]', {{labels:String}}), '')""",
    }


def _fill_look_ups(store, end):
    """The tables that are ordered by id, a day at a time."""
    columns = {
        "verdict_history": {"revision": "revision", "written_at": "received_at", "started_at": "started_at"},
        "spans": {"trace_id": "run_id", "span_id": "left(run_id, 16)", "named": "true", "facts": "'{}'"},
        "bodies": {"digest": "lot"},
        "trace_links": {"trace_id": "lower(hex(sipHash128(run_id)))"},
    }

    def copy(days, table):
        where = f"toDate(started_at) = toDate(fromUnixTimestamp64Milli({end})) - {days} AND length(run_id) = 32"
        store.command(f"""
            INSERT INTO {table} (project, run_id, received_at, {", ".join(columns[table])})
            SELECT project, run_id, received_at, {", ".join(columns[table].values())} FROM runs WHERE {where}""")

    _two_at_a_time(copy, itertools.product(range(DAYS + 1), columns))
