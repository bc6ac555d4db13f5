-- What has been erased, as hashes, so that it is dropped if it comes again. Rows are never merged or removed,
-- which lets a process tell by their count that its copy is current.
CREATE TABLE IF NOT EXISTS erased (
    project LowCardinality(String),
    mark String
) ENGINE = ${Replicated}MergeTree
ORDER BY (project, mark);

-- Each request to erase, so that one that a crash cut short is finished.
CREATE TABLE IF NOT EXISTS erasures (
    project LowCardinality(String),
    id String,
    -- 0 requested, 1 done, 2 checked again.
    stage UInt8,
    written_at DateTime64(3, 'UTC') DEFAULT now64(3)
) ENGINE = ${Replicated}ReplacingMergeTree(stage)
ORDER BY (project, id);

-- For how many days `bodies` and `verdicts` are kept; 0 is for ever. The latest row for a kind wins.
CREATE TABLE IF NOT EXISTS retention (
    kind String,
    days UInt32,
    written_at DateTime64(6, 'UTC') DEFAULT now64(6)
) ENGINE = ${Replicated}ReplacingMergeTree(written_at)
ORDER BY kind;

-- When the earliest span behind the judgement was received. Once that span has expired, the run is frozen.
ALTER TABLE verdict_history
ADD COLUMN IF NOT EXISTS first_received_at DateTime64(3, 'UTC') DEFAULT received_at CODEC(Delta, ZSTD(1));
