"""`sinan keys`: API keys in a stack's table, with the AWS credentials and region of the environment."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from botocore.exceptions import BotoCoreError, ClientError

from sinan_core.auth.keys import ApiKeys
from sinan_core.cli.terminal import say
from sinan_core.errors import SinanError


def create_command(table: str, name: str) -> None:
    with _keys(table) as keys:
        say(keys.create(name))
    say(f"This key signs in as key:{name}. Store it now: it cannot be shown again.", file=sys.stderr)


def list_command(table: str) -> None:
    with _keys(table) as keys:
        for key in keys.all():
            say(f"{key.id}  {key.created}  {key.name}")


def revoke_command(table: str, key: str) -> None:
    with _keys(table) as keys:
        revoked = keys.revoke(key)
    if not revoked:
        raise SinanError("No key has that name or id. `sinan keys list` shows both.")
    for each in revoked:
        say(f"Revoked {each.id} ({each.name}). The gateway may accept it for up to 60 seconds more.")


@contextmanager
def _keys(table: str) -> Iterator[ApiKeys]:
    try:
        yield ApiKeys(table)
    except (BotoCoreError, ClientError) as error:
        raise SinanError(f"Cannot use the table {table!r}: {error}") from error
