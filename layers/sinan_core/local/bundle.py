"""Copies a catalog and its sources into a layer, for the build: `python -m sinan_core.local.bundle CATALOG LAYER`."""

import os
import shutil
import sys
from pathlib import Path

from sinan_core.sources import LISTING, Sources, files


def bundle(folder: Path, layer: Path) -> None:
    """The folder becomes config/. Sources outside it go to app/, where they keep their places beside each other."""
    sources = Sources.of(folder)
    if sources.mistakes:
        sys.exit("\n".join(f"{folder / LISTING}:{line}: {text}" for line, text in sources.mistakes.items()))
    folder, config = folder.resolve(), layer / "config"
    _copy(folder, config)
    outside = [path.parent for path in sources.paths if not path.is_relative_to(folder)]
    lines = []
    for path in sources.paths:
        if path.is_relative_to(folder):
            target = config / path.relative_to(folder)
        else:
            target = layer / "app" / path.relative_to(os.path.commonpath(outside))
            _copy(path, target)
        lines.append(f"{os.path.relpath(target, config)}\n")
    if lines:
        (config / LISTING).write_text("".join(lines), "utf-8")


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
    for file in files(source):
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
        copy.chmod(0o755 if os.access(file, os.X_OK) else 0o644)


if __name__ == "__main__":
    bundle(*map(Path, sys.argv[1:]))
