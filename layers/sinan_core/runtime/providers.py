"""Model clients for the catalog's providers."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import httpx2
from agents import Model, ModelProvider, OpenAIChatCompletionsModel, OpenAIResponsesModel
from openai import AsyncAzureOpenAI, AsyncOpenAI, Timeout

from sinan_core.catalog import ProviderConfig
from sinan_core.clock import REAL_CLOCK, Clock
from sinan_core.errors import RunError, RunErrorKind
from sinan_core.sdk.defaults import (
    get_default_model,
    get_default_openai_client,
    get_default_openai_key,
    get_use_responses_by_default,
)
from sinan_core.sdk.json_client import JsonClient
from sinan_core.sdk.requests import is_openai
from sinan_core.settings import Settings
from sinan_core.stores.store import off_loop

if TYPE_CHECKING:
    from sinan_core.secrets_cache import SecretsCache

DEFAULT = "default"


class Providers(ModelProvider):
    """Connections belong to the event loop that opened them, so each loop gets its own clients."""

    def __init__(self, configs: Mapping[str, ProviderConfig], settings: Settings, clock: Clock = REAL_CLOCK) -> None:
        self._clock = clock
        self._configs = configs
        self.settings = settings
        self.new_http_client: Callable[[], httpx2.AsyncClient | None] = lambda: None
        """Makes the connection for each provider's client. Without one, the openai package makes its own."""
        self._clients: dict[asyncio.AbstractEventLoop, dict[str, AsyncOpenAI]] = {}
        self._lifetimes: dict[asyncio.AbstractEventLoop, AsyncGenerator[None, None]] = {}

    def get_model(self, model_name: str | None) -> Model:
        return self.model(DEFAULT, model_name or get_default_model())

    def model(self, provider: str, name: str, client: AsyncOpenAI | None = None) -> Model:
        config = self._configs.get(provider)
        responses = config.api == "responses" if config else get_use_responses_by_default()
        wrapped: Any = JsonClient(client or self.client(provider))
        return (OpenAIResponsesModel if responses else OpenAIChatCompletionsModel)(name, wrapped)

    def client(self, provider: str) -> AsyncOpenAI:
        if provider not in self._configs and (chosen := get_default_openai_client()):
            return chosen.with_options(max_retries=0)
        clients = self._clients[asyncio.get_running_loop()]
        if provider not in clients:
            clients[provider] = self.connect(provider)
        return clients[provider]

    def is_openai(self, provider: str) -> bool:
        return is_openai(self.client(provider))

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

    def connect(self, provider: str) -> AsyncOpenAI:
        if provider != DEFAULT and provider not in self._configs:
            raise RunError(RunErrorKind.CATALOG_CHANGED, f"The catalog has no provider {provider!r}.")
        config = self._configs.get(provider) or ProviderConfig()
        # Retries are the agent's `model_retry` alone: the client's own would multiply them.
        options: dict[str, Any] = {"max_retries": 0, "timeout": Timeout(config.timeout, connect=10)}
        options["http_client"] = self.new_http_client()
        own_key = config.api_key_env or config.api_key_secret
        key = self._key(provider, config)
        if config.type == "bedrock":
            from openai.providers import bedrock

            where: dict[str, Any] = {
                "region": config.region,
                **({"base_url": config.base_url} if config.base_url else {}),
            }
            return AsyncOpenAI(provider=bedrock(**where, token_provider=key if own_key else None), **options)
        if config.type == "azure":
            endpoint = config.base_url or ""
            return AsyncAzureOpenAI(azure_endpoint=endpoint, api_version=config.api_version, api_key=key, **options)
        return AsyncOpenAI(api_key=key, base_url=config.base_url or self.settings.openai_base_url, **options)

    async def secret(self, secret_id: str) -> str:
        return await off_loop(self.secrets.get, secret_id)

    @cached_property
    def secrets(self) -> SecretsCache:
        from sinan_core.secrets_cache import SecretsCache  # loads botocore

        return SecretsCache(self.settings.aws_endpoint, self._clock)

    def _key(self, provider: str, config: ProviderConfig) -> Callable[[], Awaitable[str]]:
        """Read for each request, so that it follows rotation and is in no snapshot."""
        settings = self.settings
        # The deployment's own key goes only to the default provider and to OpenAI, never to another host.
        inherits = provider == DEFAULT or (config.type == "openai" and not config.base_url)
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
