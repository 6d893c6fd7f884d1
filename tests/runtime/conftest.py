import itertools

import pytest

from sinan_core import load_catalog
from tests.runtime import kit


@pytest.fixture(autouse=True)
def effects():
    kit.EFFECTS.clear()
    kit.RELEASED.clear()
    yield kit.EFFECTS
    kit.RELEASED.set()


@pytest.fixture
def catalog_of(tmp_path):
    """`catalog_of(desk={...}, billing={...})` loads a catalog of those agents over the kit's tools."""
    numbers = itertools.count()

    def load(tools=kit.TOOLS, python="", top=None, **agents):
        return load_catalog(kit.write_catalog(tmp_path / f"config{next(numbers)}", agents, tools, python, top))

    return load


@pytest.fixture
def desk(make_sinan, catalog_of):
    """A stack with one agent that has every tool."""
    return make_sinan(catalog_of(desk={"tools": ["lookup", "charge", "refund", "hang", "dump", "whoami"]}))
