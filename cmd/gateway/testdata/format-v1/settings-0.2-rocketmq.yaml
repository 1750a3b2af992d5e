# Format version 1, with the keys that release 0.2 added, but for Pulsar's. Later builds must read this file as it stands.
nameserver: rocketmq:9876
delay-levels: [1s, 5s, 1m]
message-trace: on
strict: true
when-down: reject
ack: spooled
spool-dir: /var/lib/gateway
spool-max-bytes: 2GiB
transaction-check-url: http://127.0.0.1:8000/check
transaction-group: checkout
transaction-window: 1h
invalid-topic: invalid
key-from: header:X-Key
topics:
  alerts:
    strict: false
    when-down: wait
    ack: stored
    format: array
    array-at: /alerts
    key-from: none
    tag-from: /severity
    lookup-keys-from: /hosts
    idempotency-key-from: /id
    on-missing: omit
    keep-headers: [X-Signature, X-Time]
    schema-file: testdata/format-v1/schema.json
    on-invalid: divert
    invalid-topic: invalid-alerts
