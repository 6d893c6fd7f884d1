"""The pytest fixtures. pytest loads this module for every project, so the stack is imported only when it is used."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from sinan_core.local.model import ModelServer

if TYPE_CHECKING:
    from sinan_core.catalog import Catalog
    from sinan_core.local.emulator import Emulator
    from sinan_core.testing.harness import Sinan


@pytest.fixture(scope="session")
def sinan_emulator() -> Iterator[Emulator]:
    """Emulated AWS, shared by the whole test session."""
    from sinan_core.local.emulator import Emulator

    with Emulator() as emulator:
        yield emulator


@pytest.fixture
def sinan_model(request: pytest.FixtureRequest) -> Iterator[ModelServer]:
    """A scripted model. Requests that it had to refuse are listed in a failed test's report."""
    with ModelServer() as model:
        request.node.stash[_MODEL] = model
        yield model


@pytest.fixture
def sinan_catalog(request: pytest.FixtureRequest) -> Catalog | Path:
    """What the `sinan` fixture serves: the project's config/ folder, unless you override this fixture.

    The project is pytest's root, or if that has no catalog, the nearest folder above the test that has one.
    """
    folders = [parent / "config" for parent in (request.config.rootpath, *request.path.parents)]
    return next((folder for folder in folders if any(folder.glob("agents.y*ml"))), folders[0])


@pytest.fixture
def make_sinan(
    sinan_emulator: Emulator, sinan_model: ModelServer, sinan_catalog: Catalog | Path, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Callable[..., Sinan]]:
    """`make_sinan(catalog=None, **options)` starts a stack with its own table and queues, for this test only."""
    from sinan_core.local.resources import FAKE_CREDENTIALS, REAL_CREDENTIALS
    from sinan_core.testing.harness import launch

    # A tool or guardrail with its own AWS or OpenAI client must not reach the real service from a test.
    elsewhere = {
        "AWS_ENDPOINT_URL": sinan_emulator.url,
        "OPENAI_BASE_URL": sinan_model.url,
        "OPENAI_API_KEY": "scripted",
    }
    for name, value in (FAKE_CREDENTIALS | elsewhere).items():
        monkeypatch.setenv(name, value)
    for name in REAL_CREDENTIALS:
        monkeypatch.delenv(name, raising=False)
    sinan_emulator.calls.clear()

    with ExitStack() as cleanup:

        def make(catalog: Catalog | Path | None = None, **options: Any) -> Sinan:
            return launch(cleanup, catalog or sinan_catalog, sinan_model, sinan_emulator, **options)

        yield make
        sinan_model.stop()  # Ends replies that stall or wait at a gate, so that their runs can finish.


@pytest.fixture
def sinan(make_sinan: Callable[..., Sinan]) -> Sinan:
    """A client for your catalog, running on emulated AWS with a scripted model."""
    return make_sinan()


_MODEL = pytest.StashKey[ModelServer]()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    model = item.stash.get(_MODEL, None)
    if call.when == "call" and call.excinfo and model and model.problems:
        item.add_report_section("call", "scripted model", "\n".join(model.problems))
