// The cards on which a paused run's questions are answered.

import { box, element, keepNumbers, pretty, span, visible } from "./dom.js";

const HINTS = { string: "Your answer", integer: "A whole number", number: "A number" };

// `submit` gets the answer. Whether it fits the schema is for the API to say.
export function questionCard({ id, prompt, schema }, submit) {
  const answer = (value) => submit({ id, value });
  const choices = choicesOf(schema);
  const buttons = choices?.map(([label, value]) => element("button", { onclick: () => answer(value) }, label));
  const title = element("div", { className: "text", dir: "auto" }, visible(prompt));
  return box("approval question", title, buttons ? box("actions", ...buttons) : field(schema, answer));
}

function choicesOf(schema) {
  if (schema.enum) return schema.enum.map((value) => [typeof value === "string" ? visible(value) : pretty(value, 0), value]);
  if (schema.type === "boolean") return [["No", false], ["Yes", true]];
}

function field(schema, answer) {
  const hint = HINTS[schema.type];
  const input = element("input", { placeholder: hint ?? "JSON", ariaLabel: "Your answer", dir: "auto" });
  const onsubmit = (event) => {
    event.preventDefault();
    try {
      answer(schema.type === "string" ? input.value : JSON.parse(input.value, keepNumbers));
    } catch {
      input.setCustomValidity(`${hint ?? "JSON"} is expected.`);
      input.reportValidity();
    }
  };
  input.oninput = () => input.setCustomValidity("");
  const shape = !hint && span("note", `It must fit ${pretty(schema, 0)}`);
  return element("form", { className: "actions", onsubmit }, shape, input, element("button", { className: "primary" }, "Answer"));
}
