// The calls that the caller may decide on, in anybody's run.

import { approvalCard } from "./approval.js";
import { button } from "./controls.js";
import { $, arrange, box, element, note, setText, showEach } from "./dom.js";
import { gather, newestOnly } from "./freshness.js";
import { showHeader } from "./header.js";
import { loading } from "./notices.js";
import { pinToEnd } from "./scrolling.js";

const PAGE = 50;

// It is read whether or not it is open, for the count in the sidebar.
export class Inbox {
  #api;
  #changed;
  #wanted = PAGE;
  #node = box("inbox");
  #cards = box("waits");
  #empty;
  #more = button("Show more", () => this.#showMore(), "quiet");

  constructor(api, changed) {
    this.#api = api;
    this.#changed = changed;
    this.#empty = box(
      "blank",
      element("h2", {}, "Nothing to decide"),
      note(`Calls that ${api.caller} may approve will appear here.`),
    );
    $("inbox-count").hidden = true;
  }

  open() {
    showHeader({ title: "Approvals" });
    $("welcome").hidden = $("composer").hidden = true;
    arrange($("view"), [this.#node]);
    pinToEnd(false);
    $("scroller").scrollTop = 0;
  }

  refresh() {
    return loading("approvals inbox", this.#reload);
  }

  #reload = newestOnly(
    () => gather("approvals", this.#wanted, this.#api.inbox),
    ({ approvals, next }) => {
      showEach(this.#cards, approvals, (approval) =>
        approvalCard(approval, (decision) => this.#decide(approval, decision)),
      );
      arrange(this.#node, [approvals.length ? this.#cards : this.#empty, next && this.#more]);
      $("inbox-count").hidden = !approvals.length;
      setText($("inbox-count"), `${approvals.length}${next ? "+" : ""}`);
    },
  );

  #showMore() {
    this.#wanted = this.#cards.children.length + PAGE;
    return this.refresh();
  }

  async #decide({ run_id: runId }, decision) {
    try {
      await this.#api.decide(runId, decision, false);
    } finally {
      await this.#changed();
    }
  }
}
