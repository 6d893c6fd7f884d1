// The Chat state machine and transport that useChat wraps, set up as docs/front-ends.md says.
import { approveAsOperator, backAgain, END_USER, LOCATE, locate, sleep, until } from "./shared.mjs";

/** As React's, it keeps copies: what the stream does to a message shows only when it is written. */
class State {
  status = "ready";
  error = undefined;
  constructor(messages) {
    this.messages = messages;
  }
  snapshot = (value) => structuredClone(value);
  pushMessage = (message) => (this.messages = [...this.messages, structuredClone(message)]);
  popMessage = () => (this.messages = this.messages.slice(0, -1));
  replaceMessage = (index, message) => (this.messages = this.messages.with(index, structuredClone(message)));
}

async function open({ client, url, session, agent = "desk", headers = {}, rejoins = true }, messages = []) {
  const ai = await import(client);
  const api = `${url}/v1/agents/${agent}/ai-sdk`;
  const seen = { requests: 0, rejoins: 0, clientCalls: 0 };
  let busy = 0;
  const counted = (...request) => (seen.requests++, fetch(...request));
  const chat = new (class extends ai.AbstractChat {})({
    id: session,
    state: new State(messages),
    transport: new ai.DefaultChatTransport({ api, headers, fetch: counted, body: { tools: { locate: LOCATE } } }),
    sendAutomaticallyWhen: (state) =>
      ai.lastAssistantMessageIsCompleteWithToolCalls(state) ||
      ai.lastAssistantMessageIsCompleteWithApprovalResponses(state),
    onToolCall: ({ toolCall: { toolName, toolCallId, input } }) => {
      seen.clientCalls++;
      const output = toolName === "sinan_question" ? input.schema.enum.at(-1) : locate(input);
      chat.addToolOutput({ tool: toolName, toolCallId, output });
    },
    onFinish: async ({ message, isAbort }) => {
      if (!rejoins || isAbort || message.metadata?.status !== "in_progress") return;
      busy++, seen.rejoins++;
      await backAgain(url);
      await chat.resumeStream({ headers: { "X-Sinan-Run": message.id } });
      busy--;
    },
  });
  const idle = () => !busy && ["ready", "error"].includes(chat.status);
  const settled = () => until(async () => idle() && (await sleep(30), idle()));
  const load = async () => {
    const { messages } = await (await fetch(`${api}/${session}`, { headers })).json();
    return messages.length ? ai.validateUIMessages({ messages }) : [];
  };
  return { chat, seen, settled, load };
}

const textOf = (message) => message.parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("|");

const outline = (messages) =>
  messages.map((message) => [
    message.id,
    ...message.parts
      .filter((part) => part.type !== "step-start" && part.type !== "tool-sinan_question")
      .map((part) => (part.toolCallId ? [part.type, part.state] : [part.type, part.text ?? part.mediaType])),
  ]);

async function decideAll({ chat, settled }, approved) {
  for (let part; (part = chat.lastMessage.parts.find((each) => each.state === "approval-requested")); ) {
    await chat.addToolApprovalResponse({ id: part.approval.id, approved, reason: "Because" });
    await settled();
  }
}

export async function turn(options) {
  const { text, image, approve = true } = options;
  const opened = await open(options);
  const { chat, seen, settled, load } = opened;
  await chat.sendMessage({ text, files: image && [{ type: "file", mediaType: "image/png", url: image }] });
  await settled();
  await decideAll(opened, approve);
  const answers = chat.messages.filter((message) => message.role === "assistant");
  const parts = answers.flatMap((message) => message.parts);
  return {
    text: answers.map(textOf).join("|"),
    reasoning: parts.filter((part) => part.type === "reasoning").map((part) => part.text),
    tools: parts.filter((part) => part.toolCallId).map((part) => part.type.replace("tool-", "")),
    error: chat.error?.message ?? null,
    ...seen,
    shown: outline(chat.messages),
    loaded: outline(await load()),
  };
}

export async function editAndRegenerate(options) {
  const { chat, load } = await open(options);
  const states = [];
  const note = async () => states.push([chat.messages.map(textOf), (await load()).map(textOf)]);
  await chat.sendMessage({ text: "count a" });
  await chat.sendMessage({ text: "count b" });
  await chat.regenerate();
  await chat.regenerate();
  await note();
  await chat.sendMessage({ text: "count c", messageId: chat.messages[0].id });
  await note();
  await chat.sendMessage({ text: "fail", messageId: chat.messages[0].id });
  await chat.sendMessage({ text: "count d", messageId: chat.messages[0].id });
  await note();
  return states;
}

/** A page that is loaded anew while its run waits for a decision. */
export async function reloadWhilePaused(options) {
  const first = await open(options);
  await first.chat.sendMessage({ text: "refund" });
  const second = await open(options, await first.load());
  await second.chat.resumeStream();
  await decideAll(second, true);
  return second.chat.messages.map(textOf);
}

export async function stop(options) {
  const { chat, load } = await open(options);
  const sent = chat.sendMessage({ text: "stall" });
  await until(() => chat.messages.length === 2 && textOf(chat.lastMessage));
  await fetch(`${options.url}/v1/sessions/${options.session}/cancel`, { method: "POST" });
  await sent;
  return [chat.status, chat.lastMessage.metadata.status, chat.messages.map(textOf), (await load()).map(textOf)];
}

/** An end user's call, which is not theirs to approve. */
export async function waitForAnApprover(options) {
  const { chat, seen, settled } = await open({ ...options, headers: END_USER });
  await chat.sendMessage({ text: "refund" });
  await settled();
  const { id, metadata } = chat.lastMessage;
  const requests = seen.requests;
  await approveAsOperator(options.url, id);
  await chat.resumeStream({ headers: { "X-Sinan-Run": id } });
  return [requests, metadata.waitsFor.map((wait) => wait.name), chat.messages.slice(1).map(textOf).join("|")];
}
