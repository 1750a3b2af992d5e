# A settings file to start from. docs/settings.md lists every key.
nameserver: [rocketmq-1:9876, rocketmq-2:9876]
cluster-id: production
redis: redis://redis:6379
auto-create: false
drain-timeout: 20s
spool-dir: /var/lib/gateway/spool

topics:
  "logs-*":
    compression: zstd
    when-full: wait
    ack: spooled
