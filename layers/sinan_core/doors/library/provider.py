"""Choosing the process's model provider in Python, for programs whose catalog names none."""

from __future__ import annotations

from typing import Literal

from agents import set_default_openai_api, set_default_openai_client, set_tracing_disabled
from openai import AsyncAzureOpenAI, AsyncOpenAI, Timeout
from pydantic import BaseModel, ConfigDict, SecretStr

from sinan_core.catalog.deployment import Api, ProviderConfig
from sinan_core.sdk.dialects.requests import is_openai


class _Provider(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True, defer_build=True)

    api_key: SecretStr
    use_for_tracing: bool | None = None
    """Whether the SDK sends this key to OpenAI with its traces. By default, only a key for OpenAI itself."""


class OpenAIProviderConfig(_Provider):
    """OpenAI, or with `base_url` a server that has its API."""

    provider: Literal["openai"] = "openai"
    base_url: str | None = None
    organization: str | None = None
    project: str | None = None
    api_mode: Api = "responses"
    disable_tracing: bool = False

    def connect(self, timeout: Timeout) -> AsyncOpenAI:
        return AsyncOpenAI(
            base_url=self.base_url,
            organization=self.organization,
            project=self.project,
            api_key=self.api_key.get_secret_value(),
            timeout=timeout,
        )


class AzureOpenAIProviderConfig(_Provider):
    """An Azure OpenAI resource. Without `azure_deployment`, each agent's `model` names its deployment."""

    provider: Literal["azure_openai"] = "azure_openai"
    azure_endpoint: str
    api_version: str
    azure_deployment: str | None = None
    api_mode: Api = "chat_completions"
    disable_tracing: bool = True

    def connect(self, timeout: Timeout) -> AsyncOpenAI:
        return AsyncAzureOpenAI(
            azure_endpoint=self.azure_endpoint,
            azure_deployment=self.azure_deployment,
            api_version=self.api_version,
            api_key=self.api_key.get_secret_value(),
            timeout=timeout,
        )


def configure_llm_provider(config: OpenAIProviderConfig | AzureOpenAIProviderConfig) -> AsyncOpenAI:
    """Make this the SDK's default client, and return it. A catalog's `providers.default` still comes first."""
    client = config.connect(Timeout(ProviderConfig().timeout, connect=10))
    share_key = is_openai(client) if config.use_for_tracing is None else config.use_for_tracing
    set_default_openai_api(config.api_mode)
    set_default_openai_client(client, share_key)
    if config.disable_tracing:
        set_tracing_disabled(True)
    return client
