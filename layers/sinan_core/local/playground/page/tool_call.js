// One call of a tool: a row that opens to show its arguments and result.

import { box, code, element, setText, span } from "./dom.js";
import { pretty } from "./format.js";

const LABELS = {
  running: "Running",
  waiting: "Waiting",
  completed: "Done",
  failed: "Failed",
  pending: "Detached",
  unfinished: "Not finished",
  unknown: "Outcome unknown",
};

export class ToolCall {
  isOpen = true;
  #label = span("state");

  constructor({ id, tool, arguments: given }) {
    this.id = id;
    const short = pretty(given ?? {}, 0).slice(0, 200);
    const brief = element("span", { className: "brief", ariaHidden: "true" }, short !== "{}" && short);
    const summary = element("summary", {}, code(tool), brief, this.#label);
    this.node = element("details", { className: "tool" }, summary, ...section("Arguments", given));
    this.mark("running");
  }

  finish({ output, status }) {
    this.isOpen = false;
    this.node.append(...section("Result", output));
    this.mark(status ?? "completed");
  }

  mark(state) {
    this.node.dataset.state = state;
    setText(this.#label, LABELS[state] ?? state);
  }
}

// An end user gets null for the data of a tool that is not `visible`.
function section(label, value) {
  if (value === undefined) return [];
  const content =
    value === null ? box("hidden-data", "Not shown to end users.") : element("pre", { tabIndex: 0 }, pretty(value));
  return [box("label", label), content];
}
