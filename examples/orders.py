"""An order service that publishes an event if and only if its database commits.

python3 orders.py PORT DATABASE
"""

import json
import os
import sqlite3
import sys
import uuid
from contextlib import closing
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

GATEWAY: str = os.environ.get("MQGATEWAY_URL", "http://127.0.0.1:7080")
TOPIC: str = f"{GATEWAY}/v1/topics/orders"
MAX_BODY_BYTES: int = 4096
SCHEMA: str = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS decisions (id TEXT PRIMARY KEY, decision TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY,
    item TEXT NOT NULL,
    quantity INTEGER NOT NULL CHECK (quantity BETWEEN 1 AND 100)
);
"""

Reply = tuple[int, dict[str, Any]]


def place_order(db: sqlite3.Connection, item: str, quantity: int) -> Reply:
    """Prepares the event, commits the order, and then commits the event."""
    order_id = str(uuid.uuid4())  # Each attempt needs a new transaction ID.
    order = {"id": order_id, "item": item, "quantity": quantity}
    prepare = f"messages?transaction={order_id}&when_down=reject&timeout=3s"
    if call_gateway(prepare, json.dumps(order).encode()) != "prepared":
        return 503, {"error": "the order was not placed; try again"}

    try:
        with db:
            # This fails if a check-back has rolled the transaction back meanwhile.
            db.execute("INSERT INTO decisions VALUES (?, 'commit')", (order_id,))
            db.execute("INSERT INTO orders VALUES (:id, :item, :quantity)", order)
    except sqlite3.IntegrityError as refusal:
        call_gateway(f"transactions/{order_id}/{decide(db, order_id)}")
        return 409, {"error": f"the order was not placed: {refusal}"}

    # The order stands even if this fails, because a check-back then commits the event.
    call_gateway(f"transactions/{order_id}/commit")
    return 201, order


def decide(db: sqlite3.Connection, transaction: str) -> str:
    """Records a rollback unless it is decided. A slow order then cannot commit."""
    with db:
        db.execute(
            "INSERT OR IGNORE INTO decisions VALUES (?, 'rollback')", (transaction,)
        )
        row = db.execute("SELECT decision FROM decisions WHERE id = ?", (transaction,))
        return str(row.fetchone()[0])


def call_gateway(path: str, payload: bytes = b"") -> str:
    """Returns the transaction's state, or an empty text after logging a failure."""
    request = Request(f"{TOPIC}/{path}", payload, {"Content-Type": "application/json"})
    try:
        try:
            reply = urlopen(request, timeout=4)
        except HTTPError as refusal:
            reply = refusal
        with reply:
            status, body = reply.status, reply.read()
    except (OSError, HTTPException) as error:
        status, body = 0, repr(error).encode()
    if status != 200:
        print(f"{path}: {body!r}", file=sys.stderr)
        return ""
    return str(json.loads(body)["state"])


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_POST(self) -> None:
        try:
            status, answer = self.route()
        except (ValueError, KeyError, TypeError, OverflowError) as error:
            wanted = 'send JSON such as {"item":"tea","quantity":2}'
            status, answer = 400, {"error": f"{error!r}; {wanted}"}
        except sqlite3.Error as error:
            # The commit may have happened, so the decision is left to a check-back.
            status, answer = 500, {"error": f"the database failed: {error}"}
        body = json.dumps(answer).encode() + b"\n"
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def route(self) -> Reply:
        length = int(self.headers.get("Content-Length", "0"))
        if not 0 <= length <= MAX_BODY_BYTES:
            return 413, {"error": f"send at most {MAX_BODY_BYTES} bytes"}
        fields = json.loads(self.rfile.read(length))
        with closing(sqlite3.connect(sys.argv[2])) as db:
            if self.path == "/orders":
                return place_order(db, str(fields["item"]), int(fields["quantity"]))
            if self.path == "/transactions/check":
                return 200, {"decision": decide(db, str(fields["transaction"]))}
        return 404, {"error": "POST to /orders"}


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    # While one connection is open, SQLite keeps its write-ahead log between requests.
    with closing(sqlite3.connect(sys.argv[2])) as kept:
        kept.executescript(SCHEMA)
        Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
