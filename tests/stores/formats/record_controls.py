"""Writes `controls.sql`, with edits, forks and files: `python -m tests.stores.formats.record_controls FOLDER`."""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from sinan_core import File, SQLiteSessionStore, chat, load_catalog
from sinan_core.testing import ModelServer
from tests.stores.formats.record import dump_sqlite
from tests.support import files, kit
from tests.support.chatting import recite


def catalog_in(folder):
    return load_catalog(kit.write_catalog(folder, {"desk": {"tools": ["charge"]}}))


async def fill(store, catalog):
    session = store.session("s")
    await chat(["a cat", File(files.PNG, name="cat.png")], "desk", session, catalog=catalog)
    charged = await chat("charge 1", "desk", session, catalog=catalog)
    await (await session.fork(charged["run_id"])).describe(title="Fork")
    edit = await chat("edited", "desk", session, replace=charged["run_id"], catalog=catalog)
    await session.feedback(edit["run_id"], -1, "Wrong")
    await session.describe(metadata={"pinned": True})


def main(folder):
    with tempfile.TemporaryDirectory() as scratch, ModelServer(recite) as model:
        os.environ.update(OPENAI_BASE_URL=model.url, OPENAI_API_KEY="scripted")
        store = SQLiteSessionStore(database := Path(scratch) / "chats.db")
        asyncio.run(fill(store, catalog_in(Path(scratch) / "config")))
        store.close()
        dump_sqlite(database, folder / "controls.sql")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
