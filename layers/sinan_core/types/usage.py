"""What model calls used."""

from dataclasses import dataclass
from typing import NotRequired

from typing_extensions import TypedDict


class InputDetails(TypedDict):
    cached_tokens: int


class OutputDetails(TypedDict):
    reasoning_tokens: int


class Usage(TypedDict):
    """Counts as a run reports them. `estimated` is there, and true, if the provider did not report all of them."""

    requests: int
    input_tokens: int
    output_tokens: int
    total_tokens: int
    input_tokens_details: InputDetails
    output_tokens_details: OutputDetails
    estimated: NotRequired[bool]


@dataclass(frozen=True)
class Tokens:
    """The same counts, flat, so that they can be added up."""

    requests: int = 0
    input: int = 0
    output: int = 0
    total: int = 0
    cached: int = 0
    """A part of `input`."""
    reasoning: int = 0
    """A part of `output`."""
    estimated_requests: int = 0
    """A part of `requests`."""

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(*map(sum, zip(vars(self).values(), vars(other).values(), strict=True)))

    @classmethod
    def from_usage(cls, usage: Usage) -> "Tokens":
        return cls(
            usage["requests"],
            usage["input_tokens"],
            usage["output_tokens"],
            usage["total_tokens"],
            usage["input_tokens_details"]["cached_tokens"],
            usage["output_tokens_details"]["reasoning_tokens"],
            int(usage.get("estimated", False)),
        )

    def to_usage(self) -> Usage:
        usage = Usage(
            requests=self.requests,
            input_tokens=self.input,
            output_tokens=self.output,
            total_tokens=self.total,
            input_tokens_details={"cached_tokens": self.cached},
            output_tokens_details={"reasoning_tokens": self.reasoning},
        )
        if self.estimated_requests:
            usage["estimated"] = True
        return usage
