// Publishes standard input as one message: node publish.mjs TOPIC KEY < payload
import { randomUUID } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const GATEWAY = process.env.MQGATEWAY_URL ?? "http://127.0.0.1:7080";
const ACK = process.env.MQGATEWAY_ACK;
const ATTEMPTS = 5;
// No attempt starts after RETRY_MS, so a call ends within 10 s.
const RETRY_MS = 6000;
const ATTEMPT_MS = 4000;
// These mean an outage, and waiting for its end would hold up the caller.
const OUTAGE = ["broker_unreachable", "nameserver_unreachable", "behind_spool", "spool_full"];

/**
 * Resolves to the gateway's reply once the message is stored or spooled, or rejects.
 * @param {string} topic
 * @param {string} key
 * @param {Uint8Array} payload
 * @returns {Promise<string>}
 */
async function publish(topic, key, payload) {
  const query = new URLSearchParams({ key, when_down: "reject", timeout: "3s" });
  // In an outage, ack=spooled keeps the message on the gateway's disk. Any other ack fails at once.
  if (ACK) query.set("ack", ACK);
  const url = `${GATEWAY}/v1/topics/${encodeURIComponent(topic)}/messages?${query}`;
  // Every attempt carries the same key, so a retry is not stored again.
  const headers = { "Content-Type": "application/octet-stream", "Idempotency-Key": randomUUID() };

  const lastStart = performance.now() + RETRY_MS;
  for (let attempt = 1; ; attempt++) {
    let seconds = 0.2 * attempt;
    let retryable = true; // If the connection fails, the message may or may not be stored.
    try {
      const reply = await fetch(url, { method: "POST", headers, body: payload, signal: AbortSignal.timeout(ATTEMPT_MS) });
      const body = await reply.text();
      if (reply.ok) return body;
      const problem = body.startsWith("{") ? JSON.parse(body) : {};
      retryable = problem.retryable === true && !OUTAGE.includes(problem.code);
      seconds = Number(reply.headers.get("Retry-After") ?? seconds);
      throw new Error(`${reply.status} ${body}`);
    } catch (cause) {
      if (!retryable) throw cause;
      if (attempt === ATTEMPTS || performance.now() + seconds * 1000 > lastStart) {
        throw new Error(`gave up after ${attempt} attempts`, { cause });
      }
    }
    await sleep(seconds * 1000);
  }
}

const [topic, key] = process.argv.slice(2);
if (!topic || !key) throw new Error("usage: node publish.mjs TOPIC KEY < payload");
process.stdout.write(await publish(topic, key, await buffer(process.stdin)));
