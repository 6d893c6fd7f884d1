"""Writes a format's fixture: `python -m tests.stores.formats.record FOLDER`, with the version that stores it installed.

It uses only what every release has, so that it can also be run against an older one.
"""

import asyncio
import base64
import json
import os
import sqlite3
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from sinan_core import SQLiteSessionStore, chat, load_catalog
from sinan_core.auth.keys import ApiKeys
from sinan_core.client import Decision
from sinan_core.local.emulator import Emulator
from sinan_core.local.resources import FAKE_CREDENTIALS
from sinan_core.testing import AwsError, ModelServer, Reply, ToolCall, Usage, call
from sinan_core.testing.harness import launch

CATALOG = Path(__file__).with_name("catalog")


def rule(request):
    """A message such as `charge+refund 7` makes those calls for that order, and then gets all that the user said."""
    tools, _, order = request.user_text.partition(" ")
    calls = [call(tool, order=order) for tool in tools.split("+") if tool in request.tool_names]
    return calls if calls and not request.tool_results else " / ".join(request.user_texts)


def queue(stack, run_id, message, session):
    """A job with an id of our choice, taken up by a worker."""
    stack.send({"agent": "desk", "message": message, "run_id": run_id, "session_id": session, "caller": "local"})
    stack.stack.poller.poll()


def crash(stack, order, *, after_effect):
    """Leave a run half done: the table is gone once its tool has run, or else once its result has reached the model."""
    effects = Path(os.environ["EFFECTS_FILE"])

    def crashed():
        if after_effect:
            return f"charge {order}" in effects.read_text()
        return stack.model.requests[-1].user_text == f"charge {order}" and stack.model.requests[-1].tool_results

    def deny(made, proceed):
        if made.service == "dynamodb" and crashed():
            raise AwsError("AccessDeniedException")
        return proceed()

    with stack.emulator.intercept(deny):
        queue(stack, order, f"charge {order}", order)


def fill(stack):
    queue(stack, "first", "charge 司南", "done")
    stack.run("desk", "keyed", session_id="done", idempotency_key="once")
    stack.run("desk", "shelved", session_id="archived")
    stack.archive_session("archived")
    stack.model.script(call("transfer_to_billing"))
    stack.run("desk", "invoice", session_id="handed off")
    queue(stack, "erased", "private", "deleted")
    stack.delete_session("deleted")
    stack.model.script(Reply("costly", usage=Usage(900, 100)))
    stack.as_caller("spender").run("desk", "spend")

    queue(stack, "paused", "charge+refund paused", "open")
    queue(stack, "behind", "next", "open")
    queue(stack, "for boss", "wire boss", "approver")
    stack.model.script([call("refund", order="no"), call("refund", order="yes")])
    queue(stack, "half decided", "two refunds", "decisions")
    stack.approve("half decided", [Decision(stack.get("half decided").approvals[0].id, False, "Too late")])

    # What left a session unreadable in format 1.
    stack.model.script("half an emoji \ud83d")
    queue(stack, "surrogate", "hello", "surrogate")
    stack.model.script(ToolCall("pay", '{"amount": 1e999}'))
    queue(stack, "infinite", "everything", "infinite")

    crash(stack, "unknown", after_effect=True)
    crash(stack, "recorded", after_effect=False)  # last, since its model call keeps a hold on the daily cap


def dump_table(stack, path):
    pages = stack.stack.resources.client("dynamodb").get_paginator("scan")
    items = pages.paginate(TableName=stack.stack.resources.table).search("Items")
    lines = [json.dumps(item, sort_keys=True, default=lambda data: base64.b64encode(data).decode()) for item in items]
    path.write_text("\n".join(sorted(lines)) + "\n")


def fill_sqlite(database):
    store, catalog = SQLiteSessionStore(database), load_catalog(CATALOG)
    store.add_message("notes", "user", "kept 司南")
    store.archive_session("notes")
    asyncio.run(chat("charge 1", "desk", store.session("s"), catalog=catalog))
    paused = asyncio.run(chat("charge+refund 2", "desk", store.session("s"), catalog=catalog))
    store.close()
    return paused


def dump_sqlite(database, path):
    with closing(sqlite3.connect(database)) as connection:
        path.write_text("\n".join(connection.iterdump()) + "\n")


def main(folder):
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        emulator, model = cleanup.enter_context(Emulator()), cleanup.enter_context(ModelServer(rule))
        (scratch / "effects").touch()
        os.environ.update(FAKE_CREDENTIALS, EFFECTS_FILE=str(scratch / "effects"), OPENAI_BASE_URL=model.url)
        stack = launch(cleanup, CATALOG, model, emulator, poll=False)
        fill(stack)
        key = ApiKeys(stack.stack.resources.table, emulator.url).create("shop")
        dump_table(stack, folder / "table.jsonl")
        paused = fill_sqlite(scratch / "chats.db")
        dump_sqlite(scratch / "chats.db", folder / "chats.sql")
    facts = {"time": time.time(), "api_key": key, "run_id": paused["run_id"], "approval": paused["approvals"][0]["id"]}
    (folder / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
