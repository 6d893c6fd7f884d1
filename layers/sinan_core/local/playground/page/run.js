// One run, kept in step with the server: its status, what it waits for, and each of its events once.

import { Closed } from "./api.js";
import { newestOnly } from "./freshness.js";

export const isRunning = (status) => ["queued", "in_progress"].includes(status);
export const isPaused = (status) => ["requires_action", "waiting"].includes(status);
export const hasEnded = (status) => ["completed", "failed", "cancelled"].includes(status);

export class FollowedRun {
  status;
  // The run as the server last described it.
  latest;
  // Whether its events have been read to the very last.
  isComplete = false;
  // Why it could not be read, until it next can.
  trouble;
  #api;
  #listener;
  #seen = new Set();
  #lastId;
  #readers = 0;
  // How the run stood when its events were last read to their end. Until that changes, there are no more.
  #readAt;

  // `listener` has `hear(name, data)` for events, `draw()` for any other change, and `moved()` for when the run has
  // done something that the rest of the page may not know yet.
  constructor(api, id, listener) {
    this.id = id;
    this.#api = api;
    this.#listener = listener;
  }

  // An answer that was on its way cannot bring an ended run back.
  setStatus(status) {
    if (status && !hasEnded(this.status)) this.status = status;
  }

  // Read whatever is new. It resolves when the run has been read, and its events go on coming after that.
  async catchUp() {
    if (this.isComplete) return;
    try {
      if (!hasEnded(this.status)) await this.#reload();
    } catch (error) {
      return this.#fail(error);
    }
    const standing = JSON.stringify([this.status, this.latest]);
    if (!this.#readers && (isRunning(this.status) || standing !== this.#readAt)) {
      this.read(this.#api.events(this.id, this.#lastId), standing);
    } else {
      this.trouble = undefined;
    }
    this.#listener.draw();
  }

  // Send a decision or an answer, by a function of whether to stream what follows. That stream has no earlier events.
  async give(send) {
    try {
      const events = await send(!this.#readers && !this.trouble);
      if (events) this.read(events);
    } finally {
      await this.catchUp();
      this.#listener.moved();
    }
  }

  // After a hand-over or a drop, the next `catchUp` goes on from the last event.
  async read(stream, standing) {
    const wasOpen = !hasEnded(this.status);
    let hasMoved = isRunning(this.status);
    this.#readers++;
    try {
      const events = await stream;
      this.trouble = undefined;
      for await (const event of events) hasMoved = this.#take(event) || hasMoved;
    } catch (error) {
      // An ended turn can outlast its run, as a fork's does when the original is deleted.
      const isGone = !wasOpen && [404, 409].includes(error.status);
      if (!isGone) return this.#fail(error);
    } finally {
      this.#readers--;
    }
    this.#readAt = standing;
    this.#listener.draw();
    if (wasOpen && hasMoved) this.#listener.moved();
  }

  // Whether the event is new.
  #take({ id, name, data }) {
    if (!id || this.#seen.has(id)) return false;
    this.#seen.add((this.#lastId = id));
    this.#listener.hear(name, data);
    if (name === "answer" || name === "error") {
      this.isComplete = true;
      this.latest = data;
      this.setStatus(data.status);
    }
    return true;
  }

  #reload = newestOnly(
    () => this.#api.run(this.id),
    (run) => {
      if (this.isComplete) return;
      this.latest = run;
      this.setStatus(run.status);
    },
  );

  #fail(error) {
    if (error instanceof Closed) return;
    this.trouble = error.message;
    this.#listener.draw();
  }
}
