"""Model clients for the catalog's providers."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from typing import Any

import httpx2
from agents import Model, ModelProvider, OpenAIChatCompletionsModel, OpenAIResponsesModel
from openai import AsyncAzureOpenAI, AsyncOpenAI, Timeout

from sinan_core.catalog import ProviderConfig
from sinan_core.catalog.definitions import DEFAULT_PROVIDER
from sinan_core.clock import REAL_CLOCK, Clock
from sinan_core.errors import RunError, RunErrorKind
from sinan_core.runtime.host_memory import HostMemory
from sinan_core.sdk.defaults import (
    get_default_model,
    get_default_openai_client,
    get_default_openai_key,
    get_use_responses_by_default,
)
from sinan_core.sdk.dialects import bedrock
from sinan_core.sdk.dialects.requests import is_openai
from sinan_core.secrets_cache import SecretsCache, SecretUnavailable
from sinan_core.settings import Settings


class Providers(ModelProvider):
    """Connections belong to the event loop that opened them, so each loop gets its own clients."""

    def __init__(self, configs: Mapping[str, ProviderConfig], settings: Settings, clock: Clock = REAL_CLOCK) -> None:
        self._configs = configs
        self.settings = settings
        self.memory = HostMemory(clock)
        self.secrets = SecretsCache(settings.aws_endpoint, clock)
        self.new_http_client: Callable[[], httpx2.AsyncClient | None] = lambda: None
        """Makes the connection for each provider's client. Without one, the openai package makes its own."""
        self._clients: dict[asyncio.AbstractEventLoop, dict[tuple[str, str | None], AsyncOpenAI]] = {}
        self._lifetimes: dict[asyncio.AbstractEventLoop, AsyncGenerator[None, None]] = {}

    def get_model(self, model_name: str | None) -> Model:
        return self.models(DEFAULT_PROVIDER, model_name)[0]

    def models(self, provider: str, name: str | None, client: AsyncOpenAI | None = None) -> list[Model]:
        """The model on each API that its host may have, the likeliest first. Without a name, a prompt may choose it."""
        model, config = name or get_default_model(), self._configs.get(provider) or ProviderConfig()
        client = client or self.client(provider, model)
        apis = (
            config.apis_for(model)
            if provider in self._configs or get_use_responses_by_default()
            else ["chat_completions"]
        )
        return [
            OpenAIResponsesModel(model, client, model_is_explicit=bool(name))
            if api == "responses"
            else OpenAIChatCompletionsModel(model, client)
            for api in (apis[:1] if is_openai(client) else apis)
        ]

    def client(self, provider: str, model: str) -> AsyncOpenAI:
        if provider not in self._configs and (chosen := get_default_openai_client()):
            return chosen.with_options(max_retries=0)
        clients = self._clients[asyncio.get_running_loop()]
        key = provider, self._base_url(provider, model)
        if key not in clients:
            clients[key] = self.connect(provider, model)
        return clients[key]

    async def open(self) -> None:
        """Get ready for the running loop."""
        if (loop := asyncio.get_running_loop()) not in self._clients:
            self._clients[loop] = {}
            self._lifetimes[loop] = lifetime = self._lifetime(loop)
            await anext(lifetime)

    async def close(self) -> None:
        """Close the running loop's clients now, rather than when it shuts down."""
        if lifetime := self._lifetimes.get(asyncio.get_running_loop()):
            await lifetime.aclose()

    async def _lifetime(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
        """A loop closes its unfinished generators when it shuts down, which is the moment to close its clients."""
        try:
            yield
        finally:
            del self._lifetimes[loop]
            for client in self._clients.pop(loop).values():
                await client.close()

    def connect(self, provider: str, model: str) -> AsyncOpenAI:
        if provider != DEFAULT_PROVIDER and provider not in self._configs:
            raise RunError(RunErrorKind.CATALOG_CHANGED, f"The catalog has no provider {provider!r}.")
        config = self._configs.get(provider) or ProviderConfig()
        # Retries are the agent's `model_retry` alone: the client's own would multiply them.
        options: dict[str, Any] = {"max_retries": 0, "timeout": Timeout(config.timeout, connect=10)}
        options["http_client"] = self.new_http_client()
        own_key = config.api_key_env or config.api_key_secret
        key = self._key(provider, config)
        base_url = self._base_url(provider, model)
        if config.type == "bedrock":
            from openai.providers import bedrock as signed

            host = signed(region=config.region, base_url=base_url, token_provider=key if own_key else None)
            return AsyncOpenAI(provider=host, **options)
        if config.type == "azure" and not (config.api_version or os.environ.get("OPENAI_API_VERSION")):
            base_url = re.sub(r"(/openai(/v1)?)?/*$", "/openai/v1", base_url or "", count=1)  # which takes no version
        elif config.type == "azure":
            return AsyncAzureOpenAI(
                azure_endpoint=base_url or "", api_version=config.api_version, api_key=key, **options
            )
        return AsyncOpenAI(api_key=key, base_url=base_url, **options)

    def _base_url(self, provider: str, model: str) -> str | None:
        config = self._configs.get(provider)
        if not (config and config.type == "bedrock"):
            return (config and config.base_url) or self.settings.openai_base_url
        region = config.region or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        given = config.base_url or os.environ.get("AWS_BEDROCK_BASE_URL")
        return bedrock.base_url(model, region or "", given) if region or given else None

    async def secret(self, secret_id: str) -> str:
        """Raises a `RunError` whose kind says whether trying again later can help."""
        try:
            return await self.secrets.get(secret_id)
        except SecretUnavailable as error:
            if error.passing:
                raise RunError(RunErrorKind.PROVIDER_ERROR, str(error)) from error.__cause__
            message = "A key could not be read from Secrets Manager."
            raise RunError(RunErrorKind.PROVIDER_AUTH, message) from error.__cause__

    def _key(self, provider: str, config: ProviderConfig) -> Callable[[], Awaitable[str]]:
        """Read for each request, so that it follows rotation and is in no snapshot."""
        settings = self.settings
        # The deployment's own key goes only to the default provider and to OpenAI, never to another host.
        inherits = provider == DEFAULT_PROVIDER or (config.type == "openai" and not config.base_url)
        secret_id = config.api_key_secret or (settings.model_secret if inherits and not config.api_key_env else None)

        async def key() -> str:
            if secret_id:
                return await self.secret(secret_id)
            if config.api_key_env:
                return required_variable(config.api_key_env)
            if inherits and (found := get_default_openai_key() or settings.openai_api_key):
                return found
            if config.base_url or settings.openai_base_url:
                return "none"  # a local server that wants no key
            return required_variable("OPENAI_API_KEY")

        return key


def required_variable(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise RunError(RunErrorKind.PROVIDER_AUTH, f"The environment variable {name} is not set.")
