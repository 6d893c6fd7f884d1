// The caller's sessions, with search and the archive.

import { addressOf, here } from "./address.js";
import { onPress } from "./controls.js";
import { $, arrange, element, setText, showEach, span } from "./dom.js";
import { moment } from "./format.js";
import { gather, newestOnly } from "./freshness.js";
import { loading } from "./notices.js";

const PAGE = 20;
const LARGEST_PAGE = 1000;
const TYPING_MS = 200;
const STATUSES = { requires_action: "Needs action", waiting: "Waiting" };

export class SessionList {
  #api;
  #wanted = PAGE;
  #rows = new Map();
  #typing;

  constructor(api) {
    this.#api = api;
    $("search").value = "";
    $("archived").checked = false;
    this.#show({ sessions: [] }, "Loading…");
    $("archived").onchange = () => this.#startOver();
    $("search").oninput = () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.#startOver(), TYPING_MS);
    };
    onPress($("more-sessions"), async () => {
      const shown = this.#rows.size;
      this.#wanted = shown + PAGE;
      if (await this.refresh()) $("sessions").children[shown]?.firstChild.focus();
    });
  }

  refresh() {
    return loading("list of sessions", this.#reload);
  }

  markCurrent() {
    for (const [id, row] of this.#rows) row.firstChild.ariaCurrent = id === here().session ? "page" : null;
  }

  #startOver() {
    this.#wanted = PAGE;
    this.refresh();
  }

  // All that is on show is read again each time, so no row is stale and none is dropped.
  #reload = newestOnly(
    () => {
      const filter = { q: $("search").value.trim(), archived: $("archived").checked };
      const readPage = (cursor, left) => this.#api.sessions({ ...filter, cursor, limit: Math.min(left, LARGEST_PAGE) });
      return gather("sessions", this.#wanted, readPage);
    },
    (found) => this.#show(found, $("search").value.trim() ? "No title matches." : "There are none."),
  );

  #show({ sessions, next }, ifEmpty) {
    const rowFor = (id) => this.#rows.get(id) ?? element("li", {}, element("a", { href: addressOf({ session: id }) }));
    this.#rows = new Map(sessions.map(({ session_id: id }) => [id, rowFor(id)]));
    for (const session of sessions) showEach(this.#rows.get(session.session_id).firstChild, [session], rowContent);
    arrange($("sessions"), [...this.#rows.values()]);
    setText($("no-sessions"), sessions.length ? "" : ifEmpty);
    $("more-sessions").hidden = !next;
    this.markCurrent();
  }
}

function rowContent({ title, agent, status, updated_at: updated }) {
  const name = element("span", { className: "title", dir: "auto" }, title ?? "Untitled session");
  return span(
    "row",
    name,
    status ? span("badge", STATUSES[status]) : span("agent", agent),
    span("when", moment(updated)),
  );
}
