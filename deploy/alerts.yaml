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
          summary: Messages to {{ $labels.topic }} were answered 202, and then failed or stayed unknown.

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
