import re
import sys

import pytest

from tests.support.cloudformation import ROOT
from tests.support.processes import attempt

PROGRAM = """\
from sinan_core.runtime.journal.entries import Opened, Result
from sinan_core.runtime.journal.journal import Journal
from sinan_core.runtime.journal.places import CallPlace
from sinan_core.types.events import TextDelta
from sinan_core.types.runs import Run


def use(journal: Journal, call: CallPlace, run: Run) -> None:
    journal.record(call.result, Result("done"))
    journal.get("result:0.0")  # wrong
    journal.get(call.reslut)  # wrong
    journal.record(call.result, Opened("desk"))  # wrong
    print([each.outptu for each in journal.all(Result)])  # wrong
    journal.emit(TextDelta(delta="a"))
    journal.emit(TextDelta(text="a"))  # wrong
    print(run.usage["total_tokens"], run.error_kind)
    print(run.error_knid)  # wrong
    print(run.usage["totl_tokens"])  # wrong
    print(run.status == "complete")  # wrong
"""


@pytest.mark.slow
def test_mypy_catches_a_wrong_journal_key_event_field_or_run_field(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    report = attempt(sys.executable, "-m", "mypy", str(tmp_path / "program.py"), cwd=ROOT).stdout

    wrong = {str(number) for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert set(re.findall(r"program.py:(\d+): error", report)) == wrong, report
