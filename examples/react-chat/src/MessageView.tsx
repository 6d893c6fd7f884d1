import { isToolUIPart } from "ai";
import type { Message } from "./sinan";
import { ToolCall } from "./ToolCall";
import type { Conversation } from "./useConversation";

type Props = { message: Message; chat: Conversation["chat"]; isLast: boolean };

export function MessageView({ message, chat, isLast }: Props) {
  const { status, error } = message.metadata ?? {};
  return (
    <article className={message.role} aria-label={message.role === "user" ? "You" : "Assistant"}>
      {message.parts.map((part, index) =>
        isToolUIPart(part) ? <ToolCall key={part.toolCallId} part={part} chat={chat} /> : <Part key={index} part={part} />,
      )}
      {status === "cancelled" && <p className="note">Stopped</p>}
      {error && !isLast && <p className="note">{error.message}</p>}
    </article>
  );
}

function Part({ part }: { part: Message["parts"][number] }) {
  switch (part.type) {
    case "text":
      return <p className="text">{part.text}</p>;
    case "reasoning":
      return (
        <details className="reasoning">
          <summary>Reasoning</summary>
          <p>{part.text}</p>
        </details>
      );
    case "file":
      return part.mediaType.startsWith("image/") ? (
        <img src={part.url} alt={part.filename ?? "An image"} />
      ) : (
        <a href={part.url}>{part.filename ?? "A file"}</a>
      );
    case "source-url":
      return <a href={part.url}>{part.title ?? part.url}</a>;
  }
}
