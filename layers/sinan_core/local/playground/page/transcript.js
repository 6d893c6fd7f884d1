// The turns of a session that are on the page: the newest page, and as many earlier ones as were asked for.

import { button } from "./controls.js";
import { arrange, box } from "./dom.js";
import { hasEnded } from "./run.js";
import { holding } from "./scrolling.js";
import { Turn } from "./turn.js";

export class Transcript {
  node = box("transcript");
  // Oldest first.
  turns = [];
  #api;
  #conversation;
  #detached = [];
  #cursor;
  #earlier = button("Show earlier turns", () => this.#loadEarlier(), "quiet earlier");

  constructor(api, conversation) {
    this.#api = api;
    this.#conversation = conversation;
  }

  // The turn that has the session, or will have it next.
  get open() {
    return this.turns.find((turn) => !hasEnded(turn.status));
  }

  // Earlier turns stay if the page joins on to them. Any later turn that it lacks has been replaced.
  showNewest(page, detachedRuns = []) {
    const newest = page.turns.toReversed().map((data) => this.#turnFor(data));
    const earlier = page.next ? this.turns.slice(0, Math.max(this.turns.indexOf(newest[0]), 0)) : [];
    if (!earlier.length) this.#cursor = page.next;
    const apart = detachedRuns.filter((id) => !newest.some(({ data }) => data.run_id === id));
    this.#detached = apart.map((id) => this.#turnFor({ run_id: id, origin: true }));
    this.turns = [...earlier, ...newest];
    this.#draw();
  }

  // A turn that the server has just accepted, with its events.
  add(data, events) {
    const turn = this.#find(data) ?? new Turn(this.#api, this.#conversation, data);
    const replaced = this.turns.findIndex((each) => data.replace && each.data.run_id === data.replace);
    this.turns = [...new Set([...(replaced < 0 ? this.turns : this.turns.slice(0, replaced)), turn])];
    turn.run.read(events);
    this.#draw();
  }

  async #loadEarlier() {
    const [cursor, [first]] = [this.#cursor, this.turns];
    const page = await this.#api.turns(this.#conversation.id, cursor);
    const earlier = page.turns.toReversed().map((data) => this.#turnFor(data));
    await Promise.all(earlier.map((turn) => turn.shown));
    if (first !== this.turns[0]) return; // the transcript has changed meanwhile
    this.#cursor = page.next;
    this.turns = [...new Set([...earlier, ...this.turns])];
    holding(first?.node ?? this.node, () => this.#draw());
    Object.assign(earlier.at(-1)?.node ?? this.node, { tabIndex: -1 }).focus({ preventScroll: true });
  }

  #find(data) {
    const keyOf = (turn) => turn.run_id ?? JSON.stringify(turn);
    return [...this.turns, ...this.#detached].find((turn) => keyOf(turn.data) === keyOf(data));
  }

  #turnFor(data) {
    return Object.assign(this.#find(data) ?? new Turn(this.#api, this.#conversation, data), { data });
  }

  #draw() {
    const all = [...this.turns, ...this.#detached];
    arrange(this.node, [this.#cursor && this.#earlier, ...all.map(({ node }) => node)]);
    for (const turn of all) turn.run.setStatus(turn.data.status);
    const { open } = this;
    for (const turn of all) {
      const isDetached = this.#detached.includes(turn);
      const isInLine = !isDetached && turn.status === "queued" && turn !== open;
      turn.update(turn.data, { isLast: turn === this.turns.at(-1), isDetached, isInLine });
    }
  }
}
