"""Tools that read files, and tools that return them."""

import pytest

import sinan_core as sinan
from sinan_core.testing import AwsError, call, demo
from sinan_core.types.runs import Decision
from tests.support.chatting import fork, post, refusal, say
from tests.support.files import PDF, PNG, PYTHON, attach, download, inline, objects, stored, turns, upload
from tests.support.kit import all_that_is_shown, results, stream


def test_tools_and_sub_agents_read_the_files_of_their_own_conversation_alone(filer):
    stack = filer()
    [elsewhere] = attach(stack, inline(name="elsewhere.png"), session="other")
    [earlier] = attach(stack, inline())
    stack.model.script(
        call("export", text="a,b"),
        [call("inventory"), call("measure", file_id=elsewhere), call("clerk", input="go")],
        call("measure", file_id=earlier),
        lambda request: results(request)[0],
    )

    say(stack, [inline(PDF, "application/pdf", "bill.pdf")])

    _, listed, refused, measured = results(stack.model.requests[-1])
    assert listed == f"cat.png={len(PNG)}, bill.pdf={len(PDF)}, report.csv=3"
    assert ("no file with that id" in refused, measured) == (True, f"cat.png has {len(PNG)} bytes")


def test_a_returned_file_reaches_an_end_user_also_from_a_sub_agent(filer):
    stack = filer()
    ada = stack.as_user("ada")
    stack.model.script(
        call("export", text="a,b"), call("clerk", input="go"), call("export", text="<svg/>", name="x.svg"), "made"
    )

    events = stream(ada)

    sheet, drawing = given = [data for _, name, data in events if name == "file"]
    assert sheet == {
        "file_id": sheet["file_id"],
        "media_type": "text/csv",
        "name": "report.csv",
        "size": 3,
        "tool": "export",
    }
    assert given == events[-1][2]["files"] == turns(ada)[0]["files"]
    assert results(stack.model.requests[-1])[0].startswith('Exported.\n[The user has been given the file "report.csv"')
    assert (download(ada, sheet["file_id"]).text, objects(stack)) == ("a,b", [True, True])
    assert download(ada, drawing["file_id"]).headers["content-type"] == "application/octet-stream"
    assert refusal(post(ada, [stored(drawing["file_id"])])) == (415, "unsupported_file_type")
    attach(ada, stored(sheet["file_id"]))
    assert "]\na,b\n" in stack.model.requests[-1].user_text


def test_a_file_that_an_output_guardrail_stops_is_not_shown_and_not_kept(filer):
    stack = filer({"guardrails": ["no_secrets"]})
    stack.model.script(
        [call("export", text="a SECRET"), call("export", text="x", name="SECRET.txt"), call("export", text="ok")]
    )

    run = say(stack, "hi")

    assert ([file["size"] for file in run["files"]], objects(stack)) == ([2], [True])
    assert "SECRET" not in all_that_is_shown(stack, run["run_id"])


def test_a_sub_agents_own_guardrails_judge_its_files(filer):
    stack = filer(clerk={"guardrails": ["no_secrets"]})
    stack.model.script(call("clerk", input="go"), [call("export", text="a SECRET"), call("export", text="ok")])

    assert ([file["size"] for file in say(stack, "hi")["files"]], objects(stack)) == ([2], [True])


def test_the_demo_model_names_files_or_gives_them_to_a_tool(make_sinan, catalog_of):
    reader = """
@sinan.register_tool
async def read(file_id: str):
    return (await sinan.current_run().read_file(file_id)).data.decode()
"""
    stack = make_sinan(catalog_of(python=reader, desk={}, clerk={"tools": ["read"]}), poll=False)
    stack.model.rule = demo

    assert say(stack, [inline(), inline(b"x", "text/plain", 'a "b".txt')])["response"].startswith(
        'You attached cat.png, a "b".txt.'
    )
    assert "returned.\nhello" in say(stack, [inline(b"hello", "text/plain")], agent="clerk")["response"]


def test_an_mcp_client_gets_a_returned_files_content(make_sinan, catalog_of):
    tools, top = "tools: {export: {mcp: {expose: true}}}", {"mcp_servers": {"office": {"tools": ["export"]}}}
    catalog = catalog_of(tools=tools, python=PYTHON, top=top, desk={})
    stack = make_sinan(catalog, poll=False)
    body = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "export", "arguments": {"text": "hi"}},
    }

    answer = stack.http.post("/mcp/office", json=body, headers={"Accept": "application/json, text/event-stream"})

    words, file = answer.json()["result"]["content"]
    assert (words["text"], file["resource"]) == (
        "Exported.",
        {"uri": "result:report.csv", "mimeType": "text/csv", "blob": "aGk="},
    )


def test_the_model_is_told_of_a_file_that_could_not_be_stored(filer):
    stack = filer()
    stack.model.script([call("export", text="a,b"), call("export", text="")])

    def deny(made, proceed):
        if made.operation == "PutObject":
            raise AwsError("AccessDenied", status=403)
        return proceed()

    with stack.emulator.intercept(deny):
        run = say(stack, "hi")

    unstored, empty = results(stack.model.requests[-1])
    assert (run["success"], "files" in run, "could not be stored" in unstored, "must have 1 to" in empty) == (
        True,
        False,
        True,
        True,
    )


