import { type DynamicToolUIPart, getToolName, type ToolUIPart } from "ai";
import type { Conversation } from "./useConversation";

type Props = { part: ToolUIPart | DynamicToolUIPart; chat: Conversation["chat"] };

const STATES = {
  "input-streaming": "Waiting",
  "input-available": "Waiting",
  "approval-requested": "Needs approval",
  "approval-responded": "Sending",
  "output-available": "Done",
  "output-error": "Failed",
  "output-denied": "Rejected",
};

export function ToolCall({ part, chat }: Props) {
  const name = getToolName(part);
  if (name === "sinan_question") return <Question part={part} chat={chat} />;
  if (name === "ask_user" && part.state === "input-available") return null; // its question is shown instead
  if (name === "ask_user" && part.state === "output-available") {
    return (
      <p className="answered">
        {(part.input as { question: string }).question} <strong>{show(part.output)}</strong>
      </p>
    );
  }

  if (part.state === "approval-requested") {
    const decide = (approved: boolean) => () => chat.addToolApprovalResponse({ id: part.approval.id, approved });
    return (
      <section className="prompt" aria-label={`Approval of ${name}`}>
        <h3>
          Allow <code>{name}</code>?
        </h3>
        <Data value={part.input} />
        <div className="choices">
          <button className="primary" onClick={decide(true)}>
            Approve
          </button>
          <button onClick={decide(false)}>Reject</button>
        </div>
      </section>
    );
  }

  return (
    <details className="tool">
      <summary>
        <code>{name}</code> <span className={part.state}>{STATES[part.state]}</span>
      </summary>
      <Data title="Input" value={part.input} />
      <Data title="Result" value={part.errorText ?? part.output} />
    </details>
  );
}

function Question({ part, chat }: Props) {
  if (part.state !== "input-available") return null; // the call that asked it shows what came of it
  const { prompt, schema } = part.input as { prompt: string; schema: { type?: string; enum?: unknown[] } };
  const options = schema.type === "boolean" ? [true, false] : schema.enum;
  const answer = (output: unknown) => chat.addToolOutput({ tool: "sinan_question", toolCallId: part.toolCallId, output });

  return (
    <section className="prompt" aria-label="Question">
      <h3>{prompt}</h3>
      {options ? (
        <div className="choices">
          {options.map((option) => (
            <button key={show(option)} onClick={() => answer(option)}>
              {show(option)}
            </button>
          ))}
        </div>
      ) : (
        <form className="choices" action={(form) => void answer(form.get("answer"))}>
          <input name="answer" aria-label={prompt} required autoComplete="off" />
          <button className="primary">Answer</button>
        </form>
      )}
    </section>
  );
}

/** An end user gets null for the data of a tool that is not `visible`. */
function Data({ title, value }: { title?: string; value: unknown }) {
  if (value == null || show(value) === "{}") return null;
  return (
    <div className="data">
      {title && <h4>{title}</h4>}
      {typeof value !== "object" || Array.isArray(value) ? (
        show(value)
      ) : (
        <dl>
          {Object.entries(value).map(([name, each]) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{show(each)}</dd>
            </div>
          ))}
        </dl>
      )}
    </div>
  );
}

function show(value: unknown) {
  if (typeof value === "boolean") return value ? "Yes" : "No";
  return typeof value === "string" ? value : JSON.stringify(value);
}
