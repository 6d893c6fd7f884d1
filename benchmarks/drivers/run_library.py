"""Sinan as a library: `chat()` on a `DynamoDBSession`, approving and answering whatever asks."""

import asyncio
import os

from protocol import Message, serve
from pydantic_core import to_jsonable_python

from sinan_core import DynamoDBSession, chat, load_catalog, resume

catalog = load_catalog(os.environ["SINAN_CONFIG_DIR"])


async def turn(job: Message) -> Message:
    session = DynamoDBSession(job["session_id"])
    run = await chat(job["message"], job["agent"], session, catalog=catalog)
    while run["status"] == "requires_action":
        decisions = [{"id": approval["id"], "approve": True} for approval in run.get("approvals", ())]
        answers = [{"id": question["id"], "value": "A teapot"} for question in run.get("questions", ())]
        run = await resume(run["run_id"], decisions, session, answers=answers, catalog=catalog)
    return run


with asyncio.Runner() as runner:
    serve(lambda job: to_jsonable_python(runner.run(turn(job))))
