// Every request that the page makes.

import { parse } from "./format.js";
import { eventsIn } from "./sse.js";

const PATIENCE_MS = 30_000;

// The server has answered, and said no.
export class Refusal extends Error {
  constructor(status, { code, message } = {}) {
    super(message ?? `The server answered with status ${status}.`);
    Object.assign(this, { status, code });
  }
}

// No whole answer came, so a request that changes something may or may not have been taken.
export class NoAnswer extends Error {
  message = "The server is not answering.";
}

// Whatever asked is no longer on the page.
export class Closed extends Error {}

const path = (...segments) => `/v1/${segments.map(encodeURIComponent).join("/")}`;
const query = (fields) => `?${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
// `fetch` sends each character of a header as one byte.
const inUtf8 = (text) => Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("");

// The API for one caller. Once it is closed no answer gets through, so a late one cannot show in the wrong place.
export class Api {
  #closing = new AbortController();

  constructor({ caller, claims } = {}) {
    Object.assign(this, { caller, claims });
  }

  get isClosed() {
    return this.#closing.signal.aborted;
  }

  close = () => this.#closing.abort();

  status = () => this.#json("GET", "/_playground/status");
  markdown = (texts) => this.#json("POST", "/_playground/markdown", texts);
  agents = async () => (await this.#json("GET", path("agents"))).agents;
  inbox = (cursor) => this.#json("GET", path("approvals") + query({ cursor, limit: 100 }));

  sessions = (filter) => this.#json("GET", path("sessions") + query(filter));
  session = (id) => this.#json("GET", path("sessions", id, "state"));
  turns = (id, cursor) => this.#json("GET", path("sessions", id, "turns") + query({ order: "newest", cursor }));
  rename = (id, title) => this.#json("PATCH", path("sessions", id), { title });
  fork = (id, before) => this.#json("POST", path("sessions", id, "fork"), { before });
  archive = (id) => this.#json("POST", path("sessions", id, "archive"));
  delete = (id) => this.#json("DELETE", path("sessions", id));

  run = (id) => this.#json("GET", path("runs", id));
  steps = (id) => this.#json("GET", path("runs", id, "steps"));
  cancel = (id) => this.#json("POST", path("runs", id, "cancel"));
  signal = (id, name, value) => this.#json("POST", path("runs", id, "signals", name), { value });
  rate = (id, feedback) => this.#json(feedback ? "POST" : "DELETE", path("runs", id, "feedback"), feedback);
  events = (id, after) =>
    this.#events("GET", path("runs", id, "events"), undefined, after && { "Last-Event-ID": after });

  // These three give the run's events if `live`, and otherwise leave it to a worker and give nothing.
  start = (agent, turn, key, live) =>
    this.#deliver(path("agents", agent, "runs"), turn, live, { "Idempotency-Key": key });
  decide = (id, decision, live) => this.#deliver(path("runs", id, "approvals"), { decisions: [decision] }, live);
  answer = (id, answer, live) => this.#deliver(path("runs", id, "answers"), { answers: [answer] }, live);

  file = (id) => this.#json("GET", path("files", id));

  // Gives the stored file's id. The bucket gets none of the caller's headers.
  async upload(file, mediaType) {
    const upload = await this.#json("POST", path("files"), { media_type: mediaType, size: file.size, name: file.name });
    const form = new FormData();
    for (const [name, value] of Object.entries(upload.fields)) form.append(name, value);
    form.append("file", file);
    const response = await this.#settled(
      fetch(upload.url, { method: "POST", body: form, signal: this.#closing.signal }),
    );
    if (!response.ok) throw new Refusal(response.status, { message: "The bucket refused the file." });
    return upload.file_id;
  }

  async #deliver(url, body, live, headers) {
    if (live) return this.#events("POST", url, { ...body, stream: true }, headers);
    await this.#json("POST", url, { ...body, background: true }, headers);
  }

  async #json(method, url, body, headers) {
    const patience = method === "GET" ? [AbortSignal.timeout(PATIENCE_MS)] : [];
    const response = await this.#send(method, url, body, headers, patience);
    return parse(await this.#settled(response.text()));
  }

  async #events(method, url, body, headers) {
    const response = await this.#send(method, url, body, headers, []);
    const reader = response.body.pipeThrough(new TextDecoderStream(), { signal: this.#closing.signal }).getReader();
    return eventsIn(async () => (await this.#settled(reader.read())).value);
  }

  // Closing does not abort a request that changes something, or leaving a session could lose a message.
  async #send(method, url, body, headers, signals) {
    const identity = Object.entries({ "X-Sinan-Caller": this.caller, "X-Sinan-Claims": this.claims });
    const response = await this.#settled(
      fetch(url, {
        method,
        body: body && JSON.stringify(body),
        headers: {
          "Content-Type": "application/json",
          ...Object.fromEntries(identity.filter(([, value]) => value).map(([name, value]) => [name, inUtf8(value)])),
          ...headers,
        },
        cache: "no-store",
        signal: method === "GET" ? AbortSignal.any([this.#closing.signal, ...signals]) : undefined,
      }),
    );
    if (response.ok) return response;
    const answer = await this.#settled(response.json().catch(() => ({})));
    throw new Refusal(response.status, answer.error);
  }

  async #settled(promise) {
    const [{ status, value }] = await Promise.allSettled([promise]);
    if (this.isClosed) throw new Closed();
    if (status === "rejected") throw new NoAnswer();
    return value;
  }
}
