<!--
Grafana's read-only user, for /etc/clickhouse-server/users.d/. grafana-user.sql makes the same one by SQL.
The server needs access_control_improvements/settings_constraints_replace_previous, and the password in its environment.
-->
<clickhouse>
    <profiles>
        <grafana>
            <readonly>1</readonly>
            <!-- The plugin's client sets these two itself, which a read-only user may do only like this. -->
            <enable_http_compression>1</enable_http_compression>
            <max_execution_time>60</max_execution_time>
            <constraints>
                <max_execution_time>
                    <min>1</min>
                    <max>120</max>
                    <changeable_in_readonly/>
                </max_execution_time>
            </constraints>
        </grafana>
    </profiles>
    <users>
        <grafana>
            <password from_env="GRAFANA_CLICKHOUSE_PASSWORD"/>
            <networks>
                <ip>::/0</ip>
            </networks>
            <profile>grafana</profile>
            <!-- A view is read with its reader's rights, so the tables behind the views are here too. -->
            <grants>
                <query>GRANT SELECT ON dueprocess.runs</query>
                <query>GRANT SELECT ON dueprocess.findings</query>
                <query>GRANT SELECT ON dueprocess.events</query>
                <query>GRANT SELECT ON dueprocess.alerts</query>
                <query>GRANT SELECT ON dueprocess.labelled_runs</query>
                <query>GRANT SELECT ON dueprocess.judgements</query>
                <query>GRANT SELECT ON dueprocess.bodies</query>
                <query>GRANT SELECT ON dueprocess.alerter_state</query>
                <query>GRANT SELECT ON dueprocess.pipeline_metrics</query>
                <query>GRANT SELECT ON dueprocess.rubric_spending</query>
            </grants>
        </grafana>
    </users>
</clickhouse>
