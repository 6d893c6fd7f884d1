import { generateId } from "ai";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { Chat, Problem } from "./Chat";
import { explain, loadHistory } from "./sinan";
import "./style.css";

// The address names the conversation, and Sinan stores it. The page keeps nothing.
const id = new URLSearchParams(location.search).get("chat") || generateId();
history.replaceState(null, "", `?${new URLSearchParams({ chat: id })}`);

const content = await loadHistory(id).then(
  (stored) => <Chat id={id} history={stored} />,
  (error) => (
    <main>
      <Problem text={explain(error)} retry={() => location.reload()} />
    </main>
  ),
);

createRoot(document.getElementById("root")!).render(
  <StrictMode>
    <header>
      <h1>Support</h1>
      <a className="button" href="?">
        New chat
      </a>
    </header>
    {content}
  </StrictMode>,
);
