"""A run in the words of OpenAI's Chat Completions."""

from __future__ import annotations

import time
from typing import Any

from starlette.responses import JSONResponse, Response

from sinan_core.doors.http.exchange import sse
from sinan_core.doors.http.protocols.openai_clients import NO_RETRY, STATUS, error_of, final_in_a_stream, final_status
from sinan_core.doors.http.protocols.parts import RESTARTED, Ending, Grew, Opened, Part, Passage, Retracted
from sinan_core.plain_json import as_text
from sinan_core.types.runs import Run


class Answer:
    """The run's messages as one text. This protocol cannot take text back, so a restart may spoil it."""

    def __init__(self, run_id: str, model: str, include_usage: bool, *, for_ai_sdk: bool) -> None:
        self._for_ai_sdk = for_ai_sdk
        self._id = run_id
        self._head = {"id": run_id, "created": int(time.time()), "model": model}
        self._include_usage = include_usage
        self._has_text = False
        self._is_spoilt = False

    def whole(self, ending: Ending) -> Response:
        if problem := ending.problem:
            status = final_status(problem) if self._for_ai_sdk else STATUS.get(problem.code, 500)
            return JSONResponse(error_of(problem, self._id), status, NO_RETRY)
        reply = {"role": "assistant", "content": as_text(ending.run.response), "refusal": None}
        choice = {"index": 0, "message": reply, "logprobs": None, "finish_reason": "stop"}
        return JSONResponse(
            {**self._head, "object": "chat.completion", "choices": [choice], "usage": _usage(ending.run)}
        )

    def begin(self) -> str:
        return self._chunk({"role": "assistant", "content": ""})

    def write(self, parts: list[Part]) -> str:
        text = ""
        for part in parts:
            match part:
                case Opened(Passage("text")):
                    text += "\n\n" if self._has_text else ""
                    self._has_text = True
                case Grew(Passage("text"), delta):
                    text += delta
                case Retracted(passages):
                    self._is_spoilt |= any(passage.kind == "text" for passage in passages)
        return self._chunk({"content": text}) if text and not self._is_spoilt else ""

    def end(self, ending: Ending) -> str:
        if problem := ending.problem or (RESTARTED if self._is_spoilt else None):
            return sse(error_of(final_in_a_stream(problem) if self._for_ai_sdk else problem, self._id))
        usage = {**self._head, "object": "chat.completion.chunk", "choices": [], "usage": _usage(ending.run)}
        return self._chunk({}, "stop") + (sse(usage) if self._include_usage else "") + "data: [DONE]\n\n"

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return sse({**self._head, "object": "chat.completion.chunk", "choices": [choice]})


def _usage(run: Run) -> dict[str, Any]:
    usage = run.usage
    return {
        "prompt_tokens": usage["input_tokens"],
        "completion_tokens": usage["output_tokens"],
        "total_tokens": usage["total_tokens"],
        "prompt_tokens_details": usage["input_tokens_details"],
        "completion_tokens_details": usage["output_tokens_details"],
    }
