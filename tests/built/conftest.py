import shutil
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest

from benchmarks.processes import free_port
from infra import build
from tests.built.runtime_api import RuntimeApi
from tests.support.cloudformation import ROOT
from tests.support.processes import copy_repository, running, sam, sh, wait_for_port

UV = Path(sys.executable).with_name("uv")


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """What `sam build` makes of this repository, laid out as Lambda does, with a Python 3.13 that has no packages."""
    home = tmp_path_factory.mktemp("built")
    repository = copy_repository(home / "repository")
    done = sam("build", cwd=repository)
    assert done.returncode == 0, done.stdout
    artifacts = repository / ".aws-sam" / "build"
    for layer in ("DependencyLayer", "PackageLayer", "CatalogLayer"):
        shutil.copytree(artifacts / layer, home / "opt", dirs_exist_ok=True)
    sh(UV, "venv", "-q", "--python", build.python(), home / "python")
    pins = ("--require-hashes", "-r", ROOT / "requirements" / "lambda.txt")
    sh(UV, "pip", "install", "-q", "--python", home / "python", "--target", home / "runtime", *pins)
    return SimpleNamespace(
        repository=repository, artifacts=artifacts, opt=home / "opt", bin=home / "python/bin", runtime=home / "runtime"
    )


@pytest.fixture
def environment(built, resources, model):
    """A function's variables. The model's key is only in Secrets Manager."""
    resources.client("secretsmanager").create_secret(Name=resources.table, SecretString="key-from-the-secret")

    def of(function):
        return resources.environment | {
            "AWS_ENDPOINT_URL": f"{resources.endpoint}/{function}",
            "PATH": f"{built.bin}:/usr/bin:/bin",
            "PYTHONPATH": str(built.opt / "python"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "OPENAI_BASE_URL": model.url,
            "SINAN_CONFIG_DIR": str(built.opt / "config"),
            "SINAN_MODEL_SECRET": resources.table,
        }

    return of


@pytest.fixture
def api(built, environment, tmp_path):
    port, log = free_port(), tmp_path / "api.log"
    variables = environment("api") | {"AWS_LWA_PORT": str(port)}
    with running([built.artifacts / "ApiFunction" / "run.sh"], log, env=variables, cwd=tmp_path) as process:
        wait_for_port(port, process)
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=30) as http:
            http.log = log
            yield http


@pytest.fixture
def under_runtime_client(built, environment, tmp_path):
    @contextmanager
    def start(function, **more):
        with RuntimeApi() as lambda_:
            variables = environment(function) | {"AWS_LAMBDA_RUNTIME_API": lambda_.address, **more}
            variables["PYTHONPATH"] += f":{built.runtime}"
            handler = "sinan_worker.handler" if function == "worker" else "app.handler"
            command, task = [built.bin / "python3", "-m", "awslambdaric", handler], f"{function.title()}Function"
            lambda_.log = tmp_path / f"{function}.log"
            with running(command, lambda_.log, env=variables, cwd=built.artifacts / task):
                yield lambda_

    return start
