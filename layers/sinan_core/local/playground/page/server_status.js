// Whether the server is there, and how its catalog stands. Asking costs no call to AWS.

import { Api, NoAnswer } from "./api.js";
import { $ } from "./dom.js";
import { setProblem } from "./notices.js";

const INTERVAL_MS = 2000;

// `changed` is called when the server has a new catalog, has gone, or is back.
export async function watchServer(changed) {
  const api = new Api();
  let before;
  for (let isFirst = true; ; isFirst = false) {
    if (isFirst || !document.hidden) {
      const status = await api.status().catch(() => undefined);
      show(status);
      if (!isFirst && status?.version !== before?.version) changed();
      before = status;
    }
    await new Promise((resume) => setTimeout(resume, INTERVAL_MS));
  }
}

function show(status) {
  const { message } = new NoAnswer();
  const gone = {
    title: message,
    cause: message,
    detail: "What is shown may be out of date. Start it again with sinan dev.",
  };
  const broken = status?.error && {
    title: "The catalog has an error. The last good version is still serving.",
    detail: status.error,
  };
  setProblem("server", status ? broken : gone);
  $("demo").hidden = !status?.demo;
}
