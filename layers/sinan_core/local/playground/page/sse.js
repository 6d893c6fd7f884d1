// Server-Sent Events. The browser's `EventSource` cannot post, or name a caller.

import { parse } from "./format.js";

// `read` gives the next piece of text, and nothing at the end.
export async function* eventsIn(read) {
  let line = "";
  let fields = {};
  for (let piece = await read(); piece !== undefined; piece = await read()) {
    const [first, ...rest] = piece.split("\n");
    line += first;
    for (const next of rest) {
      const [, name, value] = /^([^:\r]*):? ?([^\r]*)/.exec(line);
      if (name) {
        fields[name] = value;
      } else if (!line.startsWith(":")) {
        if (fields.data) yield { id: fields.id, name: fields.event, data: parse(fields.data) };
        fields = {};
      }
      line = next;
    }
  }
}
