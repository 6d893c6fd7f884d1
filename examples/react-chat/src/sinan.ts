// Where Sinan is, and the requests that useChat does not make itself.
import { DefaultChatTransport, type UIMessage } from "ai";
import { toolDescriptions } from "./browserTools";

const url = import.meta.env.VITE_SINAN_URL ?? "";
const api = `${url}/v1/agents/${import.meta.env.VITE_SINAN_AGENT ?? "support"}/ai-sdk`;

/** A deployment needs the signed-in user's token here, as `Authorization: Bearer …`. */
const headers = (): Record<string, string> => ({});

export type Wait = { kind: "approval" | "sleep" | "signal"; name: string; approvers?: string[] };

export type Message = UIMessage<{
  status: "in_progress" | "requires_action" | "waiting" | "completed" | "failed" | "cancelled";
  waitsFor: Wait[];
  error?: { code: string; message: string };
}>;

export type History = { messages: Message[]; next?: string };

export const transport = new DefaultChatTransport<Message>({
  api,
  headers,
  // Sinan has the history, and reads only the ids of earlier messages. So an image is not sent again with every turn.
  prepareSendMessagesRequest: ({ id, messages, trigger, messageId }) => {
    const earlier = messages.slice(0, -1).map(({ id, role }) => ({ id, role }));
    return { body: { id, messages: [...earlier, messages.at(-1)], trigger, messageId, tools: toolDescriptions } };
  },
});

export const loadHistory = (chatId: string, cursor?: string): Promise<History> =>
  request("GET", `${api}/${encodeURIComponent(chatId)}${cursor ? `?cursor=${cursor}` : ""}`);

/** useChat's own `stop()` only hangs up, and the run would go on. */
export const cancelRun = (chatId: string) => request("POST", `${url}/v1/sessions/${encodeURIComponent(chatId)}/cancel`);

async function request(method: string, address: string) {
  const response = await fetch(address, { method, headers: headers() });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { statusCode: response.status });
  return response.json();
}

/** A refused request has the body of the answer as its message. */
export function explain(error: Error): string {
  try {
    const body = JSON.parse(error.message);
    return (body.error ?? body).message ?? error.message; // the gateway's own refusals are {message}
  } catch {
    return error instanceof TypeError || "statusCode" in error ? "The server could not be reached." : error.message;
  }
}
