"""Each feature gives the same results, callbacks, usage and requests on Sinan as on the SDK's Runner."""

import copy
import difflib
from pprint import pformat

import pytest

from tests.parity.differences import EVERYWHERE
from tests.parity.runners import on_sdk, on_sinan
from tests.parity.suite import FEATURES


def _case(feature, api):
    is_slow = api == "chat_completions"
    return pytest.param(feature, api, id=f"{feature.name}-{api}", marks=[pytest.mark.slow] if is_slow else [])


@pytest.mark.parametrize(("feature", "api"), [_case(each, api) for each in FEATURES for api in each.apis])
def test_sinan_does_what_the_sdk_does(run, provider, feature, api):
    case, expected = run(feature, api, on_sdk)
    raised = [turn.failure.partition(": ")[2] for turn in expected.turns if turn.failure]
    assert raised == ([case.fails.__name__] if case.fails else []), "The feature does not work on the SDK."
    assert (list(provider.replies), provider.problems) == ([], []), "The script does not fit what the SDK does."

    for difference in case.differs:
        before = copy.deepcopy(expected)
        difference.adjust(expected)
        assert expected != before, f"The difference {difference.name!r} does not show in this case."
    for difference in EVERYWHERE:
        difference.adjust(expected)

    _, actual = run(feature, api, on_sinan)
    if actual != expected:
        pytest.fail(_report(expected, actual), pytrace=False)


def _report(expected, actual):
    lines = []
    for part in ("turns", "log", "requests"):
        sides = [pformat(getattr(outcome, part), width=120).splitlines() for outcome in (expected, actual)]
        lines += difflib.unified_diff(*sides, f"{part} on the SDK", f"{part} on Sinan", lineterm="", n=2)
    return "\n".join(lines)
