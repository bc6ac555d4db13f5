<!-- ClickHouse's settings for the store that runs inside the service. -->
<clickhouse>
    <mark_cache_size>67108864</mark_cache_size>
    <index_mark_cache_size>16777216</index_mark_cache_size>
    <uncompressed_cache_size>0</uncompressed_cache_size>
    <background_pool_size>2</background_pool_size>
    <background_merges_mutations_concurrency_ratio>16</background_merges_mutations_concurrency_ratio>
    <background_schedule_pool_size>4</background_schedule_pool_size>
    <merge_tree>
        <!-- An offset is committed after an insert returns, so the insert must be on the disk by then. -->
        <fsync_after_insert>1</fsync_after_insert>
        <fsync_part_directory>1</fsync_part_directory>
        <min_rows_to_fsync_after_merge>1</min_rows_to_fsync_after_merge>
        <!-- Merged parts are synced, so the parts that they replace need not wait on the disk. -->
        <old_parts_lifetime>1</old_parts_lifetime>
        <cleanup_delay_period>5</cleanup_delay_period>
        <max_cleanup_delay_period>30</max_cleanup_delay_period>
    </merge_tree>
</clickhouse>
