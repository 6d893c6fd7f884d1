// Markdown, parsed by the playground's server. Its trees become nodes of a few known kinds, and nothing else.

import { Api } from "./api.js";
import { box, code, element, link, showEach, span } from "./dom.js";

const PLAIN_TAGS = ["p", "ul", "li", "blockquote", "strong", "em", "s", "code", "thead", "tbody", "tr"];
const TEXTS_A_REQUEST = 20;
const SHORTEST_REST_MS = 50;

const api = new Api();
const waiting = new Set();
let parsing;

// A text that may still be growing. What has not been parsed yet shows at once, as it was written.
export class Markdown {
  node = box("text");
  text;
  #parsed = "";
  #tail = new Text();
  #isShown = Promise.withResolvers();
  // Resolves once the first parse has come, or has failed.
  shown = this.#isShown.promise;

  constructor(text) {
    this.set(text);
  }

  set(text) {
    if (text === this.text) return;
    this.text = text;
    if (!text.startsWith(this.#parsed)) this.show("", []);
    this.#showTail();
    waiting.add(this);
    parsing ??= parseAll();
  }

  show(parsed, blocks) {
    if (blocks && this.text.startsWith(parsed)) {
      this.#parsed = parsed;
      showEach(this.node, blocks, build);
      this.#showTail();
    }
    this.#isShown.resolve();
  }

  #showTail() {
    this.#tail.data = this.text.slice(this.#parsed.length);
    if (!this.#tail.data) return this.#tail.remove();
    let last = this.node;
    while (last.lastElementChild?.matches("p, ul, ol, li, blockquote, pre, pre > code")) last = last.lastElementChild;
    this.#tail.data = /\s*$/.exec(this.#parsed.slice(-2))[0] + this.#tail.data; // the parser drops that space
    last.append(this.#tail);
  }
}

// One request at a time, with as long a rest as it took, so a fast stream cannot keep the server busy.
async function parseAll() {
  await undefined; // texts that are set together go together
  while (waiting.size) {
    const batch = [...waiting].slice(0, TEXTS_A_REQUEST);
    const texts = batch.map((each) => each.text);
    for (const each of batch) waiting.delete(each);
    const started = performance.now();
    const trees = await api.markdown(texts.map((text) => text.toWellFormed())).catch(() => []);
    batch.forEach((each, index) => each.show(texts[index], trees[index]));
    await new Promise((resume) => setTimeout(resume, Math.max(performance.now() - started, SHORTEST_REST_MS)));
  }
  parsing = undefined;
}

function build(tree) {
  if (typeof tree === "string") return new Text(tree);
  const { tag, attrs } = tree;
  const children = tree.children.map(build);
  if (PLAIN_TAGS.includes(tag)) return element(tag, ["p", "ul"].includes(tag) ? { dir: "auto" } : {}, ...children);
  switch (tag) {
    case "a":
      return link(attrs.href, ...children);
    case "img": // loading it would tell its host whatever the model has put in the address
      return link(attrs.src, `Image: ${tree.children[0] || attrs.src}`);
    case "pre":
      return element("pre", { tabIndex: 0 }, attrs.language && span("language", attrs.language), code(...children));
    case "ol":
      return element("ol", { start: attrs.start ?? 1, dir: "auto" }, ...children);
    case "table":
      return element("div", { className: "wide", tabIndex: 0 }, element("table", {}, ...children));
    case "th":
    case "td":
      return element(tag, { className: /center|right/.exec(attrs.style)?.[0] ?? "" }, ...children);
    case "hr":
      return element("hr");
  }
  const level = /^h([1-6])$/.exec(tag)?.[1];
  return level ? element(`h${Math.min(Number(level) + 1, 6)}`, { dir: "auto" }, ...children) : span("", ...children);
}
