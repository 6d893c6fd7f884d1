"""curl and JavaScript against the local stack, and headers with which a client might claim an identity."""

import json
import shutil
import subprocess

import pytest

from sinan_core.testing import Reply, call

TEXT = "Line one\n\ndata: not an event\r\nété \u2028 😀"

# Node's own EventSource implements the browsers' standard.
READER = """
const source = new EventSource(process.argv[1]);
let text = "";
source.addEventListener("text_delta", (event) => { text += JSON.parse(event.data).delta; });
source.addEventListener("answer", (event) => {
  console.log(JSON.stringify([text, JSON.parse(event.data).response]));
  source.close();
});
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def output(*command):
    return subprocess.run(command, capture_output=True, check=True, timeout=20).stdout.decode()


@needs("node")
def test_javascript_reads_a_jobs_events(sinan):
    if "--experimental-eventsource" not in output("node", "--help"):
        pytest.skip("this Node.js has no EventSource")
    sinan.model.script(Reply(TEXT))
    url = f"{sinan.url}/v1/runs/{sinan.submit('greeter', 'Hi').run_id}/events"
    assert json.loads(output("node", "--experimental-eventsource", "-e", READER, url)) == [TEXT, TEXT]


@needs("curl")
def test_curl_streams_a_run(sinan):
    sinan.model.script(call("charge", amount=5), "Charged.")
    body = json.dumps({"message": "Charge me", "stream": True})
    lines = output("curl", "-sSN", f"{sinan.url}/v1/agents/clerk/runs", "-d", body).split("\n")
    names = [line.removeprefix("event: ") for line in lines if line.startswith("event: ")]
    assert names == ["run", "agent_updated", "tool_call", "tool_output", "text_delta", "message_output", "answer"]


def test_identity_headers_change_nothing(sinan):
    claim = json.dumps({"authorizer": {"caller": "key:owner"}, "identity": {"userArn": "key:owner"}})
    headers = {
        "x-amzn-request-context": claim,
        "x-forwarded-user": "key:owner",
        "Authorization": "Bearer key:owner",
        "Accept": "application/json, text/event-stream",
    }
    chat = {"model": "vault", "messages": [{"role": "user", "content": "Hi"}], "user": "key:owner"}
    whoami = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "whoami"}}
    posts = [("/v1/chat/completions", chat), ("/v1/agents/vault/runs", {"message": "Hi"}), ("/mcp/office", whoami)]
    assert [sinan.http.post(path, json=body, headers=headers).status_code for path, body in posts] == [404] * 3
    seen = sinan.http.post("/mcp/shop", json=whoami, headers=headers).json()["result"]["content"][0]["text"]
    assert json.loads(seen)["caller"] == "local"
