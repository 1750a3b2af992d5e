// Confirms each message over one connection. Import Publisher, or run: node stream.mjs TOPIC KEY < lines
import { randomUUID } from "node:crypto";
import { request } from "node:http";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";

const GATEWAY = process.env.MQGATEWAY_URL ?? "http://127.0.0.1:7080";
const MAX_WAITING = 10_000;
// A message is sent again for this long, which must be shorter than the gateway's --idempotency-window.
const RETRY_MS = 60_000;
// The gateway answers a line within its timeout of 5 s, so a connection that is silent for longer is dead or idle.
const SILENCE_MS = 15_000;

/**
 * @typedef {{retryable: boolean, code: string, detail: string}} Problem
 * @typedef {{state: string, id?: string, error?: Problem}} Answer
 * @typedef {{line: string, giveUpAt: number, resolve: (answer: Answer) => void, reject: (error: Error) => void}} Waiting
 */

export class Publisher {
  #url;
  /** @type {Set<Waiting>} The messages without a final answer, oldest first. */
  #waiting = new Set();
  /** @type {((message: Waiting) => void) | undefined} Set while there is a connection. */
  #send;
  /** @type {(() => void) | undefined} */
  #hangUp;
  #running = false;

  /** @param {string} topic */
  constructor(topic) {
    if (!GATEWAY.startsWith("http:")) throw new Error("this client has no TLS; use an http:// MQGATEWAY_URL");
    this.#url = `${GATEWAY}/v1/topics/${encodeURIComponent(topic)}/stream?reply=each&ack=stored&format=messages&on_invalid=skip&timeout=5s`;
  }

  /**
   * Resolves once the message is stored. After a rejection that begins with "gave up", it may be stored too.
   * @param {Record<string, unknown>} message such as {text: "hello", key: "order-7"}
   * @returns {Promise<Answer>}
   */
  publish(message) {
    return new Promise((resolve, reject) => {
      if (this.#waiting.size >= MAX_WAITING) throw new Error("too many messages are waiting; await some of them first");
      // Every attempt carries the same key, so a resend is not stored again.
      const line = JSON.stringify({ idempotency_key: randomUUID(), ...message }) + "\n";
      const waiting = { line, giveUpAt: performance.now() + RETRY_MS, resolve, reject };
      this.#waiting.add(waiting);
      if (this.#running) this.#send?.(waiting);
      else void this.#run();
    });
  }

  /** Ends the connection. Call it once every publish has settled. */
  close() {
    this.#hangUp?.();
  }

  async #run() {
    this.#running = true;
    while (this.#waiting.size > 0) {
      const cause = await this.#stream().catch(String);
      for (const waiting of this.#waiting) {
        if (performance.now() > waiting.giveUpAt) this.#reject(waiting, `gave up: ${cause}`);
      }
      if (this.#waiting.size > 0) await sleep(500);
    }
    this.#running = false;
  }

  /** @returns {Promise<string>} why the connection ended */
  async #stream() {
    const upload = request(this.#url, { method: "POST", agent: false });
    upload.setNoDelay();
    /** @type {Waiting[]} Answers come in the order of the lines. */
    const unanswered = [];
    const silence = setTimeout(() => {
      if (unanswered.length > 0 || upload.writableEnded) upload.destroy(new Error("the gateway is silent"));
      else this.close();
    }, SILENCE_MS);
    this.#hangUp = () => {
      this.#send = undefined;
      silence.refresh();
      upload.end();
    };
    this.#send = (waiting) => {
      if (unanswered.push(waiting) === 1) silence.refresh();
      upload.write(waiting.line);
    };
    try {
      this.#waiting.forEach(this.#send);
      /** @type {import("node:http").IncomingMessage} */
      const reply = await new Promise((resolve, reject) => upload.on("response", resolve).on("error", reject));
      let failed = false;
      for await (const answer of jsonLines(reply)) {
        silence.refresh();
        if (reply.statusCode !== 200 || answer.state === "end") {
          /** @type {Problem | undefined} */
          const problem = reply.statusCode === 200 ? answer.error : answer;
          // Unless a line has caused it, the problem is that of every message, such as a wrong topic.
          if (problem && !problem.retryable && !failed) unanswered.forEach((waiting) => this.#reject(waiting, `gave up: ${describe(problem)}`));
          return problem ? describe(problem) : "the stream ended";
        }
        const waiting = unanswered.shift();
        if (!waiting) throw new Error("an answer without a line");
        failed ||= answer.state === "failed" || answer.state === "unknown";
        if (!answer.error) {
          this.#waiting.delete(waiting);
          waiting.resolve(answer);
        } else if (!answer.error.retryable) {
          this.#reject(waiting, describe(answer.error));
        }
      }
      return "the reply broke off";
    } finally {
      clearTimeout(silence);
      this.#send = this.#hangUp = undefined;
      upload.destroy();
    }
  }

  /**
   * @param {Waiting} waiting
   * @param {string} cause
   */
  #reject(waiting, cause) {
    this.#waiting.delete(waiting);
    waiting.reject(new Error(cause));
  }
}

/** @param {Problem} problem */
const describe = (problem) => `${problem.code}: ${problem.detail}`;

/** @param {import("node:http").IncomingMessage} reply */
async function* jsonLines(reply) {
  let rest = "";
  for await (const text of reply.setEncoding("utf8")) {
    const lines = (rest + text).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.map((line) => JSON.parse(line));
  }
}

if (import.meta.url === pathToFileURL(process.argv[1] ?? "").href) {
  const [topic, key] = process.argv.slice(2);
  if (!topic || !key) throw new Error("usage: node stream.mjs TOPIC KEY < lines");
  const publisher = new Publisher(topic);
  /** @type {Promise<void>[]} */
  const underWay = [];
  for await (const text of createInterface({ input: process.stdin, crlfDelay: Infinity })) {
    underWay.push(
      publisher.publish({ text, key }).then(
        (answer) => console.log(JSON.stringify(answer)),
        (error) => {
          console.error(String(error));
          process.exitCode = 1;
        },
      ),
    );
    if (underWay.length >= 2000) await Promise.all(underWay.splice(0, 1000));
  }
  await Promise.all(underWay);
  publisher.close();
}
