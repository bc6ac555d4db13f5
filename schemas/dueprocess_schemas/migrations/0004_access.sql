-- A revoked key keeps its row, so that a service that once had a key never opens again.
CREATE TABLE IF NOT EXISTS keys (
    project LowCardinality(String),
    id String,
    name String,
    role LowCardinality(String),
    -- The key is 256 random bits, so a fast hash with no salt is enough.
    digest String,
    created_at DateTime64(6, 'UTC'),
    -- The version: whatever the order of writes, a revocation wins.
    revoked UInt8
) ENGINE = ${Replicated}ReplacingMergeTree(revoked)
ORDER BY (project, id);

-- Who reviewed, exported, erased or changed keys. Entries do not expire.
CREATE TABLE IF NOT EXISTS access_log (
    project LowCardinality(String),
    time DateTime64(6, 'UTC'),
    who String,
    -- How `who` was known. Names of keys need not be unique, so this holds the key's id.
    via String,
    action LowCardinality(String),
    detail String,
    -- Apart from `detail`, so that an erasure can take a run's id out and leave the entry.
    runs Array(String)
) ENGINE = ${Replicated}MergeTree
ORDER BY (project, time);
