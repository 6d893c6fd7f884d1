// Where a run's time and tokens went: its steps as bars on the wall clock.

import { Closed } from "./api.js";
import { box, code, element, note, setText, span } from "./dom.js";
import { count, duration } from "./format.js";

const KINDS = { model: "Model", tool: "Tool", guardrail: "Guardrail", retry: "Retry", wait: "Wait" };

// The steps are asked for only when it is opened.
export class Timeline {
  #summary = element("summary");
  #content = box("steps");
  #run;

  constructor(api, runId) {
    const load = async () => {
      try {
        this.#content.replaceChildren(table(await api.steps(runId)), this.#caption(runId));
      } catch (error) {
        if (!(error instanceof Closed))
          this.#content.replaceChildren(note(`The steps could not be loaded. ${error.message}`));
      }
    };
    const ontoggle = () => this.node.open && load();
    this.node = element("details", { className: "timeline", ontoggle }, this.#summary, this.#content);
  }

  update({ created_at: created, ended_at: ended }, run) {
    this.#run = run;
    const tokens = run && (run.usage.estimated ? "about " : "") + count(run.usage.total_tokens, "token");
    setText(this.#summary, [ended && duration(ended - created), tokens].filter(Boolean).join(" · ") || "Timeline");
  }

  #caption(runId) {
    return note(code(runId), this.#run?.provider && ` · ${this.#run.provider}`);
  }
}

function table({ steps, started, ended }) {
  const end = Math.max(ended ?? started, ...steps.map((step) => step.ended ?? step.started));
  const headings = ["Step", "When", "Time", "Tokens"].map((text) =>
    element("th", { scope: "col" }, span("unseen", text)),
  );
  const rows = steps.map((step) => row(step, started, end));
  return element("table", {}, element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...rows));
}

function row(step, start, end) {
  const percent = (seconds) => (100 * seconds) / (end - start || 1);
  const seconds = (step.ended ?? end) - step.started;
  const bar = span("bar", span("unseen", `after ${duration(Math.max(step.started - start, 0))}`));
  bar.style.left = `clamp(0%, ${percent(step.started - start)}%, 100% - 4px)`;
  bar.style.width = `${percent(seconds)}%`;
  const kind = span("kind", KINDS[step.kind] ?? step.kind);
  const name = element("th", { scope: "row", title: `${step.name}, for ${step.agent}` }, kind, " ", step.name);
  name.style.paddingLeft = `${step.depth * 14}px`;
  const cells = [span("track", bar), duration(seconds), result(step)].map((content) => element("td", {}, content));
  return element(
    "tr",
    { className: `step step-${step.kind}${step.failed || step.unknown ? " step-failed" : ""}` },
    name,
    ...cells,
  );
}

function result({ usage, failed, unknown }) {
  if (unknown) return "outcome unknown";
  if (failed || !usage) return failed && "failed";
  const { input_tokens_details: input, output_tokens_details: output } = usage;
  const title = `${input.cached_tokens} cached, ${output.reasoning_tokens} reasoning`;
  return element("span", { title }, `${usage.input_tokens} in · ${usage.output_tokens} out`);
}
