# An OpenTelemetry Collector (0.165) that produces to Dueprocess's topics, in place of the receiver role.
#
#   DUEPROCESS_KAFKA=kafka:9092 otelcol-contrib --config deploy/otel-collector.yaml
#
# It asks for no key, and all that it takes goes to one project. docs/deploy.md lists the variables.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_ADDRESS:-127.0.0.1:4317}
        max_recv_msg_size_mib: 64
      http:
        endpoint: ${env:OTLP_HTTP_ADDRESS:-127.0.0.1:4318}
        max_request_body_size: 67108864

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024

exporters:
  kafka:
    brokers: ${env:DUEPROCESS_KAFKA}
    traces:
      topic: ${env:DUEPROCESS_KAFKA_PREFIX:-}otlp_spans
      encoding: otlp_proto
    logs:
      topic: ${env:DUEPROCESS_KAFKA_PREFIX:-}otlp_logs
      encoding: otlp_proto
    record_headers:
      - name: dueprocess-project
        value: ${env:DUEPROCESS_PROJECT:-default}
    # Any writer may take any span, so records need no key, and the writers get equal shares.
    record_partitioner:
      round_robin: {}
    producer:
      required_acks: -1 # all replicas in sync; the default is the leader alone
      compression: zstd
      # What the topics take when Dueprocess creates them. The default refuses a batch of 100 model calls.
      max_message_bytes: 20971520
      # A topic that the broker made would have its 1 MB limit and the producer's clock.
      allow_auto_topic_creation: false
    sending_queue:
      # Answer the sender only once Kafka has its spans, so that a Collector that dies loses none.
      wait_for_result: true
      sizer: bytes
      queue_size: 268435456
      batch:
        sizer: bytes
        min_size: 1000000
        flush_timeout: 20ms
        # A request is split by bytes to fit a record. One span that is larger than this is refused.
        max_size: 20000000
    # A failure reaches the sender within its own ten seconds, and the sender retries.
    timeout: 8s
    retry_on_failure:
      enabled: false

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [kafka]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [kafka]
