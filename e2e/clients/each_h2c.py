"""Sends three lines with reply=each over h2c, each after the last one's answer."""

import json
import socket
import sys

from h2.connection import H2Connection
from h2.events import DataReceived


def main(host: str, port: int) -> None:
    connection = H2Connection()
    connection.initiate_connection()
    path = "/v1/topics/orders/stream?reply=each&format=lines"
    head = {":method": "POST", ":scheme": "http", ":authority": host, ":path": path}
    connection.send_headers(1, list(head.items()))
    with socket.create_connection((host, port), timeout=60) as server:
        for line in [b"a\n", b"b\n", b"c\n", b""]:
            connection.send_data(1, line, end_stream=not line)
            answer = b""
            while not answer.endswith(b"\n"):
                server.sendall(connection.data_to_send())
                if not (received := server.recv(65536)):
                    sys.exit("the gateway hung up")
                for event in connection.receive_data(received):
                    if isinstance(event, DataReceived):
                        answer += event.data
            fields = json.loads(answer)
            print(fields.get("line"), fields["state"])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
