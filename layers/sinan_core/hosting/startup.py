"""Doing at initialisation what would otherwise slow the first request."""

from __future__ import annotations

import gc
import logging
import random
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
from pydantic import BaseModel

from sinan_core import aws
from sinan_core.catalog import ProviderConfig
from sinan_core.hosting.service import Service
from sinan_core.hosting.warmup import NAME, warm_up
from sinan_core.sdk.failures import log_fields
from sinan_core.sdk.nested_runs import name_of
from sinan_core.secrets_cache import forget_secrets
from sinan_core.stores.head import SessionKey
from sinan_core.stores.tables.table import Write

log = logging.getLogger("sinan")


@contextmanager
def starting_up() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


async def prime(service: Service, *models: type[BaseModel], plain: bool) -> None:
    """Sends nothing and stores nothing. `plain` says that this function also asks models without streaming."""
    catalog, runtime = service.catalog, service.runtime
    for model in models:
        model.model_rebuild()
    used = {(agent.provider, name_of(agent.model)) for agent in catalog.agents.values()}
    await _prime_aws(service)
    with _optional():
        for api in {catalog.providers.get(provider, ProviderConfig()).apis_for(name)[0] for provider, name in used}:
            for stream in (True, False) if plain else (True,):
                await warm_up(runtime.resolver, api, stream=stream)
    await runtime.providers.open()
    for provider, name in used:
        with _optional():
            runtime.providers.client(provider, name)
    for name in catalog.agents:
        with _optional():
            for tool in runtime.resolver.agent(name).function_tools:
                tool.callee.prepare()
    await anyio.sleep(0)  # loads the backend that the first connection would


async def after_restore(service: Service) -> None:
    """Environments restored from one snapshot would otherwise share its random numbers, credentials and secrets."""
    random.seed()
    aws.reset()
    forget_secrets()
    await _prime_aws(service)


async def _prime_aws(service: Service) -> None:
    store, key = service.runtime.store, SessionKey(NAME, NAME)
    secrets = service.runtime.providers.secrets
    put = Write("put", key.pk, NAME, {"data": b""})
    with _optional(), aws.canned(service.settings.aws_endpoint):
        for writes in ([put], [put, key.update({"run": NAME}, run=None)]):
            await store.call(store.rows.write, *writes)
        await store.call(store.sessions.items, key)
        await service.wake(key)
        await service.call_aws("events", "put_events", Entries=[{}])
        await secrets.get(NAME)
    secrets.clear()


@contextmanager
def _optional() -> Iterator[None]:
    """What cannot be primed fails the runs that need it, and not the whole function."""
    try:
        yield
    except Exception as error:
        log.warning("Something could not be primed", extra=log_fields(error))
