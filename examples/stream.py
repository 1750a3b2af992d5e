"""Confirms each message over one connection.

Import Publisher, or run: python3 stream.py TOPIC KEY < lines
"""

import asyncio
import json
import os
import sys
import time
import uuid
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import SplitResult, quote, urlsplit

GATEWAY: SplitResult = urlsplit(
    os.environ.get("MQGATEWAY_URL", "http://127.0.0.1:7080")
)
MAX_WAITING: int = 10_000
# A message is sent again for this long, which must be shorter than the gateway's
# --idempotency-window.
RETRY_SECONDS: int = 60
# The gateway answers a line within its timeout of 5 s, so a connection that is
# silent for longer is dead or idle.
SILENCE_SECONDS: int = 15

Json = dict[str, Any]


@dataclass(eq=False)
class Waiting:
    line: bytes
    give_up_at: float
    answer: asyncio.Future[Json]


class Publisher:
    def __init__(self, topic: str) -> None:
        if GATEWAY.scheme != "http":
            raise ValueError("this client has no TLS; use an http:// MQGATEWAY_URL")
        self._head: bytes = (
            f"POST /v1/topics/{quote(topic, safe='')}/stream?reply=each&ack=stored"
            "&format=messages&on_invalid=skip&timeout=5s HTTP/1.1\r\n"
            f"Host: {GATEWAY.netloc}\r\nTransfer-Encoding: chunked\r\n\r\n"
        ).encode()
        self._room: asyncio.Semaphore = asyncio.Semaphore(MAX_WAITING)
        # The messages without a final answer, oldest first.
        self._waiting: dict[Waiting, None] = {}
        # Answers come in the order of the lines.
        self._unanswered: deque[Waiting] = deque()
        self._writer: asyncio.StreamWriter | None = None
        self._task: asyncio.Task[None] | None = None

    async def publish(self, message: Json) -> Json:
        """Returns once a message such as {"text": "hello"} is stored.

        After a RuntimeError that begins with "gave up", it may be stored too.
        """
        # Every attempt carries the same key, so a resend is not stored again.
        line = json.dumps({"idempotency_key": str(uuid.uuid4()), **message}) + "\n"
        async with self._room:
            answer = asyncio.get_running_loop().create_future()
            waiting = Waiting(line.encode(), time.monotonic() + RETRY_SECONDS, answer)
            self._waiting[waiting] = None
            self._send(waiting)
            if self._task is None or self._task.done():
                self._task = asyncio.create_task(self._run())
            return await asyncio.shield(waiting.answer)

    async def close(self) -> None:
        """Ends the connection. Call it once every publish has returned."""
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def _send(self, waiting: Waiting) -> None:
        if self._writer and not self._writer.is_closing():
            self._unanswered.append(waiting)
            self._writer.write(b"%x\r\n%s\r\n" % (len(waiting.line), waiting.line))

    def _fail(self, waiting: Waiting, cause: str) -> None:
        del self._waiting[waiting]
        waiting.answer.set_exception(RuntimeError(cause))

    async def _run(self) -> None:
        while self._waiting:
            try:
                cause = await self._stream()
            except (OSError, EOFError, ValueError, asyncio.TimeoutError) as error:
                cause = repr(error)
            for waiting in list(self._waiting):
                if time.monotonic() > waiting.give_up_at:
                    self._fail(waiting, f"gave up: {cause}")
            if self._waiting:
                await asyncio.sleep(0.5)

    async def _stream(self) -> str:
        """Returns why the connection ended."""
        reader, self._writer = await asyncio.wait_for(
            asyncio.open_connection(GATEWAY.hostname, GATEWAY.port or 80),
            SILENCE_SECONDS,
        )
        try:
            self._writer.write(self._head)
            for waiting in self._waiting:
                self._send(waiting)
            return await self._read_answers(reader)
        finally:
            if not self._unanswered and not self._writer.is_closing():
                self._writer.write(b"0\r\n\r\n")  # The upload ends in good order.
            self._writer.transport.abort()
            self._writer = None
            self._unanswered.clear()

    async def _read_answers(self, reader: asyncio.StreamReader) -> str:
        failed = False
        async for answer in reply_lines(reader):
            # A refusal of the whole request is a problem, which has no state.
            state = answer.get("state")
            problem = answer.get("error") if state else answer
            cause = f"{problem['code']}: {problem['detail']}" if problem else ""
            final = problem is not None and not problem["retryable"]
            if state in (None, "end"):
                # Unless a line has caused it, the problem is that of every message.
                if final and not failed:
                    for waiting in self._unanswered:
                        self._fail(waiting, f"gave up: {cause}")
                return cause
            waiting = self._unanswered.popleft()
            failed = failed or state in ("failed", "unknown")
            if problem is None:
                del self._waiting[waiting]
                waiting.answer.set_result(answer)
            elif final:
                self._fail(waiting, cause)
        return "the reply broke off"


async def reply_lines(reader: asyncio.StreamReader) -> AsyncIterator[Json]:
    head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), SILENCE_SECONDS)
    if b"transfer-encoding: chunked" not in head.lower():
        yield json.loads(await asyncio.wait_for(reader.readline(), SILENCE_SECONDS))
        return
    rest = b""
    while size := int(await asyncio.wait_for(reader.readline(), SILENCE_SECONDS), 16):
        chunk = await asyncio.wait_for(reader.readexactly(size + 2), SILENCE_SECONDS)
        *lines, rest = (rest + chunk[:-2]).split(b"\n")
        for line in lines:
            yield json.loads(line)


async def main(topic: str, key: str) -> int:
    publisher, status = Publisher(topic), 0
    texts = [line.rstrip(b"\r\n").decode() for line in sys.stdin.buffer]
    sends = [publisher.publish({"text": text, "key": key}) for text in texts]
    for result in await asyncio.gather(*sends, return_exceptions=True):
        if isinstance(result, BaseException):
            print(result, file=sys.stderr)
            status = 1
        else:
            print(json.dumps(result))
    await publisher.close()
    return status


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1], sys.argv[2])))
