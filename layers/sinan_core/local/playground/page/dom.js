// Every node is built here, and a string only ever becomes a text node.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export const box = (className, ...children) => element("div", { className }, ...children);
export const span = (className, ...children) => element("span", { className }, ...children);
export const note = (...children) => element("p", { className: "note" }, ...children);
export const code = (text) => element("code", {}, text);

// Any address but a web page's or a mailbox's is left as text.
export function link(address, ...children) {
  const url = URL.parse(address);
  if (!["http:", "https:", "mailto:"].includes(url?.protocol)) return span("", ...children);
  return element("a", { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer" }, ...children);
}

// Give `parent` these children. Those that are there already are not moved, which would cost them the focus.
export function arrange(parent, nodes) {
  const wanted = new Set(nodes.filter(Boolean));
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

const drawn = new WeakMap();

// Give `parent` a child for each item. `make` is called only for items that are new or changed, so the others keep
// what was typed, selected or opened in them.
export function showEach(parent, items, make) {
  const before = drawn.get(parent) ?? new Map();
  const after = new Map();
  for (const item of items.filter(Boolean)) {
    let key = JSON.stringify(item);
    while (after.has(key)) key += "+";
    after.set(key, before.get(key) ?? make(item));
  }
  drawn.set(parent, after);
  arrange(parent, [...after.values()]);
}

// Writing the same text again would lose a selection, and make a screen reader repeat it.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}
