import importlib
import os
import sys

import pytest

from sinan_core.catalog import CatalogError, get_tool_registry, load_catalog
from sinan_core.local.bundle import bundle
from sinan_core.local.reloader import Reloader
from sinan_core.testing import call
from tests.support.apps import home, write_files  # noqa: F401

SHOP = {
    "shop/__init__.py": "",
    "shop/agents.py": "from agents import Agent",
    "shop/db.py": "from importlib.resources import files\nSTATUS = (files('shop') / 'data/status.txt').read_text()",
    "shop/data/status.txt": "shipped",
    "shop/orders/__init__.py": "",
    "shop/orders/tools.py": """
        from shop import agents
        from sinan_core import register_context, register_tool
        from .. import db

        @register_tool
        def track():
            return db.STATUS

        register_context(lambda caller, context: caller)
    """,
    "shop/migrate.py": "raise SystemExit('a script')",
    "shop/__main__.py": "from sinan_core import register_tool\nraise SystemExit('the app')",
    "shop/tests/fakes.py": "from sinan_core import register_tool\nraise SystemExit('a test')",
}
CATALOG = {"config/agents.yaml": "agents: {desk: {tools: [track]}}", "config/sources.txt": "# Ours\n\n../shop\n"}


@pytest.fixture
def project(home):  # noqa: F811
    write_files(home, SHOP | CATALOG)
    return home


def status(catalog):
    return catalog.tools.get_tool("track").function()


def refusal(project, files):
    write_files(project, files)
    with pytest.raises(CatalogError) as caught:
        load_catalog("config")
    return str(caught.value).replace(f"{project}/", "")


@pytest.mark.parametrize("place", ["shop", "src/shop", "config/shop"])
def test_each_load_has_what_the_package_registers(project, place):
    os.renames("shop", place)
    write_files(project, {"config/sources.txt": f"../{place}"})
    for catalog in (load_catalog("config"), load_catalog("config")):
        assert (status(catalog), catalog.context_factory("me", {})) == ("shipped", "me")
    assert get_tool_registry().list_all() == []


def test_a_test_shares_the_modules_that_it_imported_first(project, monkeypatch, make_sinan):
    monkeypatch.syspath_prepend(project)
    monkeypatch.setattr(importlib.import_module("shop.orders.tools").db, "STATUS", "patched")
    sinan = make_sinan(project / "config")
    sinan.model.script(call("track"), lambda request: request.tool_results[0].output)
    assert sinan.run("desk", "Where is it?").response == "patched"
    assert sinan.stack.catalog.context_factory is not None


def test_an_edit_is_deployed_and_leaves_the_old_catalog_alone(project):
    reloader, catalogs = Reloader(project / "config"), [load_catalog("config")]
    write_files(project, {"shop/data/status.txt": "delayed"})
    with pytest.raises(SystemExit):
        reloader.watch(catalogs.append, sys.exit)
    assert list(map(status, catalogs)) == ["shipped", "delayed"]


@pytest.mark.parametrize("edit", [{"shop/orders/tools.py": ""}, {"config/sources.txt": ""}])
def test_what_is_taken_out_is_gone_at_the_next_load(project, edit):
    load_catalog("config")
    assert "unknown tool 'track'" in refusal(project, edit)


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero"),
        ("def (", "SyntaxError: invalid syntax"),
        ("import shop.no", "ModuleNotFoundError: No module named 'shop.no'"),
    ],
)
def test_an_error_names_its_file_and_line_and_nothing_else(project, line, error):
    assert refusal(project, {"shop/db.py": f"x = 1\n{line}"}) == f"shop/db.py:2: import failed: {error}"


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"shop/db.py": "import rates", "rates.py": ""}, "add the line ../rates.py to the folder's sources.txt"),
        ({"shop/second.py": SHOP["shop/orders/tools.py"].replace("..", ".")}, "registered at shop/orders/tools.py:5"),
        ({"config/sources.txt": "../shop\n../shpo"}, "config/sources.txt:2: ../shpo does not exist"),
        ({"config/sources.txt": ".."}, "holds the catalog itself"),
        ({"config/sources.txt": "../.env", ".env": ""}, "is never deployed"),
        ({"config/sources.txt": "a.py", "config/a.py": ""}, "is imported already"),
        ({"config/sources.txt": "../my-app", "my-app/a.py": ""}, "no name that Python can import"),
        ({"config/sources.txt": "../shop\n../shop.py", "shop.py": ""}, "the same name as line 1"),
        ({"config/sources.txt": "../email.py", "email.py": ""}, "email.py would hide a module of Python's standard"),
        (
            {"config/sources.txt": "../agents", "agents/desk.py": ""},
            "agents would hide the installed package openai-agents; rename it, as to my_agents",
        ),
        (
            {"config/sources.txt": "lib", "config/lib/x.py": "", "config/a.py": "from .lib import x"},
            "config/a.py:1: import failed: ImportError: lib is one of the catalog's sources",
        ),
    ],
)
def test_a_mistake_is_refused_with_its_fix(project, files, problem):
    assert problem in refusal(project, files)


def test_the_layer_has_the_code_and_its_data_and_no_secrets_or_junk(project):
    junk = [".env", "prod.env", ".git/HEAD", ".pytest_cache/x", "__pycache__/db.pyc", "venv/pyvenv.cfg", "run.log"]
    write_files(project, {f"{folder}/{name}": "" for name in junk for folder in ("shop", "config")})
    os.renames("shop", "src/shop")
    (project / "src/shop/again").symlink_to(".")
    write_files(project, {"config/sources.txt": "../src/shop\n../prompts", "prompts/desk.md": "", "key.txt": ""})

    bundle(project / "config", project / "opt")

    shipped = {str(path.relative_to(project / "opt")) for path in project.glob("opt/**/*") if path.is_file()}
    assert shipped == {*CATALOG, "app/prompts/desk.md", *(f"app/src/{name}" for name in SHOP)}
    os.renames("src", "gone")
    assert status(load_catalog("opt/config")) == "shipped"
