"""Fixtures that make catalogs. Every test has them."""

import itertools

import pytest

from sinan_core import load_catalog
from sinan_core.catalog import isolated_registries
from tests.support import kit


@pytest.fixture(autouse=True)
def effects():
    kit.EFFECTS.clear()
    kit.RELEASED.clear()
    yield kit.EFFECTS
    kit.RELEASED.set()


@pytest.fixture
def catalog_of(tmp_path):
    """`catalog_of(desk={...}, billing={...})` loads a catalog of those agents over the kit's tools.

    It also has whatever the test has registered by then, which goes when the test ends.
    """
    numbers = itertools.count()

    def load(tools=kit.TOOLS, python="", top=None, **agents):
        return load_catalog(kit.write_catalog(tmp_path / f"config{next(numbers)}", agents, tools, python, top))

    with isolated_registries():
        yield load


@pytest.fixture
def desk(make_sinan, catalog_of):
    """A stack with one agent that has every tool."""
    return make_sinan(catalog_of(desk={"tools": ["lookup", "charge", "refund", "hang", "dump", "whoami"]}))


_AGENTS = """\
agents:
  desk:
    description: Helps with orders
    tools: [whoami, refund]
    handoffs: [billing]
  billing:
    description: Explains invoices
"""
_TOOLS = '''\
from sinan_core import current_run, register_tool


@register_tool
async def whoami() -> str:
    """Name the caller."""
    return current_run().caller


@register_tool(needs_approval=True)
async def refund(order_id: str) -> dict:
    """Refund an order."""
    return {"refunded": order_id}
'''


@pytest.fixture
def config(tmp_path):
    """A small catalog folder that a test may edit. Its agents have no guardrails, so their text streams."""
    folder = tmp_path / "config"
    folder.mkdir()
    (folder / "agents.yaml").write_text(_AGENTS)
    (folder / "tools.py").write_text(_TOOLS)
    return folder
