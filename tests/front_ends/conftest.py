"""A real `sinan dev` on a scripted model, and the stock clients in front of it."""

import json
import re
import signal
import subprocess
import uuid
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

from sinan_core.local.model import ModelServer
from sinan_core.testing import HttpError, Reply, call
from tests.front_ends import python_client
from tests.support import files
from tests.support.processes import sinan_dev

HERE = Path(__file__).parent


class Script:
    """The first word of a message says what the model does. Each message is sent in one chat only."""

    def __init__(self):
        self.asked = Counter()

    def __call__(self, request):
        word = re.sub(r"\[.*?]", " ", request.user_text).split()[0]  # without the label of a file
        results = " and ".join(result.output for result in request.tool_results)
        self.asked[request.user_text, results] += 1
        times = self.asked[request.user_text, results]
        calls = {
            "charge": [call("charge", amount=5)],
            "refund": [call("refund", order="A1")],
            "locate": [call("locate", precision="city")],
            "ask": [call("ask_user", question="Which day?", options=["Mon", "Tue"])],
            "break": [call("charge", amount=5)],
            "hang": [call("charge", amount=5)],
        }
        calls["doom"] = calls["charge"]
        calls["all"] = [*calls["charge"], *calls["refund"], *calls["locate"], *calls["ask"]]
        if word.startswith("silent-"):  # a call without a word before it, and then a failure
            return HttpError(500) if results else calls[word.removeprefix("silent-")]
        if word in calls and not results:
            return Reply("One moment.", calls[word], reasoning=["I need a tool."])
        if word in ("break", "hang") and times == 1:
            ending = {"cut": word == "break", "stall": word == "hang"}
            return Reply("Wrong words here", reasoning=["Astray"], pace=0.1, after=3, **ending)
        if word == "look":
            return "A cat." if request.attachments == [("image/png", files.PNG)] else "Nothing."
        if word == "doom":
            return HttpError(500)
        if word == "count":
            return f"{' '.join(text.split()[1] for text in request.user_texts)} #{times}"
        if word == "stall":
            return Reply("So far and no further", stall=True, after=2)
        return HttpError(400) if word == "fail" else f"Done: {results}"


class Desk:
    def __init__(self, folder):
        self.folder, self.script, self.url = folder, Script(), None
        self.ledger = folder / "ledger"
        self.ledger.touch()

    @contextmanager
    def model(self):
        with ModelServer(lambda request: self.script(request)) as model:
            self.variables = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "x", "DESK_LEDGER": str(self.ledger)}
            yield

    @contextmanager
    def served(self, config=HERE / "catalog", *options):
        with self.model(), sinan_dev(self.folder, config, *options, stop=signal.SIGTERM, **self.variables) as dev:
            self.url, self.client = dev.client.connection.url, dev.client
            yield self

    def drive(self, client, script="turn", **options):
        options = {"url": self.url, "session": uuid.uuid4().hex, **options}
        if client == "python":
            return python_client.turn(**options)
        command = ["node", HERE / "drive.mjs", client, script, json.dumps(options)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=90)
        assert (done.returncode, done.stderr) == (0, "")  # the AG-UI client warns of whatever it has to repair
        return json.loads(done.stdout)

    def effects(self):
        return [line.split(" ", 1)[1] for line in self.ledger.read_text().splitlines()]


@pytest.fixture(scope="session", autouse=True)
def _installed():
    assert (HERE / "node_modules").is_dir(), "These tests need the npm clients. `make test-slow` installs them."


@pytest.fixture(scope="module")
def served_desk(tmp_path_factory):
    with Desk(tmp_path_factory.mktemp("desk")).served() as desk:
        yield desk


@pytest.fixture
def desk(served_desk):
    served_desk.script = Script()
    served_desk.ledger.write_text("")
    return served_desk
