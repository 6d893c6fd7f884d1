"""Counts that guard the speed, so that no test needs a clock. The layers' size is in tests/built."""

import json
import sys

import pytest

from sinan_core import DynamoDBSession, load_catalog
from sinan_core.hosting.service import Service
from sinan_core.hosting.startup import prime
from sinan_core.settings import Settings
from sinan_core.testing import Reply, call
from tests.support.cloudformation import ROOT
from tests.support.processes import sh, user_environment


def table_calls(sinan):
    calls = [made for made in sinan.aws_calls if made.service == "dynamodb"]
    sinan.emulator.calls.clear()
    return calls


@pytest.fixture
def quiet(make_sinan, monkeypatch):
    """No poller, and no tick: both add calls as time passes."""
    monkeypatch.setattr("sinan_core.runtime.runs.watch.TICK_SECONDS", 60)
    return make_sinan(poll=False, lease_seconds=300)


@pytest.mark.parametrize("items", [4, 2000])
async def test_a_follow_up_costs_the_same_whatever_the_history(quiet, items):
    session = DynamoDBSession("s", quiet.stack.settings.table)
    await session.add_items([{"role": ("user", "assistant")[n % 2], "content": f"item {n}"} for n in range(items)])
    before = []
    quiet.model.script("one", lambda request: before.extend(table_calls(quiet)) or "two")
    quiet.run("billing", "first", session_id="s")
    table_calls(quiet)
    answers = []

    def note(made, proceed):
        answers.append(proceed())
        return answers[-1]

    with quiet.emulator.intercept(note):
        quiet.run("billing", "second", session_id="s")
    after = table_calls(quiet)

    assert [made.operation for made in before] == ["TransactWriteItems", "Query"]
    assert [made.operation for made in after] == ["TransactWriteItems", "PutItem"]
    assert len(quiet.model.requests[-1].items) == items + 3
    assert sum(len(answer.body) for answer in answers) < 1500
    assert sum(len(json.dumps(made.params)) for made in before + after) < 9000


def test_a_step_adds_two_writes_and_a_token_none(quiet):
    quiet.model.script(*[call("get_invoice", order_id="A1001")] * 5, Reply(["word "] * 2000))

    assert quiet.stream("billing", "go").result().success

    assert len(table_calls(quiet)) == 3 + 5 * 2


@pytest.mark.parametrize(
    ("program", "most", "never"),
    [
        ("from sinan_core import chat", 1500, {"boto3", "botocore", "mcp", "moto", "starlette", "uvicorn"}),
        ("from sinan_core.cli import main", 120, {"agents", "botocore", "httpx2", "pydantic"}),
        ("from sinan_core.doors.sqs import make_handler; make_handler()", 1900, {"mcp", "moto", "starlette", "jwt"}),
    ],
    ids=["library", "command line", "worker"],
)
def test_a_start_imports_only_what_it_needs(program, most, never):
    variables = {"SINAN_TABLE": "t", "SINAN_QUEUE_URL": "q", "SINAN_CONFIG_DIR": str(ROOT / "config")}
    script = f"import sys; {program}; print(*sys.modules)"

    [line] = sh(sys.executable, "-c", script, env=user_environment() | variables).splitlines()

    modules = line.split()
    assert (never | {"sinan_core.local", "sinan_core.testing"}).isdisjoint(modules)
    assert len(modules) <= most


@pytest.mark.parametrize("api", ["responses", "chat_completions"])
async def test_priming_sends_and_logs_nothing_however_slow_it_is(
    resources, emulator, model, tmp_path, capsys, monkeypatch, api
):
    monkeypatch.setattr("sinan_core.runtime.runs.watch.TICK_SECONDS", 0)
    (tmp_path / "agents.yaml").write_text(f"agents: {{a: {{}}}}\nproviders: {{default: {{api: {api}}}}}")
    service = Service(load_catalog(tmp_path), resources.settings(Settings(openai_base_url=model.url)))

    await prime(service, plain=True)
    await service.runtime.providers.close()

    assert (emulator.calls, model.requests, capsys.readouterr().out) == ([], [], "")
