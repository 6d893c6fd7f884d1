// Form fields made from a JSON Schema. Each is `{node, read}`, and `read` gives nothing for a field left empty.
// Whether a value fits is for the server to say. What has no field of its own is written as JSON.

import { labelled } from "./controls.js";
import { element, note } from "./dom.js";
import { isObject, parse, pretty, visible } from "./format.js";

const YES_OR_NO = [
  ["Yes", true],
  ["No", false],
];
const INPUT_TYPES = { date: "date", email: "email", uri: "url" };

// `whole` is the schema that a `$ref` points into, and `value` what the field starts with.
export function fieldFor(given, { label, required = true, value, whole = given, depth = 0 }) {
  const schema = simplified(given, whole);
  const name = visible(schema.title ?? label);
  const options = { name, required, value: value === undefined ? schema.default : value };
  const choices = choicesOf(schema);
  const itemChoices = schema.type === "array" && choicesOf(simplified(schema.items, whole));
  let field;
  if (choices) field = choiceField(choices, "radio", options);
  else if (itemChoices) field = choiceField(itemChoices, "checkbox", options);
  else if (schema.type === "string") field = textField(schema, options);
  else if (schema.type === "integer" || schema.type === "number") field = numberField(schema, options);
  else if (schema.properties && required && depth < 4) field = objectField(schema, { ...options, whole, depth });
  else field = jsonField(schema, options);
  if (schema.description) field.node.append(note(visible(schema.description)));
  return field;
}

// A schema for values like this one.
export function schemaLike(value) {
  if (isObject(value)) {
    const properties = Object.fromEntries(Object.entries(value).map(([name, each]) => [name, schemaLike(each)]));
    return Object.keys(value).length ? { type: "object", properties, required: Object.keys(value) } : {};
  }
  return ["string", "number", "boolean"].includes(typeof value) ? { type: typeof value } : {};
}

// Without a reference, and without the alternative of null that an optional field has.
function simplified(schema = {}, whole) {
  const alternatives = schema.anyOf?.filter(({ type }) => type !== "null");
  const own = { ...schema, ...(alternatives?.length === 1 && alternatives[0]) };
  const path = own.$ref?.startsWith("#/") ? own.$ref.split("/").slice(1) : undefined;
  return { ...path?.reduce((part, key) => part?.[key], whole), ...own };
}

function choicesOf({ type, enum: values, oneOf }) {
  const name = (value) => (typeof value === "string" ? visible(value) : pretty(value, 0));
  if (values) return values.map((value) => [name(value), value]);
  if (oneOf?.every((each) => each.const !== undefined))
    return oneOf.map((each) => [name(each.title ?? each.const), each.const]);
  return type === "boolean" ? YES_OR_NO : undefined;
}

const caption = (name, required) => (required ? name : `${name} (optional)`);

function group(className, label, children) {
  return element("fieldset", { className }, element("legend", { dir: "auto" }, label), ...children);
}

function choiceField(choices, type, { name, required, value }) {
  const isOne = type === "radio";
  const shared = { type, name: crypto.randomUUID(), required: required && isOne };
  const inputs = choices.map(([, each]) => element("input", { ...shared, checked: [value].flat().includes(each) }));
  const labels = choices.map(([text], index) => element("label", {}, inputs[index], element("bdi", {}, text)));
  const read = () => {
    const chosen = choices.filter((_, index) => inputs[index].checked).map(([, each]) => each);
    return isOne || !(chosen.length || required) ? chosen[0] : chosen;
  };
  return { node: group("choices", caption(name, required), labels), read };
}

function textField({ format }, { name, required, value }) {
  const [tag, shape] = INPUT_TYPES[format] ? ["input", { type: INPUT_TYPES[format] }] : ["textarea", { rows: 1 }];
  const input = element(tag, { ...shape, dir: "auto", required: required && value === undefined, value: value ?? "" });
  const untouched = input.value; // the browser may have changed its line ends
  const read = () => (input.value === untouched ? value : input.value);
  return { node: labelled(caption(name, required), input), read };
}

function numberField({ type, minimum = "", maximum = "" }, { name, required, value }) {
  const step = type === "integer" ? 1 : "any";
  const input = element("input", { type: "number", step, min: minimum, max: maximum, required, value: value ?? "" });
  const read = () => (/^-?[1-9]\d*$/.test(input.value) ? parse(input.value) : input.valueAsNumber);
  return { node: labelled(caption(name, required), input), read: () => (input.value ? read() : undefined) };
}

function objectField({ properties, required: needed = [] }, { name, value, whole, depth }) {
  const keys = Object.keys(properties);
  const fields = keys.map((key) => {
    const options = { label: key, required: needed.includes(key), value: value?.[key], whole, depth: depth + 1 };
    return fieldFor(properties[key], options);
  });
  const nodes = fields.map(({ node }) => node);
  const read = () => Object.fromEntries(keys.map((key, index) => [key, fields[index].read()]));
  return { node: group("object", name, nodes), read };
}

function jsonField(schema, { name, required, value }) {
  const text = value === undefined ? "" : JSON.stringify(value, null, 2);
  const input = element("textarea", { className: "json", rows: 1, spellcheck: false, required, value: text });
  const node = labelled(caption(`${name}, as JSON`, required), input);
  if (Object.keys(schema).length) node.append(note(`It must fit ${pretty(schema, 0)}`));
  const read = () => {
    try {
      return input.value.trim() ? parse(input.value) : undefined;
    } catch {
      throw new Error(`${name} is not valid JSON. Text needs double quotes.`);
    }
  };
  return { node, read };
}
