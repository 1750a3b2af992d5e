/**
 * These types mirror status.go, topics.go and outage.go.
 * @typedef {{name: string, address: string, state: string}} Server
 * @typedef {{number: number, broker: string, queue: number, writable: boolean, pending: number}} Partition
 * @typedef {{source: string, ageSeconds: number, pausedSeconds: number, maxPending: number, maxAcross: number,
 *   partitionCount: number, partitions: Partition[]}} Route
 * @typedef {{topic: string, code: string, detail: string, ageSeconds: number}} LastError
 * @typedef {{messages: number, deadLetters: number, oldestSeconds: number, stalled: boolean}} TopicSpool
 * @typedef {{messages: number, deadLetters: number, damaged: number, bytes: number, maxBytes: number}} Spool
 * @typedef {{name: string, merged: boolean, stored: number, failed: number, storedSteps: number[], failedSteps: number[],
 *   lastError: LastError | null, pending: number, oldestSeconds: number, route: Route | null, spool: TopicSpool | null}} Topic
 * @typedef {{version: string, fleet: string, unready: string, degraded: string, pendingBytes: number, maxPendingBytes: number,
 *   stepSeconds: number, nameServers: Server[], brokers: Server[], brokerCount: number, redis: Server[],
 *   routeServer: string, redisProblem: string, topics: Topic[], topicCount: number, spool: Spool | null}} Status
 */

const POLL_MS = 2000;
const TIMEOUT_MS = 4000;
const OLD_ERROR_SECONDS = 300;
/** @type {Record<string, string>} */
const TONES = {
  answering: "good", connected: "good", connecting: "warn", "not answering": "bad", unreachable: "bad", "no master": "bad", refusing: "bad",
};
/** @type {Record<string, string>} */
const SOURCES = { nameserver: "the cluster", redis: "Redis", template: "the template topic" };

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const filter = /** @type {HTMLInputElement} */ (byId("filter"));

/**
 * Strings become text nodes, so nothing from the gateway is ever parsed as HTML.
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/** @param {number} n */
const count = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });

