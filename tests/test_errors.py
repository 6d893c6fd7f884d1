import importlib

import pytest

import sinan_core


@pytest.mark.parametrize("name", ["sinan_core", "sinan_core.client", "sinan_core.catalog", "sinan_core.errors"])
def test_every_error_that_users_can_import_has_the_one_base(name):
    module = importlib.import_module(name)
    public = [getattr(module, each) for each in getattr(module, "__all__", dir(module))]
    errors = [each for each in public if isinstance(each, type) and issubclass(each, BaseException)]

    assert errors
    assert [error for error in errors if not issubclass(error, sinan_core.SinanError)] == []
