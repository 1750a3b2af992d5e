groups:
  - name: mqgateway
    rules:
      - alert: GatewayLostQueuedMessages
        # A series appears with its first loss, which increase() alone would miss.
        expr: |
          increase(gateway_queued_lost_total[10m]) > 0
          or (gateway_queued_lost_total > 0 unless gateway_queued_lost_total offset 10m)
        labels: { severity: critical }
        annotations:
          summary: Messages to {{ $labels.topic }} were answered as queued, and then failed or stayed unknown.

      - alert: GatewaySendsFailing
        expr: |
          sum by (job, topic) (rate(gateway_messages_total{outcome!="stored", code!~"invalid_request|too_large|topic_paused|unauthorized|forbidden|rate_limited"}[5m]))
          / sum by (job, topic) (rate(gateway_messages_total[5m])) > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the messages to {{ $labels.topic }} are not stored. Run gateway doctor."

      - alert: GatewayMemoryFull
        # A batch that is refused unread counts as one message, so the ratio above can miss it.
        expr: rate(gateway_messages_total{code="memory_full"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Requests to {{ $labels.topic }} keep being refused because memory is full. Look for a slow broker, or raise --max-pending-bytes.

      - alert: GatewayMessagesStuck
        expr: gateway_oldest_pending_seconds > 5
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Messages to {{ $labels.topic }} wait for over 5 s. The status page shows on which broker.

      - alert: GatewayRouteStale
        expr: gateway_route_age_seconds > 300
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: No NameServer has confirmed the route of {{ $labels.topic }} for 5 minutes. Sends go on, but changes are missed.

      - alert: GatewayRedisDown
        expr: gateway_redis_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot write to Redis, so idempotency keys, pauses and cut-overs are not shared."

      - alert: GatewayUncleanCutover
        expr: |
          increase(gateway_cutovers_total{clean="false"}[10m]) > 0
          or (gateway_cutovers_total{clean="false"} > 0 unless gateway_cutovers_total{clean="false"} offset 10m)
        labels: { severity: warning }
        annotations:
          summary: A message to {{ $labels.topic }} may have been stored under the old layout after one under the new.

      - alert: GatewayBrokerDown
        expr: gateway_broker_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot send to {{ $labels.broker }}. Its keys wait, fail or go to the spool."

      - alert: GatewaySpoolBehind
        expr: gateway_spool_oldest_seconds > 300
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Messages to {{ $labels.topic }} have been only on the disk of {{ $labels.instance }} for 5 minutes. The status page says why.

      - alert: GatewaySpoolFilling
        # One topic can use about half of --spool-max-bytes. This is 70% of half of the default, 1 GiB.
        expr: gateway_spool_bytes > 0.7 * 2^30 / 2
        labels: { severity: critical }
        annotations:
          summary: The spool of {{ $labels.instance }} holds {{ $value | humanize1024 }}B, and may soon refuse messages.

      - alert: GatewaySpoolRefusing
        expr: rate(gateway_messages_total{code=~"spool_full|spool_unavailable"}[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: The spool of {{ $labels.instance }} refuses messages with {{ $labels.code }}. Check its disk, and --spool-max-bytes.

      - alert: GatewayDeadLetters
        expr: |
          increase(gateway_spool_dead_total[10m]) > 0
          or (gateway_spool_dead_total > 0 unless gateway_spool_dead_total offset 10m)
        labels: { severity: critical }
        annotations:
          summary: Spooled messages to {{ $labels.topic }} were refused for good. Run gateway spool dead on {{ $labels.instance }}.

      - alert: GatewaySpoolDamaged
        # Most damage is found just after a start, so the first value counts.
        expr: |
          increase(gateway_spool_damaged_total[10m]) > 0
          or (gateway_spool_damaged_total > 0 unless gateway_spool_damaged_total offset 10m)
        labels: { severity: critical }
        annotations:
          summary: The spool of {{ $labels.instance }} has damaged or missing records. Its log says in which topic.
