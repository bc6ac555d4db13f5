-- What the rubric workers have booked, for the daily limits. A call is booked at its estimate before it is made, and a
-- later row corrects that, so only sums mean anything. There is one bill, so there is no project.
CREATE TABLE IF NOT EXISTS rubric_spending (
    time DateTime64(6, 'UTC') DEFAULT now64(6) CODEC(Delta, ZSTD(1)),
    calls Int8,
    cost Float64 CODEC(ZSTD(1)),
    -- A replicated table drops an insert that equals a recent one.
    nonce UInt32
) ENGINE = ${Replicated}MergeTree
PARTITION BY toYYYYMM(time)
ORDER BY time
TTL toDateTime(time) + INTERVAL 400 DAY;
