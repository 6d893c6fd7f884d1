"""Deploys the catalog folder to a running stack whenever a file in it, or one of its sources, changes."""

import time
from collections.abc import Callable
from pathlib import Path

from sinan_core.catalog import Catalog, CatalogError, load_catalog
from sinan_core.sources import Sources, Stamp, stamp

_INTERVAL = 0.2


class Reloader:
    """Construct it before the first load, so that an edit made during start-up is seen.

    `error` is why the folder as it stands does not load, and `version` counts the deployments.
    """

    def __init__(self, folder: Path) -> None:
        self.error: str | None = None
        self.version = 0
        self._folder = folder
        self._loaded = self._snapshot()

    def watch(self, deploy: Callable[[Catalog], None], report: Callable[[str | None], None]) -> None:
        """Until interrupted, deploy each edit and `report` its error or None."""
        previous = self._loaded
        while True:
            time.sleep(_INTERVAL)
            current = self._snapshot()
            # An editor's save can take several steps, so the folder must stand still for one interval.
            if current == previous and current != self._loaded:
                self._loaded = current
                self._reload(deploy)
                report(self.error)
            previous = current

    def _reload(self, deploy: Callable[[Catalog], None]) -> None:
        try:
            deploy(load_catalog(self._folder))
        except Exception as error:
            self.error = str(error) if isinstance(error, CatalogError) else f"{type(error).__name__}: {error}"
        else:
            self.error = None
            self.version += 1

    def _snapshot(self) -> Stamp:
        return stamp([self._folder, *Sources.of(self._folder).paths])
