"""Which exceptions' text is passed on."""

import http.client
import json
import uuid

import pytest

import sinan_core as sinan
from sinan_core.testing import call
from tests.support.kit import all_that_is_shown, results

KEY = "sk-hunter2"


def fail(error):
    raise error


PRIVATE = {
    "a bad header": lambda: http.client.HTTPConnection("127.0.0.1").request("GET", "/", None, {"a": f"{KEY}\n"}),
    "a function written in C": lambda: int(KEY),
    "a library's look-up": lambda: uuid.SafeUUID[KEY],
    "another kind of error": lambda: fail(RuntimeError(KEY)),
}
MEANT = {
    "ToolError": (lambda: fail(sinan.ToolError("No such order.")), "No such order."),
    "ValueError": (lambda: fail(ValueError("No such order.")), "No such order."),
    "a look-up": (lambda: {}["A1"], "'A1'"),
}


def register_tool_that(does):
    @sinan.register_tool
    def act():
        return does()


@pytest.mark.parametrize("inside", [False, True], ids=["own", "in a sub-agent"])
@pytest.mark.parametrize("does", PRIVATE.values(), ids=PRIVATE)
def test_text_that_the_user_did_not_write_goes_nowhere(make_sinan, catalog_of, capfd, does, inside):
    register_tool_that(does)
    stack = make_sinan(catalog_of(desk={"tools": ["act", "expert"]}, expert={"tools": ["act"]}))
    stack.model.script(*[call("expert", input="go")] * inside, call("act"), *["sorry"] * (1 + inside))

    run = stack.run("desk", "hi", session_id="s")

    assert results(stack.model.requests[1 + inside])[0].startswith('{"error":"The tool failed with ')
    sent = str([request.body for request in stack.model.requests])
    assert KEY not in sent + all_that_is_shown(stack, run.run_id) + capfd.readouterr().out


@pytest.mark.parametrize(("does", "text"), MEANT.values(), ids=MEANT)
async def test_text_that_the_user_wrote_reaches_the_model(catalog_of, model, does, text):
    register_tool_that(does)
    model.script(call("act"), "sorry")

    await sinan.chat("hi", "desk", catalog=catalog_of(desk={"tools": ["act"]}))

    assert json.loads(results(model.requests[1])[0]) == {"error": text}
