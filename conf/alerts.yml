# Prometheus alerting rules. docs/operations.md says what to do about each.
groups:
  - name: rocketmq
    rules:
      - alert: RocketMQNoMaster
        expr: max by (cluster, node_id) (rocketmq_broker_role{role="master"}) == 0
        for: 1m
      - alert: RocketMQStoreFailed
        expr: rocketmq_storage_up == 0
      - alert: RocketMQDiskFilling
        expr: >-
          rocketmq_storage_disk_free_bytes / rocketmq_storage_disk_total_bytes < 0.15
          or predict_linear(rocketmq_storage_disk_free_bytes[1h], 6 * 3600) < 0
        for: 10m
      - alert: RocketMQDiskFull
        expr: rocketmq_storage_disk_free_bytes < rocketmq_storage_disk_floor_bytes
      - alert: RocketMQTierAway
        expr: rocketmq_storage_tier_up == 0
        for: 10m
      - alert: RocketMQSendsSlow
        expr: >-
          histogram_quantile(0.99, sum by (cluster, node_id, le) (rate(
            rocketmq_rpc_latency_milliseconds_bucket{request_code=~"send.*"}[5m]))) > 100
        for: 10m
      - alert: RocketMQSendsRefused
        expr: >-
          sum by (cluster, node_id, response_code) (rate(
            rocketmq_rpc_latency_milliseconds_count{request_code=~"send.*", response_code!~"success|ok"}[5m])) > 0
        for: 5m
      - alert: RocketMQConsumerBehind
        expr: rocketmq_consumer_lag_latency_milliseconds{is_system="false"} > 600000
        for: 5m
      - alert: RocketMQDeadLetters
        expr: increase(rocketmq_send_to_dlq_messages_total[10m]) > 0
      - alert: RocketMQTransactionsStuck
        expr: >-
          rocketmq_half_messages > 0
          and increase(rocketmq_commit_messages_total[5m]) + increase(rocketmq_rollback_messages_total[5m]) == 0
        for: 1m
      - alert: RocketMQTimersLate
        expr: rocketmq_timer_dequeue_latency_milliseconds > 5000
        for: 2m
      - alert: RocketMQReplicaOutOfSync
        expr: rocketmq_replica_in_sync == 0
        for: 5m
