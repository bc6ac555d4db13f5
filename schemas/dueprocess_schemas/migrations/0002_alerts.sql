-- All that the alerter knows. It is one table with one partition so that a single insert saves, or fails to
-- save, its place in the history together with the baselines, the alerts and what is still to be delivered.
CREATE TABLE IF NOT EXISTS alerter_state (
    project LowCardinality(String),
    -- claim, cursor, watch, agent, alert or outbox.
    kind LowCardinality(String),
    key String,
    -- The microsecond at which an alerter took over, plus its saves since: one that was replaced always loses.
    revision UInt64,
    -- JSON. Empty once the thing is gone.
    value String CODEC(ZSTD(1)),
    written_at DateTime64(6, 'UTC') DEFAULT now64(6)
) ENGINE = ${Replicated}ReplacingMergeTree(revision)
ORDER BY (project, kind, key)
SETTINGS index_granularity = 256;

-- What people ask of the alerter: silences, and that an alert be resolved. The latest row for an id wins.
CREATE TABLE IF NOT EXISTS alerter_requests (
    project LowCardinality(String),
    -- silence or resolve.
    kind LowCardinality(String),
    id String,
    until DateTime64(6, 'UTC'),
    value String,
    written_at DateTime64(6, 'UTC') DEFAULT now64(6)
) ENGINE = ${Replicated}ReplacingMergeTree(written_at)
ORDER BY (project, kind, id);

-- An alert about the whole service has the project ''. `document` is the alert as the API gives it.
CREATE OR REPLACE VIEW alerts AS
SELECT project, key AS id,
    JSONExtractString(value, 'rate') AS rate,
    JSONExtractString(value, 'agent') AS agent,
    JSONExtractString(value, 'environment') AS environment,
    JSONExtractString(value, 'state') AS state,
    JSONExtractString(value, 'severity') AS severity,
    JSONExtractString(value, 'summary') AS summary,
    JSONExtractString(value, 'part_of') AS part_of,
    parseDateTime64BestEffortOrZero(JSONExtractString(value, 'started_at'), 3, 'UTC') AS started_at,
    parseDateTime64BestEffortOrNull(JSONExtractString(value, 'resolved_at'), 3, 'UTC') AS resolved_at,
    value AS document
FROM alerter_state FINAL
WHERE kind = 'alert';
