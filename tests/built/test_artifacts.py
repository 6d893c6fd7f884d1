"""The functions as `sam build` makes them, on Python 3.13 with only the built layers on the path."""

import json
import threading
import time
import uuid

import httpx2
import pytest

from sinan_core.cli import main
from sinan_core.local.poller import Poller
from sinan_core.testing import Reply, call, demo
from tests.support.kit import events_in, text_from
from tests.support.processes import copy_repository, sam, sh

pytestmark = pytest.mark.slow

ROLE = "arn:aws:iam::123456789012:role/shop"
MAX_LAYER_MIB = 145


def adapter_headers():
    identity = {"userArn": "arn:aws:sts::123456789012:assumed-role/shop/any-name"}
    return {
        "x-amzn-request-context": json.dumps({"requestId": "r", "identity": identity}),
        "x-amzn-lambda-context": json.dumps({"deadline": int(time.time() + 280) * 1000}),
    }


def test_the_template_is_valid(built):
    done = sam("validate", "--lint", cwd=built.repository)
    assert (done.returncode, "is a valid SAM Template" in done.stdout) == (0, True), done.stdout


def test_the_api_starts_without_a_call_and_streams_and_remembers(api, model, emulator):
    assert (api.get("/healthz").status_code, api.get("/v1/agents").status_code) == (200, 401)
    assert ([made for made in emulator.calls if made.source], model.requests) == ([], [])
    api.headers.update(adapter_headers())
    rest = threading.Event()
    model.script(call("get_invoice", order_id="A1001"), Reply("It is paid.", gate=rest), lambda r: str(r.user_texts))
    events, body = [], {"message": "Invoice?", "session_id": "s", "stream": True}

    with api.stream("POST", "/v1/agents/billing/runs", json=body) as response:
        for event in httpx2.EventSource(response):
            events.append((event.id, event.event, event.json()))
            if event.event == "text_delta":
                rest.set()
    again = api.post("/v1/agents/billing/runs", json={"message": "Sure?", "session_id": "s"}).json()

    assert (text_from(events), events[-1][2]["tools_called"]) == ("It is paid.", ["get_invoice"])
    assert again["response"] == "['Invoice?', 'Sure?']"
    assert model.requests[0].headers["authorization"] == "Bearer key-from-the-secret"
    records = [json.loads(line) for line in api.log.read_text().splitlines()]
    assert [record.get("message", "metrics") for record in records] == ["A run stopped", "metrics"] * 2


def test_the_api_serves_mcp_and_its_snapshot_hooks_only_to_the_adapter(api, model):
    assert [api.post(f"/_lambda/{hook}").status_code for hook in ("checkpoint", "restore")] == [200, 200]
    api.headers.update(adapter_headers() | {"accept": "application/json, text/event-stream"})
    model.script("Hello.")

    listed = api.post("/mcp/orders", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).json()

    assert [tool["name"] for tool in listed["result"]["tools"]] == ["lookup_order", "get_invoice"]
    assert api.post("/_lambda/restore").status_code == 404
    assert api.post("/v1/agents/support/runs", json={"message": "Hi"}).json()["response"] == "Hello."


@pytest.mark.parametrize("start", ["on-demand", "snap-start"])
def test_the_worker_takes_warm_invocations_under_the_runtime_client(api, under_runtime_client, resources, model, start):
    model.rule = demo
    api.headers.update(adapter_headers())

    def send(body):
        ids = {"MessageGroupId": "g", "MessageDeduplicationId": uuid.uuid4().hex}
        return resources.client("sqs").send_message(QueueUrl=resources.queue_url, MessageBody=body, **ids)["MessageId"]

    with under_runtime_client("worker", AWS_LAMBDA_INITIALIZATION_TYPE=start) as lambda_:
        poller, job = Poller(resources, lambda_, None), {"agent": "support", "message": "Where is order A1001?"}
        run_ids = [
            api.post("/v1/agents/support/runs", json={"message": job["message"], "background": True}).json()["run_id"]
        ]
        answers = [poller.poll()]
        for _ in range(5):
            run_ids.append(send(json.dumps({**job, "caller": ROLE})))
            answers.append(poller.poll())
        send("{")
        answers += [poller.poll(), poller.sweep()]

    assert answers == [{"batchItemFailures": []}] * 8
    assert [api.get(f"/v1/runs/{run_id}").json()["tools_called"] for run_id in run_ids] == [["lookup_order"]] * 6
    assert events_in(api.get(f"/v1/runs/{run_ids[0]}/events"))[-1][1] == "answer"
    assert [
        dead["Body"] for dead in resources.client("sqs").receive_message(QueueUrl=resources.dlq_url)["Messages"]
    ] == ["{"]
    assert any(path.endswith("/restore/next") for path in lambda_.paths) == (start == "snap-start")
    log = lambda_.log.read_text()
    assert (log.count('"_aws"'), log.count("A run stopped"), "primed" in log) == (6, 6, False)


def test_the_authorizer_checks_a_key_under_the_runtime_client(under_runtime_client, resources, monkeypatch, capsys):
    monkeypatch.setenv("AWS_ENDPOINT_URL", resources.endpoint)
    assert main(["keys", "create", "shop", "--table", resources.table]) == 0
    key = capsys.readouterr().out.strip()
    event = {"type": "TOKEN", "methodArn": "arn:aws:execute-api:us-east-1:123456789012:api/live/GET/v1/agents"}

    with under_runtime_client("authorizer") as lambda_:
        good, bad = (lambda_.invoke({**event, "authorizationToken": f"Bearer {each}"}) for each in (key, key + "x"))

    assert (good["context"], bad["errorMessage"]) == ({"caller": "key:shop"}, "Unauthorized")


def test_the_layers_have_bytecode_and_stay_small(built):
    files = [path for path in built.opt.rglob("*") if path.is_file()]
    sources = [path for path in files if path.suffix == ".py"]
    compiled = {path for path in files if path.suffix == ".pyc"}

    assert [
        path for path in sources if path.parent / "__pycache__" / f"{path.stem}.cpython-313.pyc" not in compiled
    ] == []
    assert sum(path.stat().st_size for path in files) / 2**20 < MAX_LAYER_MIB


def test_a_bad_catalog_fails_the_build(tmp_path):
    agents = copy_repository(tmp_path) / "config" / "agents.yaml"
    agents.write_text(agents.read_text().replace("[lookup_order, refund]", "[lookup_order, refnud]"))

    done = sam("build", "CatalogLayer", cwd=tmp_path)

    assert (done.returncode, "did you mean 'refund'" in " ".join(done.stdout.split())) == (1, True), done.stdout


def test_the_catalogs_own_requirements_reach_its_layer(tmp_path, built):
    (copy_repository(tmp_path) / "config" / "requirements.txt").write_text("humanize==4.12.3\n")
    (tmp_path / "config" / "more.py").write_text("import humanize\n")

    sh(built.bin / "python3", "infra/build.py", tmp_path / "layer", "catalog", cwd=tmp_path)

    assert sorted(path.name for path in (tmp_path / "layer/python").iterdir()) == [
        "humanize",
        "humanize-4.12.3.dist-info",
    ]
