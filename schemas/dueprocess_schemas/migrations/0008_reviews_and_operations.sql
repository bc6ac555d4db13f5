-- The console's sessions that were ended early, as hashes of their cookies. A cookie lasts 12 hours.
CREATE TABLE IF NOT EXISTS ended_sessions (
    id String,
    written_at DateTime('UTC') DEFAULT now()
) ENGINE = ${Replicated}ReplacingMergeTree
ORDER BY id
TTL written_at + INTERVAL 2 DAY;

-- What reviewers did about a problem. Rows are only added. The problem is a hash, so no text of a run is here.
CREATE TABLE IF NOT EXISTS problem_reviews (
    project LowCardinality(String),
    problem String,
    time DateTime64(6, 'UTC'),
    action LowCardinality(String),
    note Nullable(String),
    `by` String,
    who Nullable(String),
    via Nullable(String)
) ENGINE = ${Replicated}MergeTree
ORDER BY (project, problem, time);

-- Whose key made the review, as in the access log. `reviewer` is only the name that was given.
ALTER TABLE task_reviews ADD COLUMN IF NOT EXISTS who String, ADD COLUMN IF NOT EXISTS via String;

-- A label is now stored under the key that made it. For an older one, that is the key of the entry that the access log
-- got just before it. One insert writes the label anew and takes the old row back.
INSERT INTO annotations (project, run_id, kind, key, value, written_at)
SELECT project, run_id, 'label', row.1, row.2, written_at + toIntervalMicrosecond(1)
FROM (
    SELECT project, run_id, written_at, [
        (key, ''),
        (
            hex(concat(key, '\n', who, '\n', via)),
            concat(left(value, -1), ',"who":', toJSONString(who), ',"via":', toJSONString(via), '}')
        )
    ] AS rows
    FROM (SELECT * FROM annotations FINAL WHERE kind = 'label' AND value != '' AND position(key, '\n') > 0) AS labels
    ASOF JOIN (SELECT project, arrayJoin(runs) AS run_id, time, who, via FROM access_log WHERE action = 'label') AS entries
    ON labels.project = entries.project AND labels.run_id = entries.run_id AND labels.written_at >= entries.time
    WHERE via != 'open'
)
ARRAY JOIN rows AS row;

-- Imports that are still on the stream were taken before receivers signed them. A new store has no secret yet.
INSERT INTO secrets (name, value) SELECT 'unsigned-until', '' FROM secrets LIMIT 1;

-- Why a request is not done yet. Its stage 3 is reached once the stream's files have had time to close.
ALTER TABLE erasures ADD COLUMN IF NOT EXISTS reason String;

-- Without this, finding a user's spans would parse every span that is kept.
ALTER TABLE spans ADD INDEX IF NOT EXISTS by_user
if(JSONHas(facts, 'header'), JSONExtractString(facts, 'header', 'user'), JSONExtractString(facts, 'user'))
TYPE bloom_filter(0.001) GRANULARITY 16;

-- How far each partition of the stream is accounted for. Every process looks, so a row is inserted with its partition
-- and step as the deduplication token: of those who saw the same loss, only the first gets its row in.
CREATE TABLE IF NOT EXISTS expired_records (
    partition String,
    step UInt64,
    -- Each record before this offset was processed, or is counted in `records`, or is older than the deployment.
    upto Int64,
    records UInt64,
    -- The process that wrote the row, and so is the one to report it.
    process String
) ENGINE = ${Replicated}MergeTree
ORDER BY (partition, step)
SETTINGS non_replicated_deduplication_window = 1000;

-- The runs that were offered to the model, read or not. The budget is spread over the day by their rate.
ALTER TABLE rubric_spending ADD COLUMN IF NOT EXISTS runs UInt32 DEFAULT 0;
