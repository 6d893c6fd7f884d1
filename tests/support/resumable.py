"""Writing a resumable tool in a line or two, and running it in the library."""

import textwrap

import pytest

import sinan_core as sinan
from sinan_core.doors.library.sessions import StoredSession
from sinan_core.stores.store import Store
from sinan_core.stores.tables.memory import MemoryTable
from sinan_core.testing import SkippingClock
from tests.support import agency


def tool(body, options="resumable=True", parameters=""):
    """The source of a tool `job` with this body, in which `run` is the current run."""
    header = f"@sinan.register_tool({options})\nasync def job({parameters}):\n    run = sinan.current_run()\n"
    return header + textwrap.indent(textwrap.dedent(body).strip(), "    ") + "\n"


class Program:
    """Runs one tool in the library, on a clock that skips."""

    def __init__(self, catalog, retention_days=0):
        self.catalog, self.clock = catalog, SkippingClock()
        self.session = StoredSession("s", Store(MemoryTable(), retention_days=retention_days, clock=self.clock))

    async def start(self, message="job"):
        self.run = await sinan.chat(message, "desk", self.session, catalog=self.catalog)
        return self.run

    async def resume(self, *values, **signals):
        answers = [
            {"id": asked["id"], "value": value}
            for asked, value in zip(self.run.get("questions", ()), values, strict=False)
        ]
        self.run = await sinan.resume(
            self.run["run_id"], [], self.session, answers=answers, signals=signals, catalog=self.catalog
        )
        return self.run

    async def skip(self):
        self.clock.skip(self.run["expires_at"] - self.clock.now())
        return await self.resume()


@pytest.fixture
def program(catalog_of, model):
    model.rule = agency.rule

    def make(body, options="resumable=True", retention_days=0, **desk):
        return Program(
            catalog_of(python=tool(body, options), desk={"tools": ["job", "ask_user"], **desk}), retention_days
        )

    return make
