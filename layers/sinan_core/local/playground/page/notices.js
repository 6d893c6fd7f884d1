// Telling the user what has gone wrong, and telling a screen reader what has happened.

import { Closed, NoAnswer } from "./api.js";
import { $, element, showEach } from "./dom.js";
import { icon } from "./icons.js";

const problems = new Map([["server", undefined]]);

// Show a problem above the conversation until it is called again for `topic` without one.
export function setProblem(topic, problem) {
  problems.set(topic, problem && { topic, ...problem });
  // Of those that have one cause, the first is enough.
  const byCause = Map.groupBy([...problems.values()].filter(Boolean), (each) => each.cause ?? each.topic);
  const firsts = [...byCause.values()].map(([first]) => first);
  showEach($("problems"), firsts, problemBar);
}

function problemBar({ topic, title, detail, isDismissible }) {
  const dismiss = { type: "button", className: "icon", ariaLabel: "Dismiss", onclick: () => setProblem(topic) };
  const text = element("div", { role: "alert" }, element("strong", {}, title), detail && element("p", {}, detail));
  return element("div", { className: "problem" }, text, isDismissible && element("button", dismiss, icon("close")));
}

export const forgetProblems = (...topics) => topics.forEach((topic) => setProblem(topic));

// Resolves to whether `work` succeeded. If not, its problem shows until it next does.
export async function loading(topic, work) {
  try {
    await work();
    setProblem(topic);
    return true;
  } catch (error) {
    if (error instanceof Closed) return false;
    setProblem(topic, { title: `The ${topic} could not be loaded.`, detail: error.message, cause: error.message });
    return false;
  }
}

// Why something that the user asked for was not done.
export function excuse(error) {
  return error instanceof NoAnswer ? "No answer came from the server, so this may not have been saved." : error.message;
}

export function announce(text) {
  const message = element("p", {}, text);
  $("announcer").append(message);
  setTimeout(() => message.remove(), 10_000);
}
