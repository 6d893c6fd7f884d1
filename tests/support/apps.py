"""A user's own code, written to disk."""

import sys
import textwrap

import pytest

from sinan_core.catalog import isolated_registries
from sinan_core.catalog.loading import importer


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty project as the working folder. The process forgets its modules afterwards."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(importer, "_claims", [])
    before = set(sys.modules)
    with isolated_registries():
        yield tmp_path
    for name in set(sys.modules) - before:
        if importer.source_of(name):
            del sys.modules[name]
