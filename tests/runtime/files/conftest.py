import pytest

from tests.support import files


@pytest.fixture
def filer(make_sinan, catalog_of, model):
    """`filer(agent_keys, **stack_options)` starts a stack whose agent has the tools for files."""

    def start(desk=None, top=None, **options):
        model.rule = lambda request: "done"
        desk = {"tools": [*files.TOOLS, "clerk"], **(desk or {})}
        catalog = catalog_of(python=files.PYTHON, top=top, desk=desk, clerk={"tools": files.TOOLS})
        return make_sinan(catalog, **{"poll": False, **options})

    return start
