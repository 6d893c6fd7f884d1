// The HTTP API, with streams that rejoin by themselves.

import { keepNumbers } from "./dom.js";

export const PAUSES = ["requires_action", "waiting"];
const ENDINGS = ["answer", "error", ...PAUSES];
const REJOIN_ATTEMPTS = 20;

export const identity = { caller: "local" };
export const path = (...segments) => `/v1/${segments.map(encodeURIComponent).join("/")}`;

class Refusal extends Error {}

async function send(url, { body, headers = {}, signal } = {}) {
  const caller = String.fromCharCode(...new TextEncoder().encode(identity.caller));
  const response = await fetch(url, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: { "Content-Type": "application/json", "X-Sinan-Caller": caller, ...headers },
    signal,
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  throw Object.assign(new Refusal(answer.error?.message ?? `HTTP ${response.status}`), { status: response.status });
}

export const request = async (url, options) => JSON.parse(await (await send(url, options)).text(), keepNumbers);

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let line = "";
  let fields = {};
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const [first, ...rest] = read.value.split("\n");
    line += first;
    for (const next of rest) {
      const [, name, value] = /^([^:\r]*):? ?([^\r]*)/.exec(line);
      if (name) fields[name] = value;
      else if (!line.startsWith(":")) {
        if (fields.data) yield { id: fields.id, name: fields.event, data: JSON.parse(fields.data, keepNumbers) };
        fields = {};
      }
      line = next;
    }
  }
}

// Give each event to `run.show` once, until the run ends or pauses. `first` is the request that starts or continues
// it; without one, and after a drop or a hand-over, the events are read from where `run` left off.
export async function follow(run, signal, first) {
  for (let failures = 0; ; failures++) {
    let last;
    try {
      const headers = run.lastEventId ? { "Last-Event-ID": run.lastEventId } : {};
      const { url, ...options } = first ?? { url: path("runs", run.id, "events"), headers };
      for await (const event of events(await send(url, { ...options, signal }))) {
        [last, first, failures] = [event, undefined, 0];
        if (event.id && !run.seen.has(event.id)) {
          run.seen.add((run.lastEventId = event.id));
          run.show(event.name, event.data);
        }
      }
      if (ENDINGS.includes(last?.name)) return;
    } catch (error) {
      if (signal.aborted || error instanceof Refusal) throw error;
    }
    if (failures >= REJOIN_ATTEMPTS) throw new Error("The connection was lost. Reload the page to rejoin the run.");
    if (last?.name !== "handover") await new Promise((resume) => setTimeout(resume, Math.min(200 * failures, 2000)));
  }
}
