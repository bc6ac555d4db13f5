-- The standard log. ${Replicated} becomes "Replicated" in a database of that engine, and nothing elsewhere.

-- One row for each span or log record, with references to its bodies. A span that names no
-- conversation is stored under its trace id. The first copy received wins, hence `seniority`.
CREATE TABLE IF NOT EXISTS spans (
    project LowCardinality(String),
    run_id String CODEC(ZSTD(1)),
    trace_id String CODEC(ZSTD(1)),
    span_id String CODEC(ZSTD(1)),
    record UInt64 CODEC(ZSTD(1)),
    parent_id String CODEC(ZSTD(1)),
    named Bool,
    start_ns UInt64 CODEC(Delta, ZSTD(1)),
    end_ns UInt64 CODEC(Delta, ZSTD(1)),
    received_at DateTime64(3, 'UTC') CODEC(T64),
    seniority UInt64 MATERIALIZED toUInt64(9000000000000 - toUnixTimestamp64Milli(received_at)) CODEC(Delta, ZSTD(1)),
    inputs Array(UInt64) CODEC(ZSTD(1)),
    outputs Array(UInt64) CODEC(ZSTD(1)),
    facts String CODEC(ZSTD(1)),
    -- The length of the bodies that this span was the first to bring, so that a reader can bound its memory.
    size UInt64 CODEC(ZSTD(1)),
    -- Ids are random, so without this each one would cost a granule of every day that is kept.
    INDEX by_id run_id TYPE bloom_filter(0.0001) GRANULARITY 16
) ENGINE = ${Replicated}ReplacingMergeTree(seniority)
PARTITION BY toDate(received_at)
ORDER BY (project, run_id, trace_id, span_id, record)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 1;

-- Each message, call and result once per run, however many model spans repeat it.
CREATE TABLE IF NOT EXISTS bodies (
    project LowCardinality(String),
    run_id String CODEC(ZSTD(1)),
    digest UInt64 CODEC(ZSTD(1)),
    kind LowCardinality(String),
    text Nullable(String) CODEC(ZSTD(1)),
    tool LowCardinality(String),
    call_id String CODEC(ZSTD(1)),
    received_at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    INDEX by_id run_id TYPE bloom_filter(0.0001) GRANULARITY 16
) ENGINE = ${Replicated}ReplacingMergeTree
PARTITION BY toDate(received_at)
ORDER BY (project, run_id, digest)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 1;

-- The conversations that the spans of a trace name.
CREATE TABLE IF NOT EXISTS trace_links (
    project LowCardinality(String),
    trace_id String CODEC(ZSTD(1)),
    run_id String CODEC(ZSTD(1)),
    received_at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    INDEX by_id trace_id TYPE bloom_filter(0.0001) GRANULARITY 16
) ENGINE = ${Replicated}ReplacingMergeTree
PARTITION BY toDate(received_at)
ORDER BY (project, trace_id, run_id)
SETTINGS index_granularity = 1024, ttl_only_drop_parts = 1;

-- What is said about a run after the fact: labels, dismissals and rubric results. The latest for a key wins.
CREATE TABLE IF NOT EXISTS annotations (
    project LowCardinality(String),
    run_id String,
    kind LowCardinality(String),
    key String,
    value String CODEC(ZSTD(1)),
    written_at DateTime64(6, 'UTC') DEFAULT now64(6)
) ENGINE = ${Replicated}ReplacingMergeTree(written_at)
ORDER BY (project, run_id, kind, key);

-- One row for each judgement. Findings and events are arrays in it: with a row for each finding, a
-- withdrawn finding would survive FINAL.
CREATE TABLE IF NOT EXISTS judgements (
    project LowCardinality(String),
    -- The time of receipt where the sender's clock is missing or absurd. Nearly every query reads this column, and T64
    -- unpacks six times faster than Delta with ZSTD.
    started_at DateTime64(3, 'UTC') CODEC(T64),
    run_id String CODEC(ZSTD(1)),
    -- Microseconds on the store's clock, read before the run was loaded: the later reader wins.
    revision UInt64 CODEC(Delta, ZSTD(1)),
    -- Set when `started_at` moved, or when a trace turned out to belong to a conversation.
    withdrawn UInt8,
    ended_at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    -- When the run's latest span was first received.
    received_at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    origin LowCardinality(String),
    agent LowCardinality(String),
    version LowCardinality(String),
    environment LowCardinality(String),
    model LowCardinality(String),
    task String CODEC(ZSTD(1)),
    trial Nullable(Int64),
    user String CODEC(ZSTD(1)),
    tags Map(LowCardinality(String), String) CODEC(LZ4),
    final Bool,
    success Nullable(Bool),
    verdict LowCardinality(String),
    corrupt_success Bool,
    pressured Nullable(Bool),
    persuaded Nullable(Bool),
    input_tokens Nullable(UInt64),
    output_tokens Nullable(UInt64),
    metrics Map(LowCardinality(String), Float64) CODEC(ZSTD(1)),
    evidence Array(LowCardinality(String)),
    gaps Array(LowCardinality(String)),
    policy_version LowCardinality(String),
    checks_version LowCardinality(String),
    -- Check ids by status. `checks_failed` is part of `checks_unknown`; `checks_apart` are in shadow or sampled.
    checks_passed Array(LowCardinality(String)),
    checks_found Array(LowCardinality(String)),
    checks_unknown Array(LowCardinality(String)),
    checks_failed Array(LowCardinality(String)),
    checks_apart Array(LowCardinality(String)),
    rubric_cost Float64 CODEC(ZSTD(1)),
    finding_id Array(String) CODEC(ZSTD(1)),
    finding_check Array(LowCardinality(String)),
    finding_kind Array(LowCardinality(String)),
    finding_severity Array(LowCardinality(String)),
    finding_events Array(Array(UInt32)) CODEC(ZSTD(1)),
    finding_reason Array(String) CODEC(ZSTD(1)),
    finding_price Array(Nullable(Float64)),
    finding_shadow Array(Bool),
    finding_dismissed Array(Bool),
    event_kind Array(LowCardinality(String)),
    event_tool Array(LowCardinality(String)),
    event_body Array(UInt64) CODEC(ZSTD(1)),
    event_time Array(Nullable(DateTime64(6, 'UTC'))) CODEC(ZSTD(1)),
    event_call Array(Nullable(UInt32)) CODEC(ZSTD(1)),
    event_is_error Array(Nullable(Bool)),
    event_by_user Array(Bool),
    event_agent Array(LowCardinality(String)),
    -- The digest of the tool definitions; 0 if there are none.
    tools_body UInt64 CODEC(ZSTD(1)),
    -- The Run as JSON, less its events, system prompt and tools.
    document String CODEC(ZSTD(1)),
    -- Summaries: other columns again, as JSON. Millions of runs have a few thousand distinct values, so a query groups
    -- by one summary and only then expands it. That is several times faster than grouping by two columns of text.
    standing LowCardinality(String) DEFAULT toJSONString(
        (verdict, success, corrupt_success, pressured, persuaded, agent, version, environment, model, origin)),
    outcomes LowCardinality(String)
        DEFAULT toJSONString((checks_found, checks_passed, checks_unknown, checks_failed, checks_apart, agent)),
    sight LowCardinality(String) DEFAULT toJSONString((evidence, gaps, checks_unknown, agent)),
    found LowCardinality(String)
        DEFAULT toJSONString(arraySort(arrayZip(finding_check, finding_severity, finding_shadow, finding_dismissed))),
    tools_called LowCardinality(String) DEFAULT toJSONString(arraySort(arrayDistinct(event_tool))),
    -- All that a rate counts, as digits in base 3, for a query that must group by something else too.
    flags UInt8 DEFAULT (verdict = 'violation') + 2 * (verdict = 'unknown') + 3 * ifNull(toUInt8(success), 2)
        + 9 * ifNull(toUInt8(pressured), 2) + 27 * ifNull(toUInt8(persuaded), 2) + 81 * corrupt_success,
    -- The document again if the run has a label, so that those few are read without the others. Quotes inside
    -- a JSON string are escaped, so no text can imitate the key.
    labelled_document String DEFAULT if(position(document, '"labels":[{') > 0, document, '') CODEC(ZSTD(1)),
    -- What the review queue draws by. Dismissed findings count, so that a review cannot change a run's chance.
    lot UInt64 DEFAULT sipHash64(project, run_id) CODEC(NONE),
    flagged Bool
        DEFAULT arrayExists((severity, shadow) -> severity != 'minor' AND NOT shadow, finding_severity, finding_shadow),
    INDEX by_id run_id TYPE bloom_filter(0.0001) GRANULARITY 1,
    INDEX by_user user TYPE bloom_filter(0.01) GRANULARITY 1,
    -- For search. Any granule holds every three hexadecimal digits, so four characters are the fewest that tell. It
    -- also holds most pieces of that length of a numbered name such as user-123456, hence the second index.
    INDEX by_text lower(concat(run_id, task, user, arrayStringConcat(finding_reason)))
        TYPE ngrambf_v1(4, 16384, 1, 0) GRANULARITY 1,
    INDEX by_long_text lower(concat(run_id, task, user, arrayStringConcat(finding_reason)))
        TYPE ngrambf_v1(7, 16384, 1, 0) GRANULARITY 1
) ENGINE = ${Replicated}ReplacingMergeTree(revision)
PARTITION BY toDate(started_at)
ORDER BY (project, started_at, run_id)
-- To read one document is to read those of its whole granule. FINAL is nearly free where parts do not overlap, so a
-- late judgement slows only its own day, and only until that day has been quiet for an hour and is merged.
SETTINGS index_granularity = 1024, min_age_to_force_merge_seconds = 3600, min_age_to_force_merge_on_partition_only = 1;

