import io
import re
import sys

import pytest

from sinan_core.cli import main
from tests.support.shop_fixtures import ledger, proxy, shop, sinan_catalog  # noqa: F401


class Keyboard(io.TextIOBase):
    """Standard input. A function among its lines is something that happens before the next line is typed."""

    def __init__(self, typed, is_terminal):
        self.left = iter(typed.splitlines(keepends=True) if isinstance(typed, str) else typed)
        self.is_terminal = is_terminal

    def isatty(self):
        return self.is_terminal

    def readline(self):
        for each in self.left:
            if not callable(each):
                return each.removesuffix("\n") + "\n"
            each()
        return ""


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs `sinan` and gives its status, output and errors, without the stack's own metrics and logs."""

    def run(*words, typed="", terminal=False):
        monkeypatch.setattr(sys, "stdin", Keyboard(typed, terminal))
        status, (out, err) = main([str(word) for word in words]), capsys.readouterr()
        return status, re.sub(r'\{"(_aws|level)":.*\n', "", out), err

    return run
