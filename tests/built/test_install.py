"""A newcomer's first five minutes, outside the checkout."""

import pytest

from benchmarks.processes import free_port
from sinan_core.client import Client
from tests.built.conftest import UV
from tests.support.processes import copy_repository, running, sam, sh, user_environment, wait_for_port

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_install_init_test_serve_and_build(tmp_path, source):
    repository, project, tools = copy_repository(tmp_path / "repository"), tmp_path / "shop", tmp_path / "venv" / "bin"
    if source == "wheel":
        sh(UV, "build", "-q", "--wheel", cwd=repository)
    location = next(repository.glob("dist/*.whl")).as_uri() if source == "wheel" else f"git+{repository.as_uri()}"
    sh(UV, "venv", "-q", tools.parent)
    pins = repository / "requirements" / "dev.txt"
    sh(UV, "pip", "install", "-q", "--python", tools.parent, "-c", pins, f"sinan-core[local] @ {location}")
    repository.rename(tmp_path / "gone")

    sh(tools / "sinan", "init", project)

    assert "1 passed" in sh(tools / "pytest", "-q", cwd=project)
    port = free_port()
    command = [tools / "sinan", "dev", "--port", str(port)]
    with running(command, tmp_path / "dev.log", cwd=project, env=user_environment()) as process:
        wait_for_port(port, process)
        with Client(f"http://127.0.0.1:{port}") as client, client.stream("support", "Where is order A1001?") as stream:
            assert "teapot" in "".join(event.data["delta"] for event in stream if event.name == "text_delta")
    done = sam("build", cwd=project)
    assert done.returncode == 0, done.stdout
    assert (project / ".aws-sam/build/PackageLayer/python/sinan_core/doors/sqs/worker.py").is_file()
    sh(UV, "pip", "install", "-q", "--python", tools.parent, "-r", "requirements.txt", cwd=project)
