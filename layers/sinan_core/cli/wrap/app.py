"""Finding the agent that `--from` names, and writing the catalog and the test for it."""

import json
import keyword
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from agents import Agent, FunctionTool, Model

from sinan_core.cli.wrap.imports import follow, requirements
from sinan_core.cli.wrap.trial import try_catalog
from sinan_core.errors import SinanError
from sinan_core.sources import LISTING

_AGENTS = """\
# app.py registers your agent. An entry of its name here adds policy to it, such as callers or fallbacks.
agents: {}
"""
_REGISTRATION = """\
from {module} import {variable}

from sinan_core import register_agent

register_agent({variable})
"""
_SOURCES = "# Your own packages, modules and data files, relative to this file. The build adds them to the layer.\n"
_TEST = '''\
"""The `sinan` fixture serves config/ on emulated AWS, with a model that says what you script."""


def test_the_agent_is_served(sinan):
    assert {name} in [agent.name for agent in sinan.agents()]
'''
_RUN_TEST = """

def test_the_agent_answers(sinan):
    sinan.model.script("Hello.")

    assert sinan.run({name}, "Hi").response == "Hello."
"""


@dataclass
class Wrapped:
    """The files of a project that depend on the app, and what its owner should know about them."""

    files: dict[str, str]
    notes: list[str]


def wrap(target: str, config: Path, no_requirements: str) -> Wrapped:
    """`config` is where the catalog will be, and `no_requirements` the text of its requirements.txt without any."""
    module, variable = _split(target)
    imports = follow(module, Path.cwd())
    try_catalog({"agents.yaml": "agents: {trial: {}}", "app.py": f"import {module}"}, imports.sources)
    agent = _agent(module, variable)
    catalog = {"agents.yaml": _AGENTS, "app.py": _REGISTRATION.format(module=module, variable=variable)}
    try_catalog(catalog, imports.sources)

    listed = [Path(os.path.relpath(path, config.resolve())).as_posix() for path in imports.sources]
    pinned, unknown = requirements(imports.others)
    catalog[LISTING] = _SOURCES + "".join(f"{line}\n" for line in listed)
    catalog["requirements.txt"] = no_requirements + "".join(f"{line}\n" for line in pinned)
    files = {f"config/{name}": text for name, text in catalog.items()}
    test = _TEST + _RUN_TEST if _needs_only_a_reply(agent) else _TEST
    files["tests/test_sinan.py"] = test.format(name=json.dumps(agent.name, ensure_ascii=False))

    notes = [
        f"It serves {agent.name!r} at /v1/agents/{quote(agent.name, safe='')}/runs.",
        f"config/{LISTING} lists the code to deploy: {', '.join(listed)}. Add any data files that lie beside it.",
        f"config/requirements.txt lists the libraries to deploy beside Sinan's own: {', '.join(pinned) or 'none'}.",
    ]
    if unknown:
        notes.append(f"No package from an index is installed for {', '.join(unknown)}. Add what the agent needs.")
    return Wrapped(files, notes)


def _split(target: str) -> tuple[str, str]:
    module, _, variable = target.partition(":")
    names = [*module.split("."), variable]
    is_file_name = module.endswith(".py") and Path(module).is_file()
    if is_file_name or not all(name.isidentifier() and not keyword.iskeyword(name) for name in names):
        raise SinanError(f"--from takes MODULE:AGENT, such as main:triage or myapp.desk:triage, not {target!r}.")
    return module, variable


def _agent(module: str, variable: str) -> Agent[Any]:
    loaded = sys.modules[module]
    value = getattr(loaded, variable, None)
    if isinstance(value, Agent):
        return value
    agents = [name for name, each in vars(loaded).items() if isinstance(each, Agent)]
    choices = f"Its agents are: {', '.join(agents)}." if agents else "It has no Agent at module level."
    if hasattr(loaded, variable):
        raise SinanError(f"{module}:{variable} is of type {type(value).__name__}, not the SDK's Agent. {choices}")
    raise SinanError(f"The module {module} has no {variable}. {choices}")


def _needs_only_a_reply(agent: Agent[Any]) -> bool:
    """Whether a scripted text ends a run without calling the app's code, which may need a context or a service."""
    switches = [tool.is_enabled for tool in agent.tools if isinstance(tool, FunctionTool)]
    switches += [each.is_enabled for each in agent.handoffs if not isinstance(each, Agent)]
    extras = (agent.output_type, agent.input_guardrails, agent.output_guardrails, agent.mcp_servers, agent.hooks)
    computed = any(map(callable, [agent.instructions, agent.prompt, *switches]))
    return not (computed or any(extras) or isinstance(agent.model, Model))
