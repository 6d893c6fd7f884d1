"""What earlier releases stored still opens. A fixture is never rewritten: a new format gets a new file.

Each holds a DynamoDB table with a finished turn in the session `done`, and in `open` a run that has charged a card and
waits inside a sub-agent for an approval, with a job queued behind it.
"""

import base64
import json
from pathlib import Path

import pytest

from sinan_core.client import ApiError
from sinan_core.stores.rows import FORMAT
from tests.runtime import kit, ordeal
from tests.runtime.kit import events_in, text_from

FIXTURES = Path(__file__).with_name("formats")


def restore(stack, version, **changes):
    for line in (FIXTURES / str(version) / "sub_agent.jsonl").read_text().splitlines():
        item = {
            name: {"B": base64.b64decode(value["B"])} if "B" in value else value
            for name, value in json.loads(line).items()
        }
        stack.stack.resources.client("dynamodb").put_item(TableName=stack.stack.resources.table, Item=item | changes)


@pytest.fixture
def stack(make_sinan, tmp_path):
    stack = make_sinan(kit.write_catalog(tmp_path / "config", ordeal.AGENTS))
    stack.model.rule = ordeal.rule
    return stack


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_stored_runs_and_sessions_open_and_go_on(stack, version):
    kit.EFFECTS.clear()
    restore(stack, version)

    assert [session.session_id for session in stack.sessions()] == ["done"]
    ordeal.check(
        stack.http, "finished", "order 1 司南", [(tool, "order 1 司南") for tool in ("lookup", "charge", "refund")]
    )
    assert text_from(events_in(stack.http.get("/v1/runs/paused/events"))) == "One moment. "
    assert (stack.approve("paused").response, kit.EFFECTS[0]) == ("All done.", ("refund", "order 2"))
    assert stack.wait("queued").status == "requires_action"
    assert stack.model.requests[-2].user_texts == ["order 2", "order 3"]
    assert ("charge", "order 2") not in kit.EFFECTS


def test_a_later_format_is_refused_and_not_misread(stack):
    restore(stack, FORMAT, v={"N": str(FORMAT + 1)})

    with pytest.raises(ApiError, match="503"):
        stack.history("done")