/** @param {number} seconds */
function duration(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/** @param {number} n */
function bytes(n) {
  if (n < 1024) return `${n} B`;
  if (n < 2 ** 20) return `${count(n / 1024)} KiB`;
  return n < 2 ** 30 ? `${count(n / 2 ** 20)} MiB` : `${count(n / 2 ** 30)} GiB`;
}

/**
 * Any use at all shows as a sliver.
 * @param {number} used
 * @param {number} limit
 * @param {"width" | "height"} side
 */
function fill(used, limit, side) {
  const share = Math.min(1, used / limit);
  const bar = element("div", `fill ${share >= 0.9 ? "bad" : share >= 0.5 ? "warn" : ""}`);
  bar.style[side] = used > 0 ? `max(2px, ${share * 100}%)` : "0";
  return bar;
}

/**
 * @param {number[]} steps
 * @param {string} className
 */
function chart(steps, className) {
  const namespace = "http://www.w3.org/2000/svg";
  const peak = Math.max(1, ...steps);
  const bars = document.createElementNS(namespace, "path");
  bars.setAttribute("d", steps.map((n, i) => (n ? `M${i} 100h.8v${-Math.max(4, (n / peak) * 100)}h-.8z` : "")).join(""));
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("class", `chart ${className}`);
  svg.setAttribute("viewBox", `0 0 ${steps.length} 100`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("aria-hidden", "true");
  svg.append(bars);
  return svg;
}

/**
 * @param {"stored" | "failed"} kind
 * @param {number} total
 * @param {number[]} steps
 * @param {number} stepSeconds
 */
function rateColumn(kind, total, steps, stepSeconds) {
  const inAll = element("span", `total-${kind}`, count(total));
  if (steps.length === 0) return element("div", "", element("p", "", element("span", "figure", inAll), ` ${kind} in all`));
  const rate = (steps.at(-1) ?? 0) / stepSeconds;
  const recent = steps.reduce((sum, n) => sum + n, 0);
  const tone = kind === "failed" && rate > 0 ? "bad" : "";
  return element("div", "",
    element("p", "", element("span", `figure ${tone}`, count(rate)), ` ${kind} a second`),
    chart(steps, kind === "failed" ? "bad" : "stored"),
    element("p", "label", `${count(recent)} in ${duration(steps.length * stepSeconds)} · peak ${count(Math.max(...steps) / stepSeconds)}/s · `,
      inAll, " in all"));
}

/**
 * @param {Topic} topic
 * @param {Route} route
 */
function partitionColumn(topic, route) {
  const cells = route.partitions.map((p) => {
    const cell = element("div", p.writable ? "partition" : "partition closed", fill(p.pending, route.maxPending, "height"));
    cell.dataset.number = String(p.number);
    cell.title = `Partition ${p.number} (${p.broker}, queue ${p.queue}): ${count(p.pending)} of ${count(route.maxPending)}` +
      (p.writable ? "" : ", takes no writes");
    return cell;
  });
  const fullest = Math.max(0, ...route.partitions.map((p) => p.pending));
  const closed = route.partitions.filter((p) => !p.writable).length;
  const shown = cells.length < route.partitionCount ? `${cells.length} fullest of ` : "";
  const oldest = topic.oldestSeconds >= 1 ? element("span", "warn", `, oldest ${duration(topic.oldestSeconds)}`) : "";
  return element("div", "",
    element("p", "", element("span", "figure", count(topic.pending)), ` of ${count(route.maxAcross)} pending`, oldest),
    element("div", cells.length > 16 ? "partitions many" : "partitions", ...cells),
    element("p", "label", `${shown}${count(route.partitionCount)} partitions · fullest ${count(fullest)} of ${count(route.maxPending)}`,
      closed ? element("span", "warn", ` · ${closed} without writes`) : ""));
}

/**
 * @param {Topic} topic
 * @param {number} stepSeconds
 */
function topicCard(topic, stepSeconds) {
  const { route, lastError, spool } = topic;
  let about = topic.merged ? "Names that do not exist, and topics beyond the first 1,000" : "No route held";
  if (route) about = `Route from ${SOURCES[route.source] ?? route.source}, confirmed ${duration(route.ageSeconds)} ago`;
  const card = element("section", "card topic",
    element("div", "heading",
      element("h3", "", topic.name),
      route?.pausedSeconds ? element("span", "pill warn", `Paused for ${duration(route.pausedSeconds)} more`) : "",
      spool?.messages
        ? element("span", `pill spooled ${spool.stalled ? "warn" : "soft"}`, `${count(spool.messages)} spooled, oldest ${duration(spool.oldestSeconds)}`) : "",
      spool?.deadLetters ? element("span", "pill bad", `Dead letters: ${count(spool.deadLetters)}`) : "",
      element("span", "route soft", about)),
    element("div", "columns",
      rateColumn("stored", topic.stored, topic.storedSteps, stepSeconds),
      rateColumn("failed", topic.failed, topic.failedSteps, stepSeconds),
      route ? partitionColumn(topic, route) : element("div", "")));
  if (lastError) {
    const where = topic.merged && lastError.topic ? ` on ${lastError.topic}` : "";
    card.append(element("div", lastError.ageSeconds > OLD_ERROR_SECONDS ? "error old" : "error",
      element("code", "bad", lastError.code),
      element("span", "soft", `${where}, ${duration(lastError.ageSeconds)} ago`),
      element("p", "", lastError.detail)));
  }
  return card;
}

/**
 * @param {string} title
 * @param {Server[]} servers
 * @param {string} note
 */
function serverCard(title, servers, note) {
  const rows = servers.map((s) => element("div", "server",
    s.name ? element("span", "", s.name, element("small", "soft", s.address)) : element("span", "", s.address),
    element("span", TONES[s.state] ?? "soft", s.state)));
  return element("section", "card", element("h2", "label", title), ...rows, element("p", "soft", note));
}

/** @param {Spool} spool */
function spoolFigures(spool) {
  const losses = [spool.deadLetters ? `Dead letters: ${count(spool.deadLetters)}` : "", spool.damaged ? `Damaged: ${count(spool.damaged)}` : ""];
  return element("div", "spool",
    element("h2", "label", "Spool"),
    element("p", "", element("span", "figure", count(spool.messages)), " waiting"),
    element("div", "meter", fill(spool.bytes, spool.maxBytes, "width")),
    element("p", "soft", `${bytes(spool.bytes)} of ${bytes(spool.maxBytes)}`),
    element("p", "bad", losses.filter(Boolean).join(" · ")));
}

function emptyCard() {
  if (filter.value.trim()) return element("div", "card empty soft", "No topic in use has that in its name.");
  return element("div", "card empty",
    element("h3", "", "No messages yet"),
    element("p", "soft", "A topic appears here once it is used. Publish to the gateway's --listen address:"),
    element("p", "", element("code", "", "POST /v1/topics/orders/messages")));
}

/**
 * @param {string} state
 * @param {string} trouble is empty if there is none
 */
function announce(state, trouble) {
  const pill = byId("state"), alert = byId("alert");
  // A screen reader speaks at every change, so equal text is left alone.
  if (pill.textContent !== state) pill.textContent = state;
  if (alert.textContent !== trouble) alert.textContent = trouble;
  pill.className = trouble ? "pill bad" : "pill good";
  alert.hidden = !trouble;
  document.title = `${state} · mqgateway`;
}

/**
 * Replaces only what differs, so that a selection or a tooltip outlives an update.
 * @param {ChildNode} old
 * @param {Node} fresh
 */
function patch(old, fresh) {
  if (old.childNodes.length !== fresh.childNodes.length || !old.cloneNode().isEqualNode(fresh.cloneNode())) {
    old.replaceWith(fresh);
    return;
  }
  const olds = [...old.childNodes];
  [...fresh.childNodes].forEach((child, i) => patch(/** @type {ChildNode} */ (olds[i]), child));
}

/**
 * @param {HTMLElement} parent
 * @param {HTMLElement[]} cards
 */
function update(parent, cards) {
  cards.forEach((card, i) => {
    const old = parent.children[i];
    if (old) patch(old, card);
    else parent.append(card);
  });
  while (parent.children.length > cards.length) parent.lastElementChild?.remove();
}

/** @param {Status} status */
function draw(status) {
  announce(status.unready ? "Not ready" : status.degraded ? "Degraded" : "Ready", `${status.unready} ${status.degraded}`.trim());
  byId("identity").textContent = `version ${status.version} · fleet ${status.fleet}`;
  const moreBrokers = status.brokerCount - status.brokers.length;
  update(byId("servers"), [
    serverCard("Brokers", status.brokers, status.brokerCount === 0 ? "None in use yet" : moreBrokers ? `and ${moreBrokers} more` : ""),
    serverCard(`${status.routeServer}s`, status.nameServers, ""),
    serverCard("Redis", status.redis, status.redis.length ? status.redisProblem : "Not configured"),
    element("section", "card",
      element("h2", "label", "Pending bytes"),
      element("p", "", element("span", "figure", bytes(status.pendingBytes)), ` of ${bytes(status.maxPendingBytes)}`),
      element("div", "meter", fill(status.pendingBytes, status.maxPendingBytes, "width")),
      status.spool ? spoolFigures(status.spool) : ""),
  ]);
  byId("count").textContent = status.topics.length < status.topicCount
    ? `${status.topics.length} of ${count(status.topicCount)}: those in trouble, then the busiest` : "";
  update(byId("topics"), status.topics.length ? status.topics.map((t) => topicCard(t, status.stepSeconds)) : [emptyCard()]);
}

/** @type {Date | undefined} */
let lastAnswer;
let timer = 0;
let latestPoll = 0;

async function poll() {
  clearTimeout(timer);
  const thisPoll = ++latestPoll;
  /** @type {Status | undefined} */
  const status = await fetch(`status.json?${new URLSearchParams({ topic: filter.value })}`, { signal: AbortSignal.timeout(TIMEOUT_MS) })
    .then((response) => (response.ok ? response.json() : undefined))
    .catch(() => undefined);
  if (thisPoll !== latestPoll) return;
  timer = setTimeout(poll, POLL_MS);
  document.body.classList.toggle("stale", !status);
  if (status) {
    lastAnswer = new Date();
    draw(status);
  } else {
    const shown = lastAnswer ? ` The figures below are from ${lastAnswer.toLocaleTimeString()}.` : "";
    announce("No answer", `The gateway does not answer.${shown} This page keeps trying.`);
  }
}

filter.addEventListener("input", poll);
await poll();

export {};
