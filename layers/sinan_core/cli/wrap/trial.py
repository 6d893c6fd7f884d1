"""Loading an app in a throwaway catalog, without letting it start its work."""

import io
import os
import signal
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import patch

from sinan_core.catalog import CatalogError, load_catalog
from sinan_core.errors import SinanError
from sinan_core.sdk.refused_runs import refusing_runs
from sinan_core.sources import LISTING

IMPORT_SECONDS = 60


class RunsOnImport(SystemExit):
    """An exit, so that it passes the app's `except Exception` and stops its event loop."""


def try_catalog(files: Mapping[str, str], sources: list[Path]) -> None:
    """Raises `SinanError` unless a folder of these files loads. The app's modules stay imported."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, text in {**files, LISTING: "\n".join(map(str, sources))}.items():
            Path(scratch, name).write_text(text, "utf-8")
        try:
            with _not_starting():
                load_catalog(scratch)
        except CatalogError as error:
            lines = []
            for problem in error.problems:
                if Path(problem.file).is_relative_to(scratch):
                    lines.append(": ".join(filter(None, [problem.key, problem.message])))
                else:
                    lines.append(str(replace(problem, file=os.path.relpath(problem.file))))
            raise SinanError("\n".join(["The app does not load.", *lines])) from error


def _refuse(what: str, *_: Any) -> NoReturn:
    raise RunsOnImport(f'the module {what} when it is imported; put that under `if __name__ == "__main__":`')


class _NoInput(io.StringIO):
    def read(self, *_: Any) -> NoReturn:
        _refuse("waits for input")

    readline = read


@contextmanager
def _not_starting() -> Iterator[None]:
    with ExitStack() as undo:
        undo.enter_context(refusing_runs(partial(_refuse, "starts a run")))
        undo.enter_context(patch.multiple(sys, stdin=_NoInput(), argv=sys.argv[:1]))
        if hasattr(signal, "SIGALRM"):
            overdue = partial(_refuse, f"keeps running for {IMPORT_SECONDS} seconds")
            undo.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, overdue))
            signal.setitimer(signal.ITIMER_REAL, IMPORT_SECONDS)
            undo.callback(signal.setitimer, signal.ITIMER_REAL, 0)
        yield
