"""Writes `waits.jsonl`, of what format 1 did not have: `python -m tests.stores.formats.record_waits FOLDER`."""

import json
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from sinan_core.local.emulator import Emulator
from sinan_core.local.resources import FAKE_CREDENTIALS
from sinan_core.testing import ModelServer
from sinan_core.testing.harness import launch
from tests.stores.formats.record import dump_table
from tests.support import agency, kit


def write_catalog(folder):
    return kit.write_catalog(
        folder, {"desk": {"tools": agency.TOOLS}}, python=agency.PYTHON, top={"identity": agency.IDENTITY}
    )


def fill(stack):
    """A booking stopped at each of its waits, a detached refund that is open, and one that was edited."""
    ada, mia = stack.as_caller("key:web").for_user("ada", "acme", ["buyer"]), stack.as_user("mia", "acme", ["manager"])
    for city in ("Paying", "Asleep", "Asked"):
        ada.job("desk", f"book {city}", run_id=city)
    ada.reply("Paying", "Tue")
    ada.skip("Paying")
    ada.reply("Asleep", "Tue")
    ada.signal("Asleep", "paid", "receipt 7")
    [edited] = ada.job("desk", "repay_later edited 500", run_id="edited", session_id="s").detached
    mia.edit(edited, amount=60)
    ada.job("desk", "repay_later open 500", run_id="open", session_id="s")


def main(folder):
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        emulator, model = cleanup.enter_context(Emulator()), cleanup.enter_context(ModelServer(agency.rule))
        os.environ.update(FAKE_CREDENTIALS)
        stack = launch(cleanup, write_catalog(scratch / "config"), model, emulator)
        fill(stack)
        stack.stack.poller.wait(10)
        dump_table(stack, folder / "waits.jsonl")
        (folder / "waits.json").write_text(json.dumps({"time": stack.clock.now()}) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
