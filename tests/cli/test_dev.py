import json
import os
import pty
import re
import shlex
import signal
import socket
import subprocess
import threading
from contextlib import closing

import boto3
import pytest

from sinan_core.cli import main
from sinan_core.cli.dev_output import Output
from sinan_core.cli.init import project_files
from sinan_core.client import ApiError
from sinan_core.local.model.demo import NOTICE
from sinan_core.testing import Reply, call
from tests.support.kit import until
from tests.support.processes import sinan_dev


def run_job(dev, **job):
    """As a producer would, with any region and credentials."""
    sqs = boto3.client("sqs", "eu-west-1", endpoint_url=dev.endpoint, aws_access_key_id="x", aws_secret_access_key="x")
    with closing(sqs):
        body = json.dumps({**job, "caller": "local"})
        sent = sqs.send_message(QueueUrl=dev.queue, MessageBody=body, MessageGroupId="g", MessageDeduplicationId="1")

    def finished():
        try:
            return dev.client.wait(sent["MessageId"], 20)
        except ApiError:
            return None

    return until(finished)


def test_with_no_key_the_demo_model_serves_the_example(tmp_path):
    with sinan_dev(tmp_path, project_files() / "config", stop=signal.SIGINT) as dev:
        curl = shlex.split(re.search(r"curl .*", dev.output())[0])
        stream = subprocess.run(curl, capture_output=True, text=True, check=True, timeout=30).stdout
        names, answer = re.findall(r"^event: (\w+)", stream, re.M), json.loads(stream.rpartition("data: ")[2])
        assert (names[0], names[-1], answer["tools_called"]) == ("run", "answer", ["lookup_order"])
        assert ("teapot" in answer["response"], names.count("text_delta") > 5) == (True, True)
        again = dev.client.run("support", "What was my order number?", session_id=answer["session_id"])
        assert again.response == f"You last mentioned A1001.\n\n{NOTICE}"
        assert "tablecloth" in run_job(dev, agent="support", message="Where is A1002?").response
    records = [json.loads(line) for line in dev.output().splitlines() if line.startswith("{")]
    assert [record["agent"] for record in records if "_aws" in record] == ["support"] * 3


@pytest.mark.slow
def test_with_a_base_url_it_streams_and_reloads(tmp_path, config, model, emulator):
    options = ("--aws-endpoint", emulator.url)
    with sinan_dev(tmp_path, config, *options, stop=signal.SIGTERM, OPENAI_BASE_URL=model.url) as dev:
        status = dev.client.connection.io.http.build_request("GET", f"{dev.client.connection.url}/_playground/status")

        def catalog():
            return dev.client.connection.io.http.send(status).json()

        gate = threading.Event()
        model.script(call("whoami"), Reply("You are local.", gate=gate))
        with dev.client.stream("desk", "Who am I?", session_id="s") as stream:
            assert next(event for event in stream if event.name == "text_delta").data == {"delta": "You "}
            (config / "agents.yaml").write_text("agents: {desk: {description: Edited}}")
            until(lambda: catalog() == {"version": 1, "error": None, "demo": False})
            gate.set()
            assert (stream.result().response, stream.result().tools_called) == ("You are local.", ["whoami"])

        (config / "agents.yaml").write_text("agents: {desk: {descripton: Broken}}")
        error = until(lambda: catalog()["error"])
        assert "did you mean 'description'" in error
        until(lambda: error in dev.output())
        model.rule = lambda request: f"{request.instructions}: {request.user_texts}"
        assert dev.client.run("desk", "Again", session_id="s").response == "Edited: ['Who am I?', 'Again']"
        assert run_job(dev, agent="desk", message="Job").response == "Edited: ['Job']"
    assert "demo" not in dev.output()


@pytest.fixture
def signals_restored():
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.usefixtures("signals_restored")
def test_what_stops_it_from_starting_is_named(config, capfd):
    def refusal(*options):
        assert main(["dev", "--config", str(config), *options]) == 1
        return capfd.readouterr().err

    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "is in use" in refusal("--port", str(taken.getsockname()[1]))
    assert "takes a URL" in refusal("--aws-endpoint", "localhost:5000")
    assert "could not set up" in refusal("--aws-endpoint", os.environ["AWS_ENDPOINT_URL"])
    (config / "agents.yaml").write_text("agents: {desk: {tools: [refnud]}}")
    assert "did you mean 'refund'" in refusal()


def test_a_terminal_gets_a_summary(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    metrics = {
        "_aws": {},
        "agent": "desk",
        "Runs": [1.0],
        "Duration": [12.0],
        "ModelRequests": [2.0],
        "InputTokens": [9],
    }
    log = {"timestamp": "now", "location": "here", "message": "A run failed"}
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "w") as terminal, Output(terminal) as output:
        for line in (metrics, {**log, "level": "INFO"}, {**log, "level": "ERROR", "run_id": "\x1b[2J"}, {"own": 1}):
            print(json.dumps(line), file=output)
        assert [screen.readline().decode().rstrip() for _ in range(3)] == [
            "desk: 12 ms, model calls 2, tool calls 0, tokens 9 in 0 out",
            r"A run failed run_id=\x1b[2J",
            '{"own": 1}',
        ]
