"""Large files in a real API process, whose memory is apart from the emulator's and the model's."""

import json
import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest

from benchmarks.processes import free_port
from sinan_core.testing import Reply, Usage, call
from tests.support import files, kit
from tests.support.chatting import say
from tests.support.cloudformation import ROOT, source
from tests.support.processes import running, user_environment, wait_for_port

pytestmark = pytest.mark.slow

MB = 1024 * 1024
PROVIDERS = {
    "responses": {"type": "compatible", "api": "responses"},
    "chat_completions": {"type": "compatible", "api": "chat_completions"},
    "bedrock": {"type": "bedrock", "region": "us-west-2"},
}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_20_mb_pdf_and_ten_images_stay_under_256_mb_and_push_no_words_out(tmp_path, resources, model, provider):
    top = {"providers": {"host": {**PROVIDERS[provider], "base_url": model.url}}}
    agents = {"desk": {"provider": "host", "tools": files.TOOLS}}
    config, port = kit.write_catalog(tmp_path / "config", agents, python=files.PYTHON, top=top), free_port()
    env = user_environment() | resources.environment | {"SINAN_CONFIG_DIR": str(config), "AWS_LWA_PORT": str(port)}
    variables = source()["Globals"]["Function"]["Environment"]["Variables"]
    env |= {name: value for name, value in variables.items() if name.startswith("MALLOC_")}
    pdf, images = files.PDF + os.urandom(20 * MB), [files.PNG + os.urandom(MB) for _ in range(10)]
    seen = SimpleNamespace(files=[], words=[])

    def rule(request):
        seen.files, seen.words = [each.data for each in request.attachments], request.user_texts
        model.requests.clear()
        if request.user_text.startswith("file_") and not request.tool_results:
            return call("measure", file_id=request.user_text)
        return Reply("done", usage=Usage(0, 0))  # so that the tokens are estimated, from the whole request

    def peak():
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024

    model.rule = rule
    context = json.dumps({"requestId": "r", "authorizer": {"caller": "local"}})
    with (
        running([sys.executable, "-m", "sinan_core.doors.http"], tmp_path / "log", env=env, cwd=ROOT) as process,
        httpx2.Client(
            base_url=f"http://127.0.0.1:{port}", headers={"x-amzn-request-context": context}, timeout=60
        ) as http,
    ):
        wait_for_port(port, process)
        api = SimpleNamespace(http=http)
        say(api, "My name is Ada.")
        before, invoice = peak(), files.upload(api, pdf, "application/pdf", "invoice.pdf")
        messages = [
            [files.text("Read this."), invoice],
            [files.inline(image) for image in images[:4]],
            [files.upload(api, image) for image in images[4:]],
            *[invoice["file_id"], "And now?"] * 2,
        ]
        runs = [say(api, message) for message in messages]
        kit.stream(api, "Once more.")
        after = peak()

    print(f"Peak memory on {provider}: {before:.0f} MiB after a text turn, and {after:.0f} MiB in the end")
    assert [run["response"] for run in runs] == ["done"] * len(messages)
    assert seen.files == [pdf, *images]
    assert (seen.words[0], seen.words[1][:10], len(seen.words)) == ("My name is Ada.", "Read this.", len(messages) + 2)
    assert after * MB < 256_000_000
