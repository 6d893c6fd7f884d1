// Acting as another caller. Under `sinan dev`, a name and its claims stand in for a token.

import { DEFAULT_CALLER, go, here } from "./address.js";
import { Api } from "./api.js";
import { labelled } from "./controls.js";
import { openDialog } from "./dialog.js";
import { element, note } from "./dom.js";
import { parse } from "./format.js";

export function openSignIn() {
  const now = here();
  const plain = { spellcheck: false, autocapitalize: "none" };
  const caller = element("input", { ...plain, value: now.caller, placeholder: DEFAULT_CALLER });
  const claims = element("textarea", {
    ...plain,
    className: "json",
    rows: 3,
    value: now.claims ?? "",
    placeholder: '{"roles": ["manager"]}',
  });
  const content = [
    labelled("Caller", caller),
    note("A name such as jwt:ada is an end user. Any other, such as local or key:ops, is a back end."),
    labelled("Claims of an end user's token, as JSON", claims),
  ];
  openDialog({ title: "Sign in as", content, confirm: "Sign in" }, async () => {
    const identity = { caller: caller.value.trim() || DEFAULT_CALLER, claims: onOneLine(claims.value) };
    await new Api(identity).agents(); // the server says what is wrong with it, if anything is
    go({ ...identity, inbox: now.inbox });
  });
  caller.select();
}

function onOneLine(text) {
  try {
    return text.trim() && JSON.stringify(parse(text));
  } catch {
    throw new Error("The claims are not valid JSON.");
  }
}