def test_the_file_of_a_detached_call_comes_with_the_turn_that_reports_it(make_sinan, catalog_of):
    python = """
@sinan.register_tool(needs_approval=True, detached=True)
async def receipt():
    return sinan.File(b"paid", name="receipt.txt")
"""
    stack = make_sinan(catalog_of(python=python, desk={"tools": ["receipt"]}))
    stack.model.script(call("receipt"), "pending", "here it is")
    [detached] = say(stack, [inline()])["detached"]

    stack.approve(detached)

    [file] = stack.wait(detached).files
    assert (download(stack, file.file_id).text, objects(stack)) == ("paid", [True, True])
    assert [[each["name"] for each in turn["files"]] for turn in turns(stack)] == [["cat.png"], ["receipt.txt"]]


async def test_the_library_reads_a_returned_file_back(catalog_of, model):
    catalog, session = catalog_of(python=PYTHON, desk={"tools": ["export"]}), sinan.AgentSession("s")
    model.script(call("export", text="a,b"), "done")

    [file] = (await sinan.chat("hi", "desk", session, catalog=catalog))["files"]

    fork = await session.fork()
    await session.clear_session()
    assert await fork.read_file(file["file_id"]) == sinan.File(b"a,b", "text/csv", "report.csv")


@pytest.mark.slow
def test_output_guardrails_read_text_of_any_type_and_what_they_stop_goes_at_once(filer):
    stack = filer({"guardrails": ["no_secrets"]})
    exports = [call("export", text="a SECRET", name=name) for name in ("dump.sql", "a.csv")]
    stack.model.script(exports, call("refund", order="1"))

    run = say(stack, "hi")

    assert (run["status"], run.get("files")) == ("requires_action", None)
    assert ["the user does not get it" in result for result in results(stack.model.requests[-1])] == [True, True]
    assert objects(stack) == []


@pytest.mark.slow
def test_a_tool_cannot_read_the_file_of_a_message_that_no_guardrail_has_seen_yet(filer):
    stack = filer({"guardrails": ["polite"]})
    waiting = upload(stack, b"a rude word", "text/plain")
    stack.model.script(call("refund", order="1"), call("measure", file_id=waiting["file_id"]))
    run = say(stack, "hi")
    say(stack, [waiting], background=True)

    stack.approve(run["run_id"])

    assert "no file with that id" in results(stack.model.requests[2])[-1]


@pytest.mark.slow
def test_an_edit_does_not_list_the_files_of_the_turns_that_it_replaces(filer):
    stack = filer()
    attach(stack, inline(name="kept.png"))
    attach(stack, inline(name="wrong.png"))
    stack.model.script(call("inventory"))

    say(stack, [inline(name="right.png")], replace=turns(stack)[1]["run_id"])

    assert results(stack.model.requests[-1]) == [f"kept.png={len(PNG)}, right.png={len(PNG)}"]


@pytest.mark.slow
def test_a_fork_has_the_file_of_a_call_that_it_is_told_of(make_sinan, catalog_of):
    python = """
@sinan.register_tool
async def receipt():
    return sinan.File(b"paid", name="receipt.txt")
"""
    stack = make_sinan(catalog_of(python=PYTHON + python, desk={"tools": ["receipt", "inventory"]}), poll=False)
    stack.model.rule = lambda request: "done"
    stack.model.script(call("receipt"))
    run = say(stack, "pay")
    forks = [fork(stack), fork(stack, before=run["run_id"])]
    stack.model.script(call("inventory"))
    say(stack, "pay again", replace=run["run_id"])
    assert results(stack.model.requests[-1])[-1] == "receipt.txt=4"
    forks.append(fork(stack))
    stack.http.delete("/v1/sessions/s").raise_for_status()

    for session in forks:
        stack.model.script(call("inventory"))
        say(stack, "list", session_id=session)
        assert results(stack.model.requests[-1])[-1] == "receipt.txt=4"


@pytest.mark.slow
def test_a_detached_call_lists_the_attachments_of_its_turn_while_that_is_open(make_sinan, catalog_of):
    python = """
@sinan.register_tool(needs_approval=True, detached=True)
async def review():
    names = [file.name for file in await sinan.current_run().files()]
    return sinan.File(repr(names).encode(), name="seen.txt")
"""
    stack = make_sinan(catalog_of(python=python, desk={"tools": ["review", "refund"]}), poll=False)
    stack.model.rule = lambda request: "done"
    stack.model.script(call("review"), call("refund", order="1"))
    run = say(stack, [inline()])
    [detached] = run["detached"]

    stack.submit_decisions(detached, [Decision(stack.get(detached).approvals[0].id, True)])
    stack.stack.poller.poll()

    assert stack.get(run["run_id"]).status == "requires_action"
    assert download(stack, stack.get(detached).files[0].file_id).text == "['cat.png']"
