import pytest

from tests.support import files


@pytest.fixture
def filer(make_sinan, catalog_of, model):
    """`filer(desk_keys, clerk_keys, **stack_options)` starts a stack whose agents have the tools for files."""

    def start(desk=None, clerk=None, **options):
        model.rule = lambda request: "done"
        desk = {"tools": [*files.TOOLS, "clerk"], **(desk or {})}
        catalog = catalog_of(python=files.PYTHON, desk=desk, clerk={"tools": files.TOOLS, **(clerk or {})})
        return make_sinan(catalog, **{"poll": False, **options})

    return start
