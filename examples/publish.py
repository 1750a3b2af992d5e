"""Publishes standard input as one message: python3 publish.py TOPIC KEY < payload"""

import json
import os
import sys
import time
import uuid
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

GATEWAY: str = os.environ.get("MQGATEWAY_URL", "http://127.0.0.1:7080")
ACK: str = os.environ.get("MQGATEWAY_ACK", "")
ATTEMPTS: int = 5
# No attempt starts after RETRY_SECONDS, so a call ends within 10 s.
RETRY_SECONDS: int = 6
ATTEMPT_SECONDS: int = 4
# These mean an outage, and waiting for its end would hold a worker.
OUTAGE: set[str] = {
    "broker_unreachable",
    "nameserver_unreachable",
    "behind_spool",
    "spool_full",
}


def publish(topic: str, key: str, payload: bytes) -> str:
    """Returns the gateway's reply once the message is stored or spooled, or raises."""
    query = {"key": key, "when_down": "reject", "timeout": "3s"}
    if ACK:
        # In an outage, ack=spooled keeps the message on the gateway's disk.
        # Any other ack fails at once.
        query["ack"] = ACK
    request = Request(
        f"{GATEWAY}/v1/topics/{quote(topic, safe='')}/messages?{urlencode(query)}",
        data=payload,
        headers={
            "Content-Type": "application/octet-stream",
            # Every attempt carries the same key, so a retry is not stored again.
            "Idempotency-Key": str(uuid.uuid4()),
        },
    )
    last_start = time.monotonic() + RETRY_SECONDS
    for attempt in range(1, ATTEMPTS + 1):
        try:
            status, retry_after, body = post(request)
        except (OSError, HTTPException) as error:
            # The connection failed, and the message may or may not be stored.
            failure, retry_after = repr(error), None
        else:
            if status < 300:
                return body
            failure = f"{status} {body}"
            problem = json.loads(body) if body.startswith("{") else {}
            if not problem.get("retryable") or problem["code"] in OUTAGE:
                raise RuntimeError(failure)
        seconds = int(retry_after) if retry_after else 0.2 * attempt
        if attempt == ATTEMPTS or time.monotonic() + seconds > last_start:
            break
        time.sleep(seconds)
    raise RuntimeError(f"gave up after {attempt} attempts: {failure}")


def post(request: Request) -> tuple[int, str | None, str]:
    """Returns the status, Retry-After and body of any reply."""
    try:
        reply = urlopen(request, timeout=ATTEMPT_SECONDS)
    except HTTPError as refusal:
        reply = refusal
    with reply:
        return reply.status, reply.headers["Retry-After"], reply.read().decode()


if __name__ == "__main__":
    print(publish(sys.argv[1], sys.argv[2], sys.stdin.buffer.read()), end="")
