-- Grafana's read-only user, for a server whose users are managed by SQL. grafana-user.xml makes the same one.
--   clickhouse-client --database dueprocess --param_password "$GRAFANA_CLICKHOUSE_PASSWORD" < grafana-user.sql
-- The server needs access_control_improvements.settings_constraints_replace_previous.

-- The plugin's client sets the last two itself, which a read-only user may do only like this.
CREATE USER OR REPLACE grafana IDENTIFIED WITH sha256_password BY {password:String}
SETTINGS readonly = 1, enable_http_compression = 1, max_execution_time = 60 MIN 1 MAX 120 CHANGEABLE_IN_READONLY;

-- A view is read with its reader's rights, so the tables behind the views are here too.
GRANT SELECT ON runs TO grafana;
GRANT SELECT ON findings TO grafana;
GRANT SELECT ON events TO grafana;
GRANT SELECT ON alerts TO grafana;
GRANT SELECT ON labelled_runs TO grafana;
GRANT SELECT ON judgements TO grafana;
GRANT SELECT ON bodies TO grafana;
GRANT SELECT ON alerter_state TO grafana;
GRANT SELECT ON pipeline_metrics TO grafana;
GRANT SELECT ON rubric_spending TO grafana;
