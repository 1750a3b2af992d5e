#!/bin/sh
# Publishes standard input as one message: ./publish.sh TOPIC KEY < payload
# Needs curl 7.87 or later.
set -eu

topic=$1 key=$2
gateway=${MQGATEWAY_URL:-http://127.0.0.1:7080}
# In an outage, ack=spooled keeps the message on the gateway's disk. Any other ack fails at once.
options="when_down=reject&timeout=3s${MQGATEWAY_ACK:+&ack=$MQGATEWAY_ACK}"
# These mean an outage, and waiting for its end would hold up the caller.
outage='"code":"(broker_unreachable|nameserver_unreachable|behind_spool|spool_full)"'
attempts=5
# No attempt starts after retry_seconds, so a call ends within about 10 s.
retry_seconds=6 attempt_seconds=4

# Every attempt carries the same key, so a retry is not stored again.
idempotency_key=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cat >"$work/payload"

attempt=1 last_start=$(($(date +%s) + retry_seconds))
while :; do
  delay=0.$((attempt * 2))
  if head=$(curl --silent --show-error --max-time "$attempt_seconds" "$gateway/v1/topics/$topic/messages?$options" \
    --url-query "key=$key" --data-binary "@$work/payload" \
    --header 'Content-Type: application/octet-stream' --header "Idempotency-Key: $idempotency_key" \
    --output "$work/reply" --write-out '%{http_code} %header{retry-after}'); then
    case $head in 2*) cat "$work/reply" && exit 0 ;; esac
    cat "$work/reply" >&2
    grep -q '"retryable":true' "$work/reply" || exit 1
    grep -Eq "$outage" "$work/reply" && exit 1
    retry_after=${head#* }
    delay=${retry_after:-$delay}
  fi # Otherwise the connection failed, and the message may or may not be stored.

  if [ "$attempt" -eq "$attempts" ] || [ $(($(date +%s) + ${delay%.*})) -gt "$last_start" ]; then
    echo "gave up after $attempt attempts" >&2
    exit 1
  fi
  sleep "$delay"
  attempt=$((attempt + 1))
done
