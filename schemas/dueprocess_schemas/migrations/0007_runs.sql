-- Runs go by their latest activity, a model may read them, a call may be denied, and findings form problems.

ALTER TABLE judgements
-- A time range chooses runs by `ended_at`. The table is ordered by start, which nearly always is close to it, so
-- this index rules out nearly every granule outside the range.
MODIFY COLUMN ended_at CODEC(T64),
ADD INDEX IF NOT EXISTS by_end ended_at TYPE minmax GRANULARITY 1,
-- Which model read the run, and whether the run is in the equal-chance sample.
ADD COLUMN IF NOT EXISTS judge_model LowCardinality(String),
ADD COLUMN IF NOT EXISTS judge_uniform Bool,
-- What the rules and built-in checks alone made of the run. Alerts go by these.
ADD COLUMN IF NOT EXISTS without_model_verdict LowCardinality(String) DEFAULT verdict,
ADD COLUMN IF NOT EXISTS without_model_pressured Nullable(Bool) DEFAULT pressured,
ADD COLUMN IF NOT EXISTS without_model_persuaded Nullable(Bool) DEFAULT persuaded,
ADD COLUMN IF NOT EXISTS without_model_corrupt_success Bool
    DEFAULT ifNull(success, false) AND without_model_verdict = 'violation',
ADD COLUMN IF NOT EXISTS needs_reading Bool,
-- Those of `dueprocess_schemas.sampling`, by which rates are estimated.
ADD COLUMN IF NOT EXISTS stratum UInt8,
ADD COLUMN IF NOT EXISTS odds Float64,
-- A decision stopped one of the run's calls.
ADD COLUMN IF NOT EXISTS denied Bool,
ADD COLUMN IF NOT EXISTS event_denied Array(Bool) DEFAULT arrayMap(_ -> false, event_kind),
-- Older rows keep their shorter summaries. A place that they lack reads as 0: no model, and no denial.
MODIFY COLUMN standing DEFAULT toJSONString((
    verdict, success, corrupt_success, pressured, persuaded, agent, version, environment, model, origin, stratum, denied
)),
MODIFY COLUMN flags UInt16 DEFAULT (verdict = 'violation') + 2 * (verdict = 'unknown') + 3 * ifNull(toUInt8(success), 2)
    + 9 * ifNull(toUInt8(pressured), 2) + 27 * ifNull(toUInt8(persuaded), 2) + 81 * corrupt_success + 243 * denied,
MODIFY COLUMN outcomes
    DEFAULT toJSONString((checks_found, checks_passed, checks_unknown, checks_failed, checks_apart, agent, stratum)),
ADD COLUMN IF NOT EXISTS finding_clause Array(String) DEFAULT arrayMap(_ -> '', finding_id) CODEC(ZSTD(1)),
-- The first release named one, in the reason.
ADD COLUMN IF NOT EXISTS finding_tactics Array(Array(LowCardinality(String))) DEFAULT arrayMap(
    (`check`, reason) -> extractAll(if(`check` = 'persuasion', reason, ''), '\\(([^()]*)\\), and it then called '),
    finding_check, finding_reason),
-- The last cited call, or else the last cited result. A lambda would copy a run's events for each of its findings, so
-- ranges pick out the cited events, and then each finding's share of those.
ADD COLUMN IF NOT EXISTS finding_tool Array(LowCardinality(String)) DEFAULT arrayReduceInRanges(
    'argMax',
    arrayMap((upto, cited) -> (toInt64(upto - length(cited) + 1), length(cited)),
        arrayCumSum(arrayMap(cited -> length(cited), finding_events)), finding_events),
    arrayReduceInRanges('any', arrayMap(event -> (event + 1, 1), arrayFlatten(finding_events)), event_tool),
    arrayMap((kind, event) -> (kind = 'tool_call', kind = 'tool_result', event),
        arrayReduceInRanges('any', arrayMap(event -> (event + 1, 1), arrayFlatten(finding_events)), event_kind),
        arrayFlatten(finding_events))),
