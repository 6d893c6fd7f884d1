// Buttons and forms whose work takes a request. Each does its work once, shows that it is busy, and says if it failed.

import { Closed } from "./api.js";
import { element } from "./dom.js";
import { icon } from "./icons.js";
import { excuse, setProblem } from "./notices.js";

// The second click of a double click could land on whatever the first has moved under the pointer.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

// `control` is marked as busy and not disabled, which would cost it the focus.
export async function attempt(control, work, fail) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    if (!(error instanceof Closed)) fail(excuse(error));
  } finally {
    control.ariaBusy = null;
  }
}

// The same, with a failure shown at the top of the page.
export function act(control, name, work) {
  setProblem("action");
  return attempt(control, work, (detail) =>
    setProblem("action", { title: `${name} failed.`, detail, isDismissible: true }),
  );
}

export function onPress(node, work) {
  node.onclick = () => act(node, node.ariaLabel ?? node.textContent, work);
  return node;
}

export const button = (label, work, className = "") =>
  onPress(element("button", { type: "button", className }, label), work);

export function iconButton(name, label, work) {
  return onPress(
    element("button", { type: "button", className: "icon", ariaLabel: label, title: label }, icon(name)),
    work,
  );
}

export const submitButton = (label, properties) => element("button", { className: "primary", ...properties }, label);

// A form that shows its own failure, and keeps what was typed. `work` gets the button that was pressed.
export function form(properties, work, ...children) {
  const failure = element("p", { className: "refused", role: "alert" });
  const node = element("form", { autocomplete: "off", ...properties }, ...children, failure);
  node.onsubmit = (event) => {
    event.preventDefault();
    failure.textContent = "";
    attempt(
      node,
      () => work(event.submitter),
      (text) => (failure.textContent = text),
    );
  };
  return node;
}

export const labelled = (label, input) =>
  element("label", { className: "field" }, element("span", { dir: "auto" }, label), input);
