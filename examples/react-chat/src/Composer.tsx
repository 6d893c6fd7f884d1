import { convertFileListToFileUIParts, type FileUIPart } from "ai";
import { type ChangeEvent, type KeyboardEvent, useRef, useState } from "react";
import type { Conversation } from "./useConversation";

/** An image travels in the request, as base64, and Lambda takes 6 MB. A larger one needs `POST /v1/files`. */
const MAX_IMAGE_MB = 4;

export function Composer({ conversation: { chat, isOpen, stop } }: { conversation: Conversation }) {
  const [text, setText] = useState("");
  const [image, setImage] = useState<FileUIPart>();
  const [isTooLarge, setTooLarge] = useState(false);
  const picker = useRef<HTMLInputElement>(null);
  const maySend = !isOpen && !!(text.trim() || image);

  function send() {
    if (!maySend) return;
    const files = image ? [image] : [];
    void chat.sendMessage(text.trim() ? { text: text.trim(), files } : { files });
    setText("");
    setImage(undefined);
    setTooLarge(false);
  }

  function sendOnEnter(event: KeyboardEvent) {
    if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
    event.preventDefault();
    send();
  }

  async function attach({ target }: ChangeEvent<HTMLInputElement>) {
    if (!target.files?.length) return;
    const fits = target.files[0].size <= MAX_IMAGE_MB * 1e6;
    setTooLarge(!fits);
    if (fits) setImage((await convertFileListToFileUIParts(target.files))[0]);
    target.value = ""; // so that the same file can be chosen again
  }

  return (
    <footer>
      {isTooLarge && (
        <p className="note" role="alert">
          An image may have {MAX_IMAGE_MB} MB.
        </p>
      )}
      {image && (
        <div className="attached">
          <img src={image.url} alt="" />
          <span>{image.filename}</span>
          <button className="quiet" onClick={() => setImage(undefined)}>
            Remove
          </button>
        </div>
      )}
      <div className="composer">
        <input ref={picker} type="file" accept="image/png,image/jpeg,image/gif,image/webp" onChange={attach} hidden />
        <button className="quiet attach" aria-label="Attach an image" onClick={() => picker.current?.click()}>
          +
        </button>
        <textarea
          aria-label="Message"
          placeholder="Write a message"
          rows={1}
          autoFocus
          value={text}
          onChange={(event) => setText(event.target.value)}
          onKeyDown={sendOnEnter}
        />
        {isOpen ? (
          <button key="stop" disabled={!stop} onClick={stop}>
            Stop
          </button>
        ) : (
          <button key="send" className="primary" disabled={!maySend} onClick={send}>
            Send
          </button>
        )}
      </div>
    </footer>
  );
}
