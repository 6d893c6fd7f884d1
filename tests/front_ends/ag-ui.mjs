// The stock AG-UI client, driven as docs/front-ends.md says.
import { HttpAgent } from "@ag-ui/client";
import { approveAsOperator, backAgain, END_USER, LOCATE, locate } from "./shared.mjs";

const open = ({ url, session }) => new HttpAgent({ url: `${url}/v1/agents/desk/ag-ui`, threadId: session });

async function run(agent, url, parameters, seen = {}) {
  const runId = crypto.randomUUID();
  for (;;) {
    let last;
    const note = ({ event }) => void (last = event);
    seen.requests++;
    const log = console.error;
    console.error = () => {}; // the client logs a broken connection as well as rejecting
    await agent.runAgent({ runId, ...parameters }, { onRunFinishedEvent: note, onRunErrorEvent: note }).catch((error) => {
      if (!(error instanceof TypeError)) throw error;
    });
    console.error = log;
    if (last && !["run_unfinished", "run_unavailable"].includes(last.code)) return last;
    seen.rejoins++;
    await backAgain(url);
  }
}

const said = (agent, role) => agent.messages.filter((each) => each.role === role && each.content);
const calls = (agent) => agent.messages.flatMap((message) => message.toolCalls ?? []);

const outline = (agent) =>
  agent.messages
    .filter((message) => message.role !== "reasoning" || message.content)
    .map(({ id, role, content, toolCalls }) => [id, role, Array.isArray(content) ? content.length : content, toolCalls]);

export async function turn(options) {
  const { url, text, image, approve = true } = options;
  const agent = open(options);
  const seen = { requests: 0, rejoins: 0, clientCalls: 0 };
  const source = image && { type: "data", mimeType: "image/png", value: image.split(",")[1] };
  const content = image ? [{ type: "text", text }, { type: "image", source }] : text;
  agent.addMessage({ id: "m1", role: "user", content });
  let last, resume;
  do {
    last = await run(agent, url, { tools: [LOCATE], resume }, seen);
    for (const id of last.outcome?.pendingToolCallIds ?? []) {
      seen.clientCalls++;
      const result = locate(JSON.parse(calls(agent).find((call) => call.id === id).function.arguments));
      agent.addMessage({ id: `result-${id}`, role: "tool", toolCallId: id, content: JSON.stringify(result) });
    }
    resume = agent.pendingInterrupts.map(({ id, reason, responseSchema }) => {
      seen.clientCalls += reason === "input_required";
      const payload = reason === "tool_call" ? { approved: approve, reason: "Because" } : responseSchema.enum.at(-1);
      return { interruptId: id, status: "resolved", payload };
    });
  } while (last.outcome && (resume.length || last.outcome.pendingToolCallIds));
  const loaded = open(options);
  await loaded.runAgent();
  return {
    text: said(agent, "assistant").map((message) => message.content).join("|"),
    reasoning: said(agent, "reasoning").map((message) => message.content),
    tools: calls(agent).map((call) => call.function.name),
    error: last.message ?? null,
    ...seen,
    shown: outline(agent),
    loaded: outline(loaded),
  };
}

export async function editAndRegenerate(options) {
  const agent = open(options);
  const states = [];
  const texts = ({ messages }) => messages.map((message) => message.content);
  const send = async (keep, id, content, forwardedProps) => {
    agent.setMessages([...agent.messages.slice(0, keep), { id, role: "user", content }]);
    await agent.runAgent({ forwardedProps });
  };
  const note = async () => {
    const loaded = open(options);
    await loaded.runAgent();
    states.push([texts(agent), texts(loaded)]);
  };
  await send(0, "a", "count a");
  await send(2, "b", "count b");
  await send(2, "b", "count b", { regenerate: true });
  await send(2, "b", "count b", { regenerate: true });
  await send(2, "b", "count b");
  await note();
  await send(0, "a", "count c");
  await note();
  await send(0, "a", "fail");
  await send(0, "a", "count d");
  await note();
  return states;
}

export async function reloadWhilePaused(options) {
  const first = open(options);
  first.addMessage({ id: "m1", role: "user", content: "refund" });
  await first.runAgent();
  const second = open(options);
  await second.runAgent();
  const [{ id }] = second.pendingInterrupts;
  await second.runAgent({ resume: [{ interruptId: id, status: "resolved", payload: { approved: true } }] });
  return [second.messages[0].content, said(second, "assistant").map((message) => message.content).join("|")];
}

export async function waitForAnApprover(options) {
  const agent = Object.assign(open(options), { headers: END_USER });
  agent.addMessage({ id: "m1", role: "user", content: "refund" });
  let runId;
  const seen = { requests: 0 };
  agent.subscribe({ onRunStartedEvent: ({ event }) => void (runId = event.metadata.run_id) });
  await run(agent, options.url, {}, seen);
  const [{ id, metadata }] = agent.pendingInterrupts;
  await approveAsOperator(options.url, runId);
  await agent.runAgent({ resume: [{ interruptId: id, status: "resolved" }] });
  const text = said(agent, "assistant").map((message) => message.content).join("|");
  return [seen.requests, metadata.waitsFor.map((wait) => wait.name), text];
}

/** The user types while a run waits for their decision, and then decides. */
export async function typeWhilePaused(options) {
  const agent = open(options);
  agent.addMessage({ id: "m1", role: "user", content: "refund a" });
  await run(agent, options.url, {});
  agent.addMessage({ id: "m2", role: "user", content: "count b" });
  const resume = [{ interruptId: agent.pendingInterrupts[0].id, status: "resolved", payload: { approved: true } }];
  await run(agent, options.url, { resume });
  return said(agent, "assistant").map((message) => message.content);
}
