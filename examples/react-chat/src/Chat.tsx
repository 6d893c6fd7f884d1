import { Composer } from "./Composer";
import { MessageView } from "./MessageView";
import type { History, Wait } from "./sinan";
import { useConversation } from "./useConversation";

const OPENERS = ["Where is order A1001?", "Refund order A1002", "What is my local time?"];

export function Chat({ id, history }: { id: string; history: History }) {
  const conversation = useConversation(id, history);
  const { chat, isWorking, isOpen, error, notice, retry, showEarlier } = conversation;
  const waits = chat.messages.at(-1)?.metadata?.waitsFor ?? [];

  return (
    <>
      <main>
        <div className="log" role="log">
          {showEarlier && (
            <button className="quiet earlier" onClick={showEarlier}>
              Show earlier messages
            </button>
          )}
          {chat.messages.length === 0 && (
            <div className="welcome">
              <h2>How can we help?</h2>
              {OPENERS.map((text) => (
                <button key={text} onClick={() => chat.sendMessage({ text })}>
                  {text}
                </button>
              ))}
            </div>
          )}
          {chat.messages.map((message, index) => (
            <MessageView key={message.id} message={message} chat={chat} isLast={index === chat.messages.length - 1} />
          ))}
          {isWorking && <div className="working" role="status" aria-label="Working" />}
          {waits.length > 0 && (
            <p className="note">
              Waiting for {waits.map(describe).join(" and ")}.
              <button className="quiet" onClick={retry}>
                Check again
              </button>
            </p>
          )}
          {error && <Problem text={error} retry={retry} />}
          {notice && <Problem text={notice} />}
          {retry && !isOpen && !error && (
            <button className="quiet regenerate" onClick={retry}>
              Regenerate
            </button>
          )}
        </div>
      </main>
      <Composer conversation={conversation} />
    </>
  );
}

export function Problem({ text, retry }: { text: string; retry?: () => void }) {
  return (
    <div className="problem" role="alert">
      <p>{text}</p>
      {retry && <button onClick={retry}>Retry</button>}
    </div>
  );
}

function describe({ kind, name }: Wait) {
  return { approval: `our staff to approve ${name}`, signal: `word of “${name}”`, sleep: "a set time" }[kind];
}
