# The gateway in front of a real RocketMQ and Redis, to try on one machine:
#
#   docker compose up --build --wait
#   curl -d hello http://127.0.0.1:7080/v1/topics/orders/messages
#
# The broker's messages last until `docker compose down`, and the spool's until
# `docker compose down --volumes`. The broker advertises itself as
# broker:10911, so consumers must run on this file's network.
#
# The profile pulsar has a standalone Pulsar, and a gateway for it on port 7090:
#
#   docker compose up --build --wait gateway-pulsar
name: mqgateway

# The image's scripts set -Xms, -Xmx and -Xmn, so each JAVA_OPT_EXT replaces all three.
x-rocketmq: &rocketmq
  image: apache/rocketmq:5.3.3
  init: true

x-health-timing: &health-timing
  interval: 3s
  timeout: 5s
  retries: 10
  start_period: 60s

services:
  nameserver:
    <<: *rocketmq
    command: [sh, mqnamesrv]
    environment:
      JAVA_OPT_EXT: -Xms128m -Xmx256m -Xmn64m
    healthcheck:
      <<: *health-timing
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9876"]

  broker:
    <<: *rocketmq
    command: [sh, mqbroker, -c, /etc/rocketmq/broker.conf]
    environment:
      JAVA_OPT_EXT: -Xms512m -Xmx512m -Xmn256m -XX:MaxDirectMemorySize=256m
    volumes:
      - ./deploy/broker.conf:/etc/rocketmq/broker.conf:ro
    depends_on:
      nameserver: { condition: service_healthy }
    healthcheck:
      <<: *health-timing
      # By the advertised address, which is the one that the gateway will dial.
      test: [CMD, bash, -c, ": </dev/tcp/broker/10911"]

  redis:
    image: redis:7-alpine
    command: [redis-server, --save, ""]
    healthcheck:
      <<: *health-timing
      test: [CMD, redis-cli, ping]

  gateway:
    build: .
    environment:
      GATEWAY_NAMESERVER: nameserver:9876
      GATEWAY_REDIS: redis://redis:6379
      # A published port does not reach the container's loopback. No token is
      # asked for, so the ports below are published on the host's loopback only.
      GATEWAY_LISTEN: ":7080"
      GATEWAY_ALLOW_ANONYMOUS: "true"
      GATEWAY_SPOOL_DIR: /var/lib/gateway/spool
    volumes:
      - spool:/var/lib/gateway
    ports:
      - 127.0.0.1:7080:7080
      - 127.0.0.1:7081:7081
    read_only: true
    # Longer than --drain-timeout.
    stop_grace_period: 25s
    depends_on:
      broker: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      <<: *health-timing
      test: [CMD, /gateway, probe, --ready]

  pulsar:
    profiles: [pulsar]
    image: apachepulsar/pulsar:4.0.7
    init: true
    command: [bash, -c, "bin/apply-config-from-env.py conf/standalone.conf && exec bin/pulsar standalone -nfw -nss --advertised-address pulsar"]
    environment:
      PULSAR_MEM: -Xms512m -Xmx512m -XX:MaxDirectMemorySize=512m
      # Without a retention, Pulsar deletes messages that no subscription waits for.
      PULSAR_PREFIX_defaultRetentionTimeInMinutes: "1440"
      PULSAR_PREFIX_defaultRetentionSizeInMB: "1024"
      PULSAR_PREFIX_brokerDeduplicationEnabled: "true"
    healthcheck:
      <<: *health-timing
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8080/admin/v2/namespaces/public/default"]

  gateway-pulsar:
    profiles: [pulsar]
    build: .
    environment:
      GATEWAY_PULSAR: pulsar://pulsar:6650
      GATEWAY_PULSAR_ADMIN_URL: http://pulsar:8080
      GATEWAY_REDIS: redis://redis:6379
      GATEWAY_LISTEN: ":7080"
      GATEWAY_ALLOW_ANONYMOUS: "true"
      GATEWAY_SPOOL_DIR: /var/lib/gateway/spool
    volumes:
      - pulsar-spool:/var/lib/gateway
    ports:
      - 127.0.0.1:7090:7080
    read_only: true
    stop_grace_period: 25s
    depends_on:
      pulsar: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      <<: *health-timing
      test: [CMD, /gateway, probe, --ready]

volumes:
  spool:
  pulsar-spool:
