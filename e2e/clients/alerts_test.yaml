rule_files: [../../deploy/alerts.yaml]
tests:
  - name: a healthy gateway with a careless caller raises nothing
    interval: 1m
    input_series:
      - { series: 'gateway_messages_total{topic="t", outcome="stored"}', values: 0+100x30 }
      - { series: 'gateway_messages_total{topic="t", outcome="not_stored", code="invalid_request"}', values: 0+100x30 }
      - { series: 'gateway_queued_lost_total{topic="t"}', values: 3x30 }
      - { series: 'gateway_cutovers_total{topic="t", clean="true"}', values: 0+1x30 }
      - { series: 'gateway_oldest_pending_seconds{topic="t"}', values: 1x30 }
      - { series: 'gateway_route_age_seconds{topic="t"}', values: 30x30 }
      - { series: gateway_redis_up, values: 1x30 }
      - { series: 'gateway_broker_up{broker="b"}', values: 1x30 }
      - { series: 'gateway_spool_oldest_seconds{topic="t"}', values: 1x30 }
      - { series: gateway_spool_bytes, values: 4000000x30 }
      - { series: 'gateway_spool_dead_total{topic="t"}', values: 3x30 }
      - { series: gateway_spool_damaged_total, values: 0x30 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 20m, exp_samples: [] }

  - name: every alert can fire, also on a counter's first value
    interval: 1m
    input_series:
      - { series: 'gateway_messages_total{topic="t", outcome="stored"}', values: 0+100x30 }
      - { series: 'gateway_messages_total{topic="t", outcome="unknown", code="outcome_unknown"}', values: 0+5x30 }
      - { series: 'gateway_messages_total{topic="t", outcome="not_stored", code="memory_full"}', values: 0+1x30 }
      - { series: 'gateway_queued_lost_total{topic="t"}', values: _x17 1x12 }
      - { series: 'gateway_cutovers_total{topic="t", clean="false"}', values: _x17 1x12 }
      - { series: 'gateway_oldest_pending_seconds{topic="t"}', values: 9x30 }
      - { series: 'gateway_route_age_seconds{topic="t"}', values: 0+60x30 }
      - { series: gateway_redis_up, values: 0x30 }
      - { series: 'gateway_broker_up{broker="b"}', values: 0x30 }
      - { series: 'gateway_spool_oldest_seconds{topic="t"}', values: 0+60x30 }
      - { series: gateway_spool_bytes, values: 0+20000000x30 }
      - { series: 'gateway_messages_total{topic="t", outcome="not_stored", code="spool_full"}', values: 0+1x30 }
      - { series: 'gateway_spool_dead_total{topic="t"}', values: _x17 1x12 }
      - { series: gateway_spool_damaged_total, values: _x17 1x12 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 20m
        exp_samples: [{ labels: "{}", value: 13 }]
