"""Real processes: commands run as a user would, on copies of the repository."""

import os
import platform
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

from sinan_core.client import Client
from sinan_core.local.resources import FAKE_CREDENTIALS
from tests.support.cloudformation import ROOT
from tests.support.kit import until

OFFLINE = FAKE_CREDENTIALS | {"SAM_CLI_TELEMETRY": "0"}


def user_environment():
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "OPENAI_"))}
    return inherited | OFFLINE


def attempt(*command, cwd=None, env=None):
    return subprocess.run(
        command, cwd=cwd, env=env or user_environment(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def sh(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout.strip()


def sam(*arguments, cwd):
    assert shutil.which("sam"), "These tests need the SAM CLI on PATH. `make test-slow` installs it."
    return attempt("sam", *arguments, cwd=cwd)


def copy_repository(target):
    """The working tree as a new git repository, set to build for this machine's processor."""
    for name in sh("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, target / name)
    if platform.machine() == "aarch64":
        template = target / "template.yaml"
        template.write_text(template.read_text().replace("Architecture: x86_64", "Architecture: arm64"))
    sh("git", "init", "-q", cwd=target)
    sh("git", "add", ".", cwd=target)
    sh("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-qm", "Copy", cwd=target)
    return target


@contextmanager
def running(command, log, **options):
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(15)
            finally:
                process.kill()
            print(log.read_text())


def wait_for_port(port, process):
    def listening():
        assert process.poll() is None, "it did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    until(listening, seconds=60)


@contextmanager
def sinan_dev(folder, config, *options, stop, **variables):
    """The real command, with none of the test run's AWS credentials or model settings."""
    kept = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_EC2_METADATA_DISABLED")
    env = {
        name: value for name, value in os.environ.items() if name in kept or not name.startswith(("AWS_", "OPENAI_"))
    }
    command = [sys.executable, "-m", "sinan_core.cli", "dev", "--config", str(config), "--port", "0", *options]
    log = folder / "output"
    with log.open("w") as sink, subprocess.Popen(command, stdout=sink, stderr=sink, env=env | variables) as process:
        try:
            until(lambda: "curl" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            url, endpoint, queue = re.findall(r"  (http\S+)", log.read_text())
            with Client(url) as client:
                yield SimpleNamespace(client=client, endpoint=endpoint, queue=queue, output=log.read_text)
            process.send_signal(stop)
            assert (process.wait(20), "Traceback" in log.read_text()) == (0, False)
        finally:
            process.kill()
