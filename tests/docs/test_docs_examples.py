"""Runs the examples of README.md and docs/, page by page, as a reader in a new project would.

A page starts in a copy of config/. A block whose first line is a comment that names a file is saved there, and must
load before the next program runs. Other Python blocks share one namespace, and other YAML blocks are validated alone.
A test that such a block defines is run in this process, with a `sinan` that serves the page's config/.
"""

import ast
import asyncio
import inspect
import re
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import pytest
import yaml

from sinan_core import load_agent_catalog, load_catalog, load_tool_catalog
from sinan_core.testing import demo

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w/.-]+\.(?:py|yaml))\s")


@dataclass
class Block:
    language: str
    line: int
    text: str


def blocks_of(page):
    text = page.read_text("utf-8")
    return [
        Block(match[2], text.count("\n", 0, match.start()) + 1, textwrap.dedent(match[3]))
        for match in FENCE.finditer(text)
        if match[2] in ("python", "yaml")
    ]


class Reader:
    def __init__(self, page, namespace, loop, make_sinan):
        self.page, self.namespace, self.loop, self.make_sinan = page, namespace, loop, make_sinan
        self.unchecked = set()
        self.saved = set()

    def follow(self, block):
        if named := FILE_NAME.match(block.text):
            self.save(Path(named[1]), block)
        elif block.language == "yaml":
            self.validate(block)
        else:
            self.check()
            code = compile("\n" * block.line + block.text, self.page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(pending := eval(code, self.namespace)):
                self.loop.run(pending)
            for name in [name for name in self.namespace if name.startswith("test_")]:
                sinan = self.make_sinan(Path("config").resolve())
                self.namespace.pop(name)(sinan)
                assert sinan.model.unused == 0

    def save(self, path, block):
        if path in self.unchecked:
            self.check()
        text = block.text
        if path == Path("config/agents.yaml") and "agents" not in (added := yaml.safe_load(text)):
            text = yaml.safe_dump(yaml.safe_load(path.read_bytes()) | added)
        if path == Path("config/tools.py") and Path("config/tools.yaml") not in self.saved:
            Path("config/tools.yaml").unlink(missing_ok=True)  # It describes the tools that are being replaced.
        if block.language == "python":
            compile("\n" * block.line + text, self.page, "exec")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        self.unchecked.add(path)
        self.saved.add(path)

    def validate(self, block):
        keys = [key.value for key, _ in yaml.compose(block.text).value]
        if all(key[0].isupper() for key in keys):
            return  # CloudFormation: well-formed is all that a fragment can be.
        path = Path(f"{self.page.name}-block-at-{block.line}.yaml")
        path.write_text(block.text, "utf-8")
        if keys == ["tools"]:
            load_tool_catalog(path)
        else:
            load_agent_catalog(path, "config/knowledge")

    def check(self):
        if any(path.parts[0] == "config" for path in self.unchecked):
            load_catalog("config")
        if tests := [str(path) for path in self.unchecked if path.name.startswith("test_")]:
            options = ["-q", "-p", "sinan_core.testing.plugin", "--rootdir=.", "--asyncio-mode=auto"]
            done = subprocess.run(
                [sys.executable, "-m", "pytest", *options, *tests], capture_output=True, text=True, check=False
            )
            assert done.returncode == 0, done.stdout + done.stderr
        self.unchecked.clear()


@pytest.fixture(params=["current", pytest.param("released", marks=pytest.mark.slow)])
def project(request):
    """What the last release's pages show must go on working, with its example catalog."""
    return ROOT if request.param == "current" else request.getfixturevalue("release")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)], ids=lambda page: page.name)
def test_the_examples_of_a_page_work(project, page, make_sinan, sinan_model, sdk_connections, monkeypatch):
    page = project / page.relative_to(ROOT)
    if not page.exists():
        pytest.skip("The page is newer than the release.")
    blocks = blocks_of(page)
    shutil.copytree(project / "config", "config")
    sinan_model.rule = demo
    if any(re.search("SINAN_|Client|DynamoDB", block.text) for block in blocks):
        stack = make_sinan(project / "config").stack
        monkeypatch.setenv("SINAN_URL", stack.url)
        monkeypatch.setenv("SINAN_TABLE", stack.settings.table)
        monkeypatch.setenv("SINAN_QUEUE_URL", stack.settings.queue_url)
    monkeypatch.setitem(sys.modules, "example", ModuleType("example"))
    with asyncio.Runner() as loop:
        reader = Reader(page, vars(sys.modules["example"]), loop, make_sinan)
        for block in blocks:
            reader.follow(block)
        reader.check()
        loop.run(sdk_connections.aclose())
    assert sinan_model.problems == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_that_exist(page):
    targets = re.findall(r"\]\((?!\w+:|#)([^)#]+)", FENCE.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []
