"""The last release of format 1 and this version, as real processes on one table and one queue."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from sinan_core import aws
from sinan_core.client import ApiError, Decision
from tests.stores.formats.record import CATALOG, rule
from tests.support.processes import sinan_dev

TABLE = "sinan-local-table"

pytestmark = pytest.mark.slow


@pytest.fixture
def start(tmp_path, emulator, model):
    """`start(name, **variables)` gives a `sinan dev` on the shared emulator, as a context manager."""
    model.rule = rule
    config = tmp_path / "config"
    config.mkdir()
    (config / "tools.py").write_text((CATALOG / "tools.py").read_text())
    (config / "agents.yaml").write_text("agents: {desk: {model: m, tools: [charge, refund]}}")
    shared = {"OPENAI_BASE_URL": model.url, "EFFECTS_FILE": str(tmp_path / "effects")}
    # The old worker hands back a job that it cannot read, and may be the one to get it again many times in a row.
    # A delay that doubled each time would then hide the job from the new worker for minutes.
    shared["SINAN_RETRY_SECONDS"] = "0"

    def start(name, **variables):
        (tmp_path / name).mkdir()
        options = ("--aws-endpoint", emulator.url)
        return sinan_dev(tmp_path / name, config, *options, stop=signal.SIGTERM, **shared, **variables)

    dynamodb = aws.client("dynamodb", emulator.url)
    with suppress(dynamodb.exceptions.ResourceNotFoundException):  # every `sinan dev` on this emulator has that name
        dynamodb.delete_table(TableName=TABLE)
    yield start
    dynamodb.delete_table(TableName=TABLE)


def indexes(emulator):
    table = aws.client("dynamodb", emulator.url).describe_table(TableName=TABLE)["Table"]
    return [index["IndexName"] for index in table["GlobalSecondaryIndexes"]]


def test_old_and_new_functions_overlap_without_harm(release, start, emulator, tmp_path):
    def converse(session):
        """Each request goes to either version first. If the old one refuses it, the client's retry reaches the new."""
        rng, said = random.Random(session), [f"charge {session}.0"]

        def send(method, *args, **options):
            try:
                return getattr(rng.choice([old, old, new]).client, method)(*args, **options)
            except ApiError as error:
                assert error.status in (409, 503)
                return getattr(new.client, method)(*args, **options)

        for turn in range(1, 5):
            said.append(f"{rng.choice(['charge', 'charge+refund'])} {session}.{turn}")
            options = {"session_id": session, "idempotency_key": f"{session}.{turn}"}
            run = new.client.wait(send(rng.choice(["run", "submit"]), "desk", said[-1], **options).run_id, 120)
            if run.approvals:
                run = send("approve", run.run_id, [Decision(run.approvals[0].id, True)])
            assert run.response == " / ".join(said)
        return said

    sessions = [f"s{number}" for number in range(12)]
    with ExitStack() as running:
        old = running.enter_context(start("old", PYTHONPATH=str(release / "layers")))
        for session in sessions:
            old.client.run("desk", f"charge {session}.0", session_id=session)
        assert indexes(emulator) == ["listing"]
        new = running.enter_context(start("new"))
        assert indexes(emulator) == ["listing", "owned"]
        old.client.connection.retries = 0
        with ThreadPoolExecutor(4) as pool:
            said = [message for messages in pool.map(converse, sessions) for message in messages]

        assert sorted(session.session_id for session in new.client.sessions()) == sorted(sessions)
        assert [turn.message for session in sessions for turn in new.client.turns(session)] == said

    expected = [f"{tool} {order}" for tools, order in map(str.split, said) for tool in tools.split("+")]
    assert sorted((tmp_path / "effects").read_text().splitlines()) == sorted(expected)
