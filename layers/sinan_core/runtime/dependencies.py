"""What all runs of one deployment, or of one library call, work with."""

from __future__ import annotations

from dataclasses import dataclass

from sinan_core.catalog import Catalog
from sinan_core.catalog.resolver import Resolver
from sinan_core.clock import Clock
from sinan_core.runtime.providers import Providers
from sinan_core.settings import Settings
from sinan_core.stores.store import Store


@dataclass(frozen=True)
class Dependencies:
    store: Store
    resolver: Resolver
    providers: Providers

    @property
    def catalog(self) -> Catalog:
        return self.resolver.catalog

    @property
    def settings(self) -> Settings:
        return self.providers.settings

    @property
    def clock(self) -> Clock:
        return self.store.clock
