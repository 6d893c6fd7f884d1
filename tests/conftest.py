"""Keeps every test on loopback, and adds short names for the fixtures of sinan_core.testing."""

import gc
import os
import ssl
import uuid

import pytest

pytest_plugins = ["sinan_core.testing.plugin", "tests.support.catalog_fixtures", "tests.support.resumable"]
pytest.register_assert_rewrite("tests.support")

for name in list(os.environ):
    if name.startswith(("AWS_", "OPENAI_", "AZURE_OPENAI_", "OTEL_", "SINAN_")) and name != "SINAN_PYTHON":
        del os.environ[name]

os.environ.update(
    AWS_ACCESS_KEY_ID="local",
    AWS_SECRET_ACCESS_KEY="local",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    SAM_CLI_TELEMETRY="0",
    NO_PROXY=",".join(filter(None, ["127.0.0.1,localhost", os.environ.get("NO_PROXY")])),
)


def pytest_collection_finish():
    """What the imports have made lasts until the end, and the garbage collector would go through it again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def _default_endpoints_on_loopback():
    """A client that was given no endpoint reaches a server of ours that refuses it, never AWS or OpenAI."""
    from sinan_core.local.loopback import LoopbackServer

    class Refuser(LoopbackServer):
        def handle(self, exchange):
            exchange.answer(400, b'{"message": "This test set no endpoint for the call."}')

    with Refuser() as refuser, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", refuser.url)
        patch.setenv("OPENAI_BASE_URL", refuser.url)
        # No test trusts a public server, and each new client would take longer to load their certificates than to run.
        patch.setattr(ssl.SSLContext, "load_verify_locations", lambda *args, **kwargs: None)
        yield


@pytest.fixture(autouse=True)
def _within_their_roles(request):
    """Whatever the API, the worker or the authorizer asks of AWS in any test, the template must allow."""
    if "sinan_emulator" not in request.fixturenames:
        yield
        return
    from tests.support.iam import needs, refused

    needed = set()

    def note(call, proceed):
        needed.update(needs(call))
        return proceed()

    with request.getfixturevalue("sinan_emulator").intercept(note):
        yield
    assert refused(needed) == []


@pytest.fixture
def emulator(sinan_emulator):
    sinan_emulator.calls.clear()
    return sinan_emulator


@pytest.fixture
def model(sinan_model, monkeypatch):
    """The scripted model, which the library's doors find through the environment."""
    monkeypatch.setenv("OPENAI_BASE_URL", sinan_model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "scripted")
    return sinan_model


@pytest.fixture
def resources(emulator):
    """A table, queues and a bus for this test alone, with no stack running on them."""
    from sinan_core.local.resources import Resources

    made = Resources(emulator.url, f"test-{uuid.uuid4().hex[:12]}")
    emulator.calls.clear()
    yield made
    made.drop()


@pytest.fixture
def raw_model():
    """Give its `url` to a stack as `openai_base_url`."""
    from tests.support.raw_model import RawModel

    with RawModel() as server:
        yield server


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """A folder with the files of version 0.1.0."""
    from tests.support.cloudformation import ROOT
    from tests.support.processes import attempt, sh

    folder = tmp_path_factory.mktemp("release")
    if attempt("git", "archive", "-o", str(folder / "files.tar"), "f1aa2fb", cwd=ROOT).returncode:
        pytest.skip("This checkout does not have the release's commit.")
    sh("tar", "-xf", "files.tar", cwd=folder)
    return folder
