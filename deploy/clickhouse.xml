<!-- Server settings for /etc/clickhouse-server/config.d/. Compose mounts them; give them to your own server too. -->
<clickhouse>
    <merge_tree>
        <!-- An offset is committed after an insert returns, so the insert must be on the disk by then. -->
        <fsync_after_insert>1</fsync_after_insert>
        <fsync_part_directory>1</fsync_part_directory>
        <min_rows_to_fsync_after_merge>1</min_rows_to_fsync_after_merge>
    </merge_tree>

    <!-- Lets Grafana's read-only user set its own time limit. -->
    <access_control_improvements>
        <settings_constraints_replace_previous>true</settings_constraints_replace_previous>
    </access_control_improvements>

    <!-- At the default level the files hold every query, with the ids of runs and users. -->
    <logger>
        <level>warning</level>
        <size>50M</size>
        <count>3</count>
    </logger>
    <send_crash_reports>
        <enabled>false</enabled>
    </send_crash_reports>

    <!-- Left alone, ClickHouse's own log tables grow for ever, and keep the text of queries past an erasure. -->
    <aggregated_zookeeper_log remove="remove"/>
    <asynchronous_insert_log remove="remove"/>
    <asynchronous_metric_log remove="remove"/>
    <azure_queue_log remove="remove"/>
    <background_schedule_pool_log remove="remove"/>
    <backup_log remove="remove"/>
    <blob_storage_log remove="remove"/>
    <crash_log remove="remove"/>
    <delta_lake_metadata_log remove="remove"/>
    <error_log remove="remove"/>
    <histogram_metric_log remove="remove"/>
    <iceberg_metadata_log remove="remove"/>
    <instrumentation_trace_log remove="remove"/>
    <latency_log remove="remove"/>
    <metric_log remove="remove"/>
    <opentelemetry_span_log remove="remove"/>
    <part_log remove="remove"/>
    <predicate_statistics_log remove="remove"/>
    <processors_profile_log remove="remove"/>
    <query_log remove="remove"/>
    <query_metric_log remove="remove"/>
    <query_thread_log remove="remove"/>
    <query_views_log remove="remove"/>
    <s3queue_log remove="remove"/>
    <session_log remove="remove"/>
    <text_log remove="remove"/>
    <trace_log remove="remove"/>
    <zookeeper_connection_log remove="remove"/>
    <zookeeper_log remove="remove"/>
</clickhouse>
