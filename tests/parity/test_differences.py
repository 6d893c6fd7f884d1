"""The documented differences are exactly those that the suite allows."""

import copy
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.parity import differences
from tests.parity.case import App
from tests.parity.features.models import reasoning_across_steps_and_turns
from tests.parity.runners import on_sdk
from tests.parity.suite import FEATURES

PAGE = Path(__file__).parents[2] / "docs" / "sdk-parity.md"
LISTED = [value for value in vars(differences).values() if isinstance(value, differences.Difference)]


def test_the_docs_list_each_difference_once():
    section = PAGE.read_text().split("\n## Differences from the SDK's Runner\n")[1].split("\n## ")[0]
    rows = [line for line in section.splitlines() if line.startswith("|")][2:]
    assert rows == [f"| {each.name} | {each.sentence} |" for each in LISTED]
    assert len({each.name for each in LISTED}) == len(LISTED)


def test_no_difference_is_unused(loop_and_client):
    with ExitStack() as cleanup:
        cases = [each.build(App(loop_and_client[1], cleanup)) for each in FEATURES]
    used = [*differences.EVERYWHERE, *(difference for case in cases for difference in case.differs)]
    assert {each.name for each in used} == {each.name for each in LISTED}


@pytest.mark.parametrize("difference", differences.EVERYWHERE, ids=lambda each: each.name)
def test_a_difference_that_is_allowed_everywhere_shows_somewhere(run, difference):
    _, outcome = run(reasoning_across_steps_and_turns, "responses", on_sdk)
    adjusted = copy.deepcopy(outcome)
    difference.adjust(adjusted)
    assert adjusted != outcome


def test_there_are_enough_features_and_each_has_its_own_name():
    assert len({each.name for each in FEATURES}) == len(FEATURES) >= 45
