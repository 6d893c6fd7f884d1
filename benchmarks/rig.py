"""The scripted model and the AWS emulator, each in its own process, and the contestants that are started on them."""

import itertools
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Self

from benchmarks import workspace
from benchmarks.contestants import SINAN, STOCK, Api, Peer, Worker
from benchmarks.processes import Process, free_port
from benchmarks.profiles import recording
from benchmarks.script import Plan, Seen
from infra.build import ROOT
from sinan_core.local.resources import Resources

PEERS = {
    "bare": "openai-agents",
    "original": "sinan-agentic-core",
    "strands": "strands-agents",
    "pydantic-ai": "pydantic-ai-slim",
    "langgraph": "langgraph",
}
"""Each peer's distribution, by the name of its pins and its driver."""

CATALOG = workspace.HERE / "catalog"
DRIVERS = workspace.HERE / "drivers"
_SECRET = "benchmark-model-key"


class Rig:
    """With `profile`, whatever runs under `watch` is sampled."""

    def __init__(self, *, profile: bool = False) -> None:
        self._profile = profile
        self._logs = workspace.HOME / "logs"
        self._numbers = itertools.count()
        self._plan = Plan()

    def __enter__(self) -> Self:
        self._logs.mkdir(parents=True, exist_ok=True)
        port = free_port()
        with ExitStack() as stack:
            self._model = stack.enter_context(self.tool("model", "benchmarks.script", talks=True))
            emulator = stack.enter_context(self.tool("emulator", "sinan_core.local.emulator", "--port", str(port)))
            self.model_url = self._model.send({})["url"]
            emulator.wait_for_port(port)
            self.aws_url = f"http://127.0.0.1:{port}"
            with self.deployment() as resources:
                resources.client("secretsmanager").create_secret(Name=_SECRET, SecretString="scripted")
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def script(self, plan: Plan | None = None) -> list[Seen]:
        """Set what the model does from now on, if given, and return what it has seen since this was last called."""
        self._plan = plan or self._plan
        return [Seen(**request) for request in self._model.send(asdict(self._plan))["seen"]]

    @contextmanager
    def deployment(self) -> Iterator[Resources]:
        """A table, queues and a bus of the template's making."""
        resources = Resources(self.aws_url, f"bench-{next(self._numbers)}")
        yield resources
        resources.drop()

    @contextmanager
    def watch(self, name: str, process: Process) -> Iterator[None]:
        with ExitStack() as stack:
            if self._profile:
                stack.enter_context(recording(name, process))
            yield

    def tool(
        self, name: str, module: str, *arguments: str, talks: bool = False, env: Mapping[str, str] | None = None
    ) -> Process:
        """A module of this checkout, on the harness's own Python."""
        env = {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "layers"])), **(env or {})}
        return self._start(name, [sys.executable, "-m", module, *arguments], env, talks=talks)

    @contextmanager
    def peer(self, name: str) -> Iterator[Peer]:
        command = [workspace.environment(name) / "python", DRIVERS / f"run_{name.replace('-', '_')}.py"]
        env = {"OPENAI_BASE_URL": self.model_url, "OPENAI_API_KEY": "scripted"}
        with self._start(name, command, env, talks=True) as process:
            yield Peer(process)

    @contextmanager
    def api(self, build: str, resources: Resources, catalog: Path = CATALOG, **variables: str) -> Iterator[Api]:
        """The API function of our build or the stock one, once it passes the adapter's readiness check."""
        port = free_port()
        env = self.lambda_environment(build, resources, catalog) | variables | {"AWS_LWA_PORT": str(port)}
        command = [workspace.function("api") / "run.sh"] if build == SINAN else ["python3", "-u", "-m", "stock_api"]
        with self._start(f"{build}-api", command, env) as process:
            process.wait_for_port(port)
            with Api(process, port, resources, build) as api:
                yield api

    @contextmanager
    def worker(self, build: str, resources: Resources, catalog: Path = CATALOG, **variables: str) -> Iterator[Worker]:
        env = self.lambda_environment(build, resources, catalog) | variables
        handler = "sinan_worker.handler" if build == SINAN else "stock_worker.handler"
        command = ["python3", DRIVERS / "run_handler.py", handler]
        with self._start(f"{build}-worker", command, env, talks=True) as process:
            yield Worker(process, resources)

    def on_layers(self, name: str, resources: Resources, catalog: Path, *arguments: str | Path) -> Process:
        """Python with our layers on its path, talking on standard input and output."""
        return self._start(
            name, ["python3", *arguments], self.lambda_environment(SINAN, resources, catalog), talks=True
        )

    def lambda_environment(self, build: str, resources: Resources, catalog: Path) -> dict[str, str]:
        """What the template gives a function. No bytecode is written, as on Lambda's read-only disk."""
        if build == STOCK:
            path, variables = [workspace.stock_layer(), workspace.HERE / "stock", DRIVERS], {}
        else:
            path = [workspace.layers(), workspace.function("worker")]
            variables = resources.template.at("Globals", "Function", "Environment", "Variables")
        return resources.environment | {
            **{name: value for name, value in variables.items() if name.startswith("MALLOC_")},
            "PATH": f"{workspace.empty_environment()}{os.pathsep}{os.defpath}",
            "PYTHONPATH": os.pathsep.join(map(str, path)),
            "PYTHONDONTWRITEBYTECODE": "1",
            "OPENAI_BASE_URL": self.model_url,
            "SINAN_CONFIG_DIR": str(workspace.catalog(catalog)),
            "SINAN_MODEL_SECRET": _SECRET,
        }

    def _start(self, name: str, command: list[str | Path], env: Mapping[str, str], *, talks: bool = False) -> Process:
        """Nothing is inherited from the caller's environment, so no real key, proxy or exporter can be reached."""
        private = dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull)
        return Process(command, {"LANG": "C.UTF-8", **private, **env}, self._logs / f"{name}.log", talks=talks)
