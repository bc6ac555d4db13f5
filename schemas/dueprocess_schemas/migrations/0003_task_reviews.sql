-- What reviewers made of a task. Rows are only added, so that a report on a past date sees the reviews of that date.
CREATE TABLE IF NOT EXISTS task_reviews (
    project LowCardinality(String),
    time DateTime64(6, 'UTC'),
    -- Empty for the task of that name in any suite.
    suite String,
    task String,
    flaw LowCardinality(String),
    note String,
    reviewer String
) ENGINE = ${Replicated}ReplacingMergeTree
ORDER BY (project, time, suite, task);