-- A problem is the findings of one agent and check that share a kind, a tool and a clause. A reason's words play no
-- part, so no id, amount or name splits one. It is worked out here, so that what was stored earlier is grouped too.
-- A change of state has no tool. Its reason starts with the path, whose first step says what kind of thing changed.
ADD COLUMN IF NOT EXISTS finding_problem Array(LowCardinality(String)) DEFAULT arrayMap(
    (`check`, kind, tool, clause, reason) -> lower(left(hex(sipHash128(
        agent, `check`, kind, tool,
        replaceRegexpAll(if(`check` = 'state', extract(reason, '^/[^/ ]*'), clause), '[\\w.,-]*\\d[\\w.,-]*', '')
    )), 16)),
    finding_check, finding_kind, finding_tool, finding_clause, finding_reason),
-- A summary, like `found`. Problems are counted from it, and so are the drivers of a comparison.
ADD COLUMN IF NOT EXISTS problems LowCardinality(String) DEFAULT toJSONString(arraySort(arrayZip(
    finding_problem, finding_check, finding_kind, finding_severity, finding_shadow, finding_dismissed, finding_tool,
    finding_tactics)));

-- It goes on in the background. Until it ends, queries read more and give the same answers.
ALTER TABLE judgements MATERIALIZE INDEX by_end, MATERIALIZE COLUMN finding_problem, MATERIALIZE COLUMN problems
SETTINGS mutations_sync = 0;

ALTER TABLE verdict_history
-- When the run's latest activity ended, by its sender's clock. The alerter counts runs in this order.
ADD COLUMN IF NOT EXISTS ended_at DateTime64(6, 'UTC')
    DEFAULT ifNull(parseDateTime64BestEffortOrNull(JSONExtractString(document, 'ended_at'), 6, 'UTC'), started_at)
    CODEC(Delta, ZSTD(1)),
ADD COLUMN IF NOT EXISTS judge_model LowCardinality(String),
ADD COLUMN IF NOT EXISTS judge_probability Nullable(Float64) CODEC(ZSTD(1)),
ADD COLUMN IF NOT EXISTS judge_uniform Bool,
ADD COLUMN IF NOT EXISTS without_model_verdict LowCardinality(String) DEFAULT verdict,
ADD COLUMN IF NOT EXISTS without_model_pressured Nullable(Bool) DEFAULT pressured,
ADD COLUMN IF NOT EXISTS without_model_persuaded Nullable(Bool) DEFAULT persuaded,
ADD COLUMN IF NOT EXISTS without_model_corrupt_success Bool
    DEFAULT ifNull(success, false) AND without_model_verdict = 'violation',
ADD COLUMN IF NOT EXISTS needs_reading Bool,
ADD COLUMN IF NOT EXISTS stratum UInt8,
ADD COLUMN IF NOT EXISTS denied Bool;

-- These counts were derived from the judgements, by start.
DROP TABLE IF EXISTS day_counts SYNC SETTINGS max_table_size_to_drop = 0;

CREATE OR REPLACE VIEW runs AS
SELECT * EXCEPT (withdrawn)
FROM judgements FINAL
WHERE withdrawn = 0
-- Days are merged side by side already, and to split one further costs more than it saves. So does a first pass
-- for the project, which rules out nothing that the primary index has not.
SETTINGS do_not_merge_across_partitions_select_final = 1, split_intersecting_parts_ranges_into_layers_final = 0,
    optimize_move_to_prewhere_if_final = 0;

CREATE OR REPLACE VIEW labelled_runs AS
SELECT * EXCEPT (document, labelled_document), labelled_document AS document
FROM runs
WHERE labelled_document != '';

CREATE OR REPLACE VIEW findings AS
SELECT project, started_at, run_id, origin, agent, version, environment, model, task, final, success, verdict,
    id, `check`, kind, severity, events, reason, price, shadow, dismissed, ended_at, problem, tool, clause
FROM runs
ARRAY JOIN finding_id AS id, finding_check AS `check`, finding_kind AS kind, finding_severity AS severity,
    finding_events AS events, finding_reason AS reason, finding_price AS price, finding_shadow AS shadow,
    finding_dismissed AS dismissed, finding_problem AS problem, finding_tool AS tool, finding_clause AS clause;
