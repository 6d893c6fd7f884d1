"""`sinan mcp`: one of the catalog's MCP servers on standard input and output."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from sinan_core.cli.check import load
from sinan_core.errors import SinanError
from sinan_core.mcp.builder import catalog_server
from sinan_core.secrets_cache import project_secrets


def run(server: str, config: Path, write_tools: bool) -> None:
    with _output_to_stderr():
        catalog = load(config)
        if server not in catalog.mcp_servers:
            raise SinanError(f"no MCP server is named {server!r}. Valid: {', '.join(catalog.mcp_servers) or 'none'}")
        built = catalog_server(catalog, server, write_tools)
    with project_secrets(config):
        built.run("stdio")


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Keep what the catalog prints at import, also from C or a child process, out of the protocol's stream."""
    wire, stdout = os.dup(1), sys.stdout
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        stdout.flush()
        os.dup2(wire, 1)
        os.close(wire)
