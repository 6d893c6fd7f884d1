// The open session: its turns, the run that is going or paused, and its detached calls.

import { follow, identity, path, PAUSES, request } from "./api.js";
import { movedOn, pauseNodes } from "./pause.js";
import { timeline } from "./timeline.js";
import { Turn } from "./turn.js";

// History does not say which run wrote a turn, so the tab keeps a list of the runs that it started.
const storageKey = (id) => JSON.stringify([identity.caller, id]);
const remembered = (id) => JSON.parse(sessionStorage.getItem(storageKey(id)) ?? "[]");

export class Session {
  active;
  loading = false;
  #detached = new Set();
  #closing = new AbortController();

  // `changed` is called when the session's id or its active run changes.
  constructor(id, container, changed) {
    Object.assign(this, { id, container, changed });
    container.replaceChildren();
  }

  static title(id) {
    return remembered(id)[0]?.message?.slice(0, 100) ?? id;
  }

  close() {
    this.#closing.abort();
  }

  async load() {
    const items = [];
    let page = {};
    this.loading = true;
    try {
      do {
        const query = page.next ? `?cursor=${encodeURIComponent(page.next)}` : "";
        page = await request(path("sessions", this.id) + query, { signal: this.#closing.signal });
        for (const item of page.items) items.push(item);
      } while (page.next);
    } finally {
      this.loading = false;
    }
    const known = remembered(this.id);
    for (const turn of Turn.fromHistory(items)) {
      this.container.append(turn.node);
      const index = known.findIndex((run) => run.stored && run.message === turn.message);
      if (index >= 0) this.#drawTimeline(Object.assign(turn, { id: known.splice(0, index + 1).pop().id }), false);
    }
    if (page.run_id) {
      const turn = new Turn(known.find((run) => run.id === page.run_id)?.message);
      this.container.append(Object.assign(turn, { id: page.run_id }).node);
      this.#follow(turn);
    }
    this.#followDetached(page.detached?.filter((id) => id !== page.run_id));
    return page.agent;
  }

  // Resolves to whether a run was started.
  async send(agent, message) {
    const turn = new Turn(message, ({ session_id }) => {
      this.id = session_id;
      this.#remember(turn, false);
      this.changed();
    });
    for (const open of this.container.querySelectorAll(".timeline[open]")) open.open = false;
    this.container.append(turn.node);
    const body = { message, stream: true, ...(this.id && { session_id: this.id }) };
    const headers = { "Idempotency-Key": crypto.randomUUID() };
    await this.#follow(turn, { url: path("agents", agent, "runs"), body, headers });
    return Boolean(turn.id);
  }

  async cancel() {
    const turn = this.active;
    const paused = !turn.node.classList.contains("live");
    await request(path("runs", turn.id, "cancel"), { body: {} });
    if (paused) await this.#follow(turn);
  }

  async #follow(turn, first) {
    if (this.#closing.signal.aborted) return;
    if (!turn.detached) this.active = turn;
    else this.container.append(turn.node); // its outcome comes after the turns that there have been since
    turn.pause = undefined;
    turn.waiting.replaceChildren();
    turn.footer.replaceChildren();
    turn.node.classList.add("live");
    this.changed();
    try {
      await follow(turn, this.#closing.signal, first);
    } catch (error) {
      if (this.#closing.signal.aborted) return;
      turn.fail(turn.id ? "Not continued" : "Not sent", error.message);
      if (!first) turn.result = undefined;
      // Someone else may have decided or cancelled in the meantime.
      if (turn.id && first) turn.result = await request(path("runs", turn.id)).catch(() => turn.result);
      if (turn.result && first && !PAUSES.includes(turn.result.status)) return this.#follow(turn);
    }
    turn.node.classList.remove("live");
    if (PAUSES.includes(turn.result?.status)) return void this.#pause(turn);
    if (!turn.detached) {
      this.active = undefined;
      if (turn.result) this.#remember(turn, turn.result.success || turn.result.tools_called.length > 0);
    }
    this.#followDetached(turn.result?.detached);
    this.changed();
    if (turn.result) await this.#drawTimeline(turn, true);
  }

  async #pause(turn) {
    const pause = (turn.pause = Symbol());
    turn.waiting.append(...pauseNodes(turn.result, (first) => this.#follow(turn, first)));
    this.changed();
    if (await movedOn(turn.result, () => turn.pause === pause && !this.#closing.signal.aborted)) this.#follow(turn);
  }

  #followDetached(ids = []) {
    for (const id of ids.filter((each) => !this.#detached.has(each))) {
      this.#detached.add(id);
      this.#follow(Turn.ofDetachedCall(id));
    }
  }

  async #drawTimeline(turn, open) {
    const { signal } = this.#closing;
    const run = turn.result ?? request(path("runs", turn.id), { signal });
    const found = await Promise.all([run, request(path("runs", turn.id, "steps"), { signal })]).catch(() => undefined);
    if (found?.[1].steps.length) turn.footer.append(Object.assign(timeline(found[0], found[1].steps), { open }));
  }

  #remember({ id, message }, stored) {
    const runs = [...remembered(this.id).filter((run) => run.id !== id), { id, message, stored }];
    try {
      sessionStorage.setItem(storageKey(this.id), JSON.stringify(runs));
    } catch {
      // With storage full, reopened turns only lack their timelines.
    }
  }
}
