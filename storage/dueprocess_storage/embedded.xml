<!-- ClickHouse's settings for the store that runs inside the service. -->
<clickhouse>
    <mark_cache_size>67108864</mark_cache_size>
    <index_mark_cache_size>16777216</index_mark_cache_size>
    <uncompressed_cache_size>0</uncompressed_cache_size>
    <query_condition_cache_size>16777216</query_condition_cache_size>
    <background_pool_size>2</background_pool_size>
    <background_merges_mutations_concurrency_ratio>16</background_merges_mutations_concurrency_ratio>
    <background_schedule_pool_size>4</background_schedule_pool_size>
    <!-- By default it looks at its memory twenty times a second, which is a third of an idle store's work. -->
    <memory_worker_period_ms>500</memory_worker_period_ms>
    <merge_tree>
        <!-- An offset is committed after an insert returns, so the insert must be on the disk by then. -->
        <fsync_after_insert>1</fsync_after_insert>
        <fsync_part_directory>1</fsync_part_directory>
        <min_rows_to_fsync_after_merge>1</min_rows_to_fsync_after_merge>
        <!-- Merged parts are synced, so the parts that they replace need not wait on the disk. -->
        <old_parts_lifetime>1</old_parts_lifetime>
        <cleanup_delay_period>5</cleanup_delay_period>
        <max_cleanup_delay_period>30</max_cleanup_delay_period>
        <!-- A merge holds a block of every part that it reads, and a buffer for every column that it writes. -->
        <max_parts_to_merge_at_once>12</max_parts_to_merge_at_once>
        <merge_max_block_size>1024</merge_max_block_size>
        <max_compress_block_size>131072</max_compress_block_size>
        <!-- Judgements have wide rows, so far sooner than by default they are merged a column at a time. -->
        <vertical_merge_algorithm_min_rows_to_activate>2048</vertical_merge_algorithm_min_rows_to_activate>
        <min_columns_to_activate_adaptive_write_buffer>1</min_columns_to_activate_adaptive_write_buffer>
    </merge_tree>
</clickhouse>
