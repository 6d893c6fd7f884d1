"""What an app is made of, read from its import statements."""

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path

from sinan_core.errors import SinanError
from sinan_core.local.project import project_files
from sinan_core.sources import holds_python, python_modules


@dataclass
class Imports:
    """`sources` are the app's own packages and modules, and `others` the names of what else they import."""

    sources: list[Path] = field(default_factory=list)
    others: set[str] = field(default_factory=set)


def follow(module: str, home: Path) -> Imports:
    """Everything that the module's package reaches, looked for in `home` and in its src/."""
    top, roots = module.partition(".")[0], [home, home / "src"]
    start = _find(top, roots)
    if start is None or not _has(start, module):
        raise SinanError(f"There is no module {module} in this folder or in src/.")
    roots = roots[roots.index(start.parent) :]
    found = Imports([start])
    for source in found.sources:
        for name in sorted({name for file in python_modules(source).values() for name in _imported_by(file)}):
            if (path := _find(name, roots)) is None:
                found.others.add(name)
            elif path not in found.sources:
                found.sources.append(path)
    return found


def requirements(names: set[str]) -> tuple[list[str], list[str]]:
    """Pins for the installed packages behind these imports that Lambda lacks, and the imports that got none."""
    pins = (project_files() / "infra/requirements/runtime.txt").read_text("utf-8")
    shipped = {_normal(name) for name in re.findall(r"^([\w.-]+)==", pins, re.MULTILINE)}
    names = names - sys.stdlib_module_names - {"sinan_core", "agents"}
    providers = metadata.packages_distributions() if names else {}
    pinned, unknown = set(), set(names - providers.keys())
    for name in names - unknown:
        for package in map(metadata.distribution, providers[name]):
            if _normal(package.name) in shipped:
                continue
            # One that came from a folder or a URL may share its name with a stranger's on the index.
            if package.read_text("direct_url.json"):
                unknown.add(name)
            else:
                pinned.add(f"{package.name}=={package.version}")
    return sorted(pinned), sorted(unknown)


def _find(name: str, roots: list[Path]) -> Path | None:
    """In Python's order: a folder without `__init__.py` counts only if no module has its name."""
    for root in roots:
        if (root / name / "__init__.py").is_file():
            return root / name
        if (root / f"{name}.py").is_file():
            return root / f"{name}.py"
    installed = PathFinder.find_spec(name)
    if name in sys.stdlib_module_names or (installed and installed.origin):
        return None
    return next((root / name for root in roots if (root / name).is_dir() and holds_python(root / name)), None)


def _has(source: Path, module: str) -> bool:
    path = source.parent.joinpath(*module.split("."))
    return path.is_dir() or path.with_suffix(".py").is_file()


def _imported_by(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return  # If the agent needs this file, importing it will say what is wrong.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