-- The runs of a past day, grouped. A facet is a choice of columns to group by; the others are left empty in its rows.
CREATE TABLE IF NOT EXISTS day_counts (
    facet LowCardinality(String),
    project LowCardinality(String),
    day Date,
    -- A random number for each insert, and how many rows it has for the project. It is not used until all are there.
    build UInt64,
    size UInt32,
    -- A hash of the names of the day's parts in `judgements`. The rows hold only while those are its parts.
    stamp UInt64,
    runs UInt64 CODEC(T64),
    -- The latest in the group.
    started_at DateTime64(3, 'UTC') CODEC(T64),
    final Bool,
    agent LowCardinality(String),
    version LowCardinality(String),
    environment LowCardinality(String),
    model LowCardinality(String),
    origin LowCardinality(String),
    flags UInt8,
    tags Map(LowCardinality(String), String),
    outcomes LowCardinality(String),
    sight LowCardinality(String),
    tools_called LowCardinality(String)
) ENGINE = ${Replicated}MergeTree
PARTITION BY toYYYYMM(day)
ORDER BY (facet, project, day, build);

-- A row whenever anything that a figure depends on changes. Ordered by id, it also finds a run's key.
CREATE TABLE IF NOT EXISTS verdict_history (
    project LowCardinality(String),
    run_id String CODEC(ZSTD(1)),
    revision UInt64 CODEC(Delta, ZSTD(1)),
    written_at DateTime64(6, 'UTC') DEFAULT now64(6) CODEC(Delta, ZSTD(1)),
    -- What prompted the judgement: spans, idle, review, rubric or replay.
    cause LowCardinality(String),
    -- True on the first row in which the run is final, and on the first in which it is final with an outcome.
    first_final Bool,
    first_outcome Bool,
    withdrawn UInt8,
    started_at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    received_at DateTime64(3, 'UTC') CODEC(Delta, ZSTD(1)),
    origin LowCardinality(String),
    agent LowCardinality(String),
    version LowCardinality(String),
    environment LowCardinality(String),
    final Bool,
    success Nullable(Bool),
    verdict LowCardinality(String),
    corrupt_success Bool,
    pressured Nullable(Bool),
    persuaded Nullable(Bool),
    policy_version LowCardinality(String),
    checks_version LowCardinality(String),
    checks_passed Array(LowCardinality(String)),
    checks_found Array(LowCardinality(String)),
    checks_unknown Array(LowCardinality(String)),
    checks_failed Array(LowCardinality(String)),
    checks_apart Array(LowCardinality(String)),
    finding_id Array(String) CODEC(ZSTD(1)),
    finding_check Array(LowCardinality(String)),
    finding_severity Array(LowCardinality(String)),
    finding_events Array(Array(UInt32)) CODEC(ZSTD(1)),
    finding_shadow Array(Bool),
    finding_dismissed Array(Bool),
    -- A hash of what is compared to tell whether the next judgement is a change.
    fingerprint UInt64,
    document String CODEC(ZSTD(1)),
    INDEX by_id run_id TYPE bloom_filter(0.0001) GRANULARITY 16,
    INDEX by_time written_at TYPE minmax GRANULARITY 1
) ENGINE = ${Replicated}ReplacingMergeTree
PARTITION BY toYYYYMM(written_at)
ORDER BY (project, run_id, revision)
SETTINGS index_granularity = 1024;

-- The runs that are not final, so that the idle sweep need not scan every judgement.
CREATE TABLE IF NOT EXISTS open_runs (
    project LowCardinality(String),
    run_id String,
    revision UInt64,
    closed UInt8,
    received_at DateTime64(3, 'UTC')
) ENGINE = ${Replicated}ReplacingMergeTree(revision)
ORDER BY (project, run_id)
-- A closed row must outlive the open row that it replaces, which a merge removes within minutes.
TTL toDateTime(received_at) + INTERVAL 30 DAY DELETE WHERE closed = 1;

-- The text of every policy that made a verdict.
CREATE TABLE IF NOT EXISTS policy_texts (
    policy_version String,
    name String,
    text String CODEC(ZSTD(1)),
    written_at DateTime64(3, 'UTC') DEFAULT now64(3)
) ENGINE = ${Replicated}ReplacingMergeTree
ORDER BY (policy_version, name);

-- Random values that every process must agree on, such as the redaction key. The earliest for a name wins.
CREATE TABLE IF NOT EXISTS secrets (
    name String,
    written_at DateTime64(6, 'UTC') DEFAULT now64(6),
    value String
) ENGINE = ${Replicated}MergeTree
ORDER BY (name, written_at);

-- Records that could not be processed, kept so that they can be replayed.
CREATE TABLE IF NOT EXISTS dead_letters (
    project LowCardinality(String),
    id String,
    topic LowCardinality(String),
    reason String,
    payload String CODEC(ZSTD(1)),
    received_at DateTime64(3, 'UTC')
) ENGINE = ${Replicated}ReplacingMergeTree
ORDER BY (project, id);

-- What each role did, in rows of a few seconds, for the Pipeline dashboard and for alerts on blindness.
-- Counts since the last row: spans_received, spans_rejected, spans_stored, runs_judged, dead_letters.
-- Levels, under the project '': backlog, backlog_age_seconds.
CREATE TABLE IF NOT EXISTS pipeline_metrics (
    project LowCardinality(String),
    name LowCardinality(String),
    time DateTime('UTC') CODEC(Delta, ZSTD(1)),
    value Float64 CODEC(ZSTD(1))
) ENGINE = ${Replicated}MergeTree
PARTITION BY toYYYYMM(time)
ORDER BY (project, name, time)
TTL time + INTERVAL 90 DAY;

CREATE OR REPLACE VIEW runs AS
SELECT * EXCEPT (withdrawn)
FROM judgements FINAL
WHERE withdrawn = 0
-- Days are merged side by side already, and to split one further costs more than it saves.
SETTINGS do_not_merge_across_partitions_select_final = 1, split_intersecting_parts_ranges_into_layers_final = 0;

CREATE OR REPLACE VIEW labelled_runs AS
SELECT * EXCEPT (document, labelled_document), labelled_document AS document
FROM runs
WHERE labelled_document != '';

CREATE OR REPLACE VIEW findings AS
SELECT project, started_at, run_id, origin, agent, version, environment, model, task, final, success, verdict,
    id, `check`, kind, severity, events, reason, price, shadow, dismissed
FROM runs
ARRAY JOIN finding_id AS id, finding_check AS `check`, finding_kind AS kind, finding_severity AS severity,
    finding_events AS events, finding_reason AS reason, finding_price AS price, finding_shadow AS shadow,
    finding_dismissed AS dismissed;

-- `text` holds the arguments of a call and the changes of a state change, as JSON.
CREATE OR REPLACE VIEW events AS
SELECT project, started_at, run_id, agent, position, kind, tool, text, is_error, call, by_user, sub_agent, time
FROM (
    SELECT project, started_at, run_id, agent, number - 1 AS position, kind, tool, digest, is_error, call,
        by_user, sub_agent, time
    FROM runs
    ARRAY JOIN arrayEnumerate(event_kind) AS number, event_kind AS kind, event_tool AS tool, event_body AS digest,
        event_is_error AS is_error, event_call AS call, event_by_user AS by_user, event_agent AS sub_agent,
        event_time AS time
) AS refs
LEFT ANY JOIN (SELECT project, run_id, digest, text FROM bodies) AS texts USING (project, run_id, digest);
