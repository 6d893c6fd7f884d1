// The page shows what its address names, and keeps that in step with the server.

import { addressOf, here } from "./address.js";
import { Agents } from "./agents.js";
import { Api } from "./api.js";
import { Conversation } from "./conversation.js";
import { closeDialogs } from "./dialog.js";
import { $ } from "./dom.js";
import { setDrawer } from "./drawer.js";
import { focusHome, keepFocus } from "./focus.js";
import { Watcher } from "./freshness.js";
import { icon } from "./icons.js";
import { Inbox } from "./inbox.js";
import { forgetProblems } from "./notices.js";
import { watchServer } from "./server_status.js";
import { SessionList } from "./session_list.js";
import { openSignIn } from "./sign_in.js";

// What belongs to the caller. It is all made anew for another.
let api, agents, sessions, inbox;
let conversation;

const watcher = new Watcher(() => Promise.all([conversation, sessions, inbox].map((part) => part?.refresh())));

function changed() {
  watcher.tellOtherTabs();
  return watcher.checkNow();
}

function signIn(identity) {
  api?.close();
  api = new Api(identity);
  [agents, sessions, inbox] = [new Agents(api), new SessionList(api), new Inbox(api, changed)];
  $("announcer").replaceChildren();
  $("caller").textContent = identity.caller;
  $("new-session").href = addressOf();
  $("inbox-link").href = addressOf({ inbox: "open" });
}

async function open() {
  const place = here();
  conversation?.close();
  closeDialogs();
  setDrawer(false);
  forgetProblems("action", "session", "list of agents");
  if (place.caller !== api?.caller || place.claims !== api.claims) signIn(place);
  conversation = place.inbox ? undefined : new Conversation(place, agents, changed);
  if (place.inbox) inbox.open();
  $("inbox-link").ariaCurrent = place.inbox ? "page" : null;
  agents.draw();
  sessions.markCurrent();
  focusHome();
  await watcher.checkNow();
  if (document.activeElement === $("title")) focusHome(); // a session has no message box until it has loaded
}

for (const node of document.querySelectorAll("[data-icon]")) node.prepend(icon(node.dataset.icon));
$("skip").onclick = focusHome;
$("sign-in").onclick = openSignIn;
addEventListener("hashchange", open);
keepFocus();
open();
watchServer(() => watcher.checkNow());
