"""An app that was written without Sinan, from `sinan init --from` to the worker that `sam build` makes."""

import platform
import shutil
import sys

import pytest

from infra import build
from tests.support.apps import write_files
from tests.support.processes import sam, sh, user_environment

pytestmark = pytest.mark.slow

APP = {
    "pyproject.toml": "[tool.pytest.ini_options]",
    ".env": "KEY=secret",
    "src/app/.env": "KEY=secret",
    "src/app/__init__.py": "",
    "src/app/voice.md": "Sort.",
    "src/app/orders/tools.py": """
        import iniconfig
        from agents import function_tool

        @function_tool
        def track():
            return iniconfig.__name__
    """,
    "src/app/agents.py": """
        from pathlib import Path
        from agents import Agent
        from app.orders.tools import track

        voice = Path(__file__).with_name("voice.md").read_text()
        triage = Agent(name="Triage Agent", instructions=voice, tools=[track])
    """,
}
START_WORKER = "import sinan_worker, app.agents; print(app.agents.__file__, app.agents.triage.instructions)"


def test_a_wrapped_app_is_tested_built_and_started(tmp_path, resources):
    home, opt = tmp_path / "home", tmp_path / "opt"
    write_files(home, APP)
    sh(sys.executable, "-m", "sinan_core.cli", "init", "deploy", "--from", "app.agents:triage", cwd=home)
    project = home / "deploy"
    if platform.machine() == "aarch64":
        template = project / "template.yaml"
        template.write_text(template.read_text().replace("Architecture: x86_64", "Architecture: arm64"))

    assert "2 passed" in sh(sys.executable, "-m", "pytest", "-q", cwd=project)
    done = sam("build", cwd=project)

    assert done.returncode == 0, done.stdout
    artifacts = project / ".aws-sam" / "build"
    for layer in ("DependencyLayer", "PackageLayer", "CatalogLayer"):
        shutil.copytree(artifacts / layer, opt, dirs_exist_ok=True)
    shutil.rmtree(home / "src")
    assert list(opt.rglob(".env")) == []
    assert (opt / "app/app/__pycache__/agents.cpython-313.pyc").is_file()
    variables = user_environment() | resources.environment
    variables |= {"AWS_ENDPOINT_URL": resources.endpoint, "SINAN_CONFIG_DIR": str(opt / "config")}
    variables["PYTHONPATH"] = str(opt / "python")
    started = sh(build.python(), "-S", "-c", START_WORKER, cwd=artifacts / "WorkerFunction", env=variables)
    assert started.endswith(f"{opt}/app/app/agents.py Sort.")
