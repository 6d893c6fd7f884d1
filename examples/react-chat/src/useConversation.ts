// useChat, set up for Sinan. An assistant message is one run, and its metadata says how that run stands.
import { useChat } from "@ai-sdk/react";
import { getToolName, isToolUIPart } from "ai";
import { useEffect, useState } from "react";
import { browserTools } from "./browserTools";
import { cancelRun, explain, type History, loadHistory, type Message, transport } from "./sinan";

const REJOIN_MS = 500;

export type Conversation = ReturnType<typeof useConversation>;

export function useConversation(id: string, history: History) {
  const [cursor, setCursor] = useState(history.next);
  const [notice, setNotice] = useState<string>();

  const chat = useChat<Message>({
    id,
    messages: history.messages,
    transport,
    sendAutomaticallyWhen: ({ messages }) => hasUnsentReply(messages.at(-1)),
    onToolCall: async ({ toolCall: { toolName: tool, toolCallId, input } }) => {
      if (!Object.hasOwn(browserTools, tool)) return; // a question, which the user answers
      try {
        void chat.addToolOutput({ tool, toolCallId, output: await browserTools[tool].run(input) });
      } catch (error) {
        void chat.addToolOutput({ tool, toolCallId, state: "output-error", errorText: String(error) });
      }
    },
    onFinish: ({ message, isAbort }) => {
      setNotice(undefined);
      if (isAbort || message.metadata?.status !== "in_progress") return;
      chat.clearError(); // the stream has ended, but the run has not
      setTimeout(() => rejoin(message), REJOIN_MS);
    },
  });

  /** Replays the message from its start, even if its run has ended meanwhile. */
  function rejoin(message: Message): Promise<void> {
    return chat.resumeStream({ headers: { "X-Sinan-Run": message.id } });
  }

  useEffect(() => {
    const loaded = history.messages.at(-1);
    if (loaded?.metadata?.status === "in_progress" || (loaded && awaitsBrowserTool(loaded))) void rejoin(loaded);
  }, [history]);

  const last = chat.messages.at(-1);
  const openTurn = last && isOpen(last) ? last : undefined;
  const isReading = chat.status === "submitted" || chat.status === "streaming";
  const isWorking = isReading || (last?.metadata?.status === "in_progress" && !chat.error);
  // A message that a guardrail has blocked is not stored, and would be blocked again.
  const hasQuestion = last?.role === "user" || chat.messages.at(-2)?.role === "user";
  const mayRepeat = hasQuestion && !last?.metadata?.error?.code.endsWith("_tripwire");

  async function stop() {
    await cancelRun(id);
    if (openTurn && !isWorking) await rejoin(openTurn); // a paused run has no stream that would show its end
  }

  async function showEarlier() {
    const page = await loadHistory(id, cursor);
    const isNew = (shown: Message[]) => (message: Message) => !shown.some((each) => each.id === message.id);
    chat.setMessages((shown) => [...page.messages.filter(isNew(shown)), ...shown]);
    setCursor(page.next);
  }

  const reporting = (action: () => Promise<void>) => () => {
    setNotice(undefined);
    action().catch((error) => setNotice(explain(error)));
  };

  return {
    chat,
    isWorking,
    isOpen: isReading || !!openTurn,
    error: isWorking ? undefined : chat.error ? explain(chat.error) : last?.metadata?.error?.message,
    notice,
    // An open run is looked at again, and only one that has ended is made anew.
    retry: openTurn ? () => rejoin(openTurn) : mayRepeat ? () => chat.regenerate() : undefined,
    stop: openTurn && reporting(stop),
    showEarlier: cursor ? reporting(showEarlier) : undefined,
  };
}

function isOpen(message: Message) {
  return ["in_progress", "requires_action", "waiting"].includes(message.metadata?.status ?? "");
}

/** `onToolCall` gets only the calls of a stream. */
function awaitsBrowserTool(message: Message) {
  const waiting = message.parts.filter(isToolUIPart).filter((call) => call.state === "input-available");
  return waiting.some((call) => Object.hasOwn(browserTools, getToolName(call)));
}

/** The SDK's own predicates wait for every call of the step, and so would wait for somebody else's approval too. */
function hasUnsentReply(message?: Message) {
  const calls = message?.parts.filter(isToolUIPart) ?? [];
  return calls.some(
    ({ state, providerExecuted }) =>
      state === "approval-responded" || (!providerExecuted && ["output-available", "output-error"].includes(state)),
  );
}
