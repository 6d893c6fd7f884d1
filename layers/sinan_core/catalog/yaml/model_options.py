"""The YAML forms of the SDK's model settings and hosted tools."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from agents import CodeInterpreterTool, FileSearchTool, ModelSettings, Tool, WebSearchTool
from openai.types.shared import ReasoningEffort
from pydantic import Field, model_validator

from sinan_core.catalog.policies import Fallback
from sinan_core.catalog.yaml.section import Count, FreeForm, Name, Positive, Seconds, Section, ShortOrLong

Penalty = Annotated[float, Field(ge=-2, le=2)]
Level = Literal["low", "medium", "high"]


class ReasoningConfig(Section):
    effort: ReasoningEffort = None
    summary: Literal["auto", "concise", "detailed"] | None = None
    context: Literal["auto", "current_turn", "all_turns"] | None = None
    mode: str | None = None


class ContextManagementConfig(Section):
    type: str
    compact_threshold: Positive | None = None


class PromptCacheConfig(Section):
    mode: str | None = None
    ttl: str | None = None


class ModelSettingsConfig(Section):
    """The fields of the SDK's ModelSettings. Retries are set by the agent's `model_retry`."""

    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    frequency_penalty: Penalty | None = None
    presence_penalty: Penalty | None = None
    tool_choice: Name | None = None
    parallel_tool_calls: bool | None = None
    truncation: Literal["auto", "disabled"] | None = None
    max_tokens: Positive | None = None
    reasoning: ReasoningConfig | None = None
    verbosity: Level | None = None
    metadata: dict[str, str] | None = None
    store: bool | None = None
    prompt_cache_retention: Literal["in_memory", "24h"] | None = None
    prompt_cache_options: PromptCacheConfig | None = None
    context_management: list[ContextManagementConfig] | None = None
    include_usage: bool | None = None
    preserve_raw_usage: bool | None = None
    response_include: list[Name] | None = None
    top_logprobs: Count | None = None
    timeout: Seconds | None = None
    extra_query: FreeForm | None = None
    extra_body: FreeForm | None = None
    extra_headers: dict[str, str] | None = None
    extra_args: FreeForm | None = None

    def build(self) -> ModelSettings:
        return ModelSettings(**self.model_dump(exclude_unset=True))


class FallbackConfig(Section):
    """A model to try when those before it are down. What is not given is the agent's own."""

    provider: Name | None = None
    model: Name | None = None
    model_settings: ModelSettingsConfig | None = None

    @model_validator(mode="after")
    def _names_something(self) -> FallbackConfig:
        if not (self.provider or self.model):
            raise ValueError("set provider, model or both")
        return self

    def build(self) -> Fallback:
        return Fallback(self.model, self.provider, self.model_settings.build() if self.model_settings else None)


class UserLocationConfig(Section):
    city: str | None = None
    country: str | None = None
    region: str | None = None
    timezone: str | None = None


class WebSearchConfig(Section):
    search_context_size: Level = "medium"
    allowed_domains: list[Name] | None = None
    user_location: UserLocationConfig | None = None
    external_web_access: bool | None = None

    restrictions = frozenset({"allowed_domains"})

    def build(self) -> Tool:
        options = self.given()
        if (domains := options.pop("allowed_domains", None)) is not None:
            options["filters"] = {"allowed_domains": domains}
        if self.user_location:
            options["user_location"] = {"type": "approximate", **self.user_location.given()}
        return WebSearchTool(**options)


class FileSearchConfig(Section):
    vector_store_ids: Annotated[list[Name], Field(min_length=1)]
    max_num_results: Positive | None = None
    include_search_results: bool = False
    ranking_options: FreeForm | None = None
    filters: FreeForm | None = None

    def build(self) -> Tool:
        return FileSearchTool(**self.given())


class CodeInterpreterConfig(Section):
    container: ShortOrLong[Name, FreeForm] = Field(default={"type": "auto"})

    def build(self) -> Tool:
        container: Any = self.container
        return CodeInterpreterTool({"type": "code_interpreter", "container": container})


class HostedToolConfig(Section):
    """A tool that the provider runs: its name alone, or its name with options under it."""

    web_search: WebSearchConfig | None = None
    file_search: FileSearchConfig | None = None
    code_interpreter: CodeInterpreterConfig | None = None

    switches = frozenset({"web_search", "file_search", "code_interpreter"})

    @model_validator(mode="after")
    def _names_one(self) -> HostedToolConfig:
        if len(self.model_fields_set) != 1:
            raise ValueError("name one of web_search, file_search and code_interpreter in each item")
        return self

    def build(self) -> Tool:
        (options,) = self.given().values()
        tool: Tool = options.build()
        return tool
