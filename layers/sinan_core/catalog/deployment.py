"""The blocks of agents.yaml that describe a deployment: providers, limits, prices and MCP."""

from __future__ import annotations

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from sinan_core.catalog.yaml.section import Amount, Name, Positive, Seconds, Section, ShortOrLong
from sinan_core.sdk.dialects import bedrock


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"\s", text):
        raise ValueError("expected a URL that starts with https:// or http://")
    if parts.username or parts.password:
        raise ValueError("a URL must not hold credentials; name an environment variable or a secret instead")
    return text


def _variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text):
        raise ValueError("expected the name of an environment variable, such as MY_API_KEY, not its value")
    return text


Url = Annotated[str, AfterValidator(_url)]
Api = Literal["responses", "chat_completions"]
Variable = Annotated[str, AfterValidator(_variable)]
Dollars = Annotated[float, Field(gt=0)]


class ProviderConfig(Section):
    """Where a model is served. The key comes from an environment variable or from Secrets Manager."""

    type: Literal["openai", "azure", "bedrock", "compatible"] = "openai"
    api: Api | None = None
    """Unless it is set, Responses is used wherever the host has it."""
    base_url: Url | None = None
    api_version: Name | None = None
    region: Name | None = None
    api_key_env: Variable | None = None
    api_key_secret: Name | None = None
    timeout: Seconds = 180.0

    restrictions = frozenset({"base_url"})

    @model_validator(mode="after")
    def _is_complete(self) -> ProviderConfig:
        if self.type in ("azure", "compatible") and not self.base_url:
            raise ValueError(f"a provider of type {self.type} needs base_url")
        if self.api_key_env and self.api_key_secret:
            raise ValueError("set api_key_env or api_key_secret, not both")
        return self

    def apis_for(self, model: str) -> list[Api]:
        """The API to ask the model by, and then any to try if the host lacks that."""
        if self.api:
            return [self.api]
        if self.type == "bedrock" and not self.base_url and not bedrock.has_responses_api(model):
            return ["chat_completions", "responses"]
        return ["responses", "chat_completions"]


class Limits(Section):
    """Caps on spending and on what one end user may ask, and how long a run waits for a person."""

    tokens_per_run: Positive | None = None
    tokens_per_caller_per_day: Positive | None = None
    dollars_per_caller_per_day: Dollars | None = None
    tokens_per_user_per_day: Positive | None = None
    dollars_per_user_per_day: Dollars | None = None
    tokens_per_tenant_per_day: Positive | None = None
    dollars_per_tenant_per_day: Dollars | None = None
    requests_per_user_per_minute: Positive | None = None
    concurrent_runs_per_user: Annotated[int, Field(gt=0, le=1000)] | None = None
    approval_hours: Annotated[float, Field(gt=0)] = 168.0

    restrictions = frozenset(
        {
            *("tokens_per_run", "requests_per_user_per_minute", "concurrent_runs_per_user"),
            *(f"{unit}_per_{whom}_per_day" for unit in ("tokens", "dollars") for whom in ("caller", "user", "tenant")),
        }
    )

    @property
    def has_dollar_cap(self) -> bool:
        return bool(self.dollars_per_caller_per_day or self.dollars_per_user_per_day or self.dollars_per_tenant_per_day)


class Price(Section):
    """Dollars per million tokens. Cached input costs the same as input unless it is set."""

    input: Amount
    output: Amount
    cached_input: Amount | None = None


class RemoteMCPConfig(Section):
    """An MCP server whose tools agents may use."""

    url: Url
    token_env: Variable | None = None
    token_secret: Name | None = None
    tools: list[Name] | None = None
    needs_approval: ShortOrLong[bool, list[Name]] = False
    approvers: list[Name] = Field(default_factory=list)
    idempotent: ShortOrLong[bool, list[Name]] = False
    optional: bool = False
    """Whether a run goes on without its tools while it is down."""
    timeout: Seconds = 30.0

    restrictions = frozenset({"tools", "needs_approval", "approvers"})

    @model_validator(mode="after")
    def _has_one_token(self) -> RemoteMCPConfig:
        if self.token_env and self.token_secret:
            raise ValueError("set token_env or token_secret, not both")
        if self.approvers and not self.needs_approval:
            raise ValueError("approvers has no effect without needs_approval")
        return self


class MCPResourceConfig(Section):
    uri: Name
    description: str = ""


class MCPPromptArgument(Section):
    name: Name
    description: str = ""
    required: bool = True


class MCPPromptConfig(Section):
    name: Name
    description: str = ""
    arguments: list[ShortOrLong[Name, MCPPromptArgument]] = Field(default_factory=list)


class MCPServerKeys(Section):
    description: str = ""
    resources: list[MCPResourceConfig] = Field(default_factory=list)
    prompts: list[MCPPromptConfig] = Field(default_factory=list)
    guardrails: list[Name] = Field(default_factory=list)
    callers: list[Name] | None = None

    restrictions = frozenset({"callers"})


class MCPServerConfig(MCPServerKeys):
    """An MCP server of this catalog, with its groups expanded and its conditions applied."""

    name: Name
    tools: list[Name] = Field(default_factory=list)
    write_tools: list[Name] = Field(default_factory=list)
