"""What is AG-UI's own. tests/front_ends has its stock client."""

from sinan_core.testing import call
from tests.support import agency
from tests.support.protocols import AgUi, data_in


def test_interrupts_take_edits_and_refuse_what_does_not_fit(make_sinan, catalog_of, effects):
    stack = make_sinan(agency.catalog(catalog_of), poll=False)
    stack.model.script(call("refund", order="1"), call("book", city="Rome"))
    door = AgUi(stack)

    def resume(interrupt, status="resolved", **more):
        return door.post(resume=[{"interruptId": interrupt["id"], "status": status, **more}])

    [approval] = data_in(door.say("hi"))[-1]["outcome"]["interrupts"]
    assert approval["metadata"] == {"tool": "refund", "arguments": {"order": "1"}}
    assert resume(approval, payload={"approved": "yes"}).status_code == 422
    edited = resume(approval, payload={"approved": True, "editedArgs": {"order": "2"}})

    [question] = data_in(edited)[-1]["outcome"]["interrupts"]
    assert (question["message"], question["responseSchema"]) == ("Which day?", {"enum": ["Mon", "Tue"]})
    assert resume(question, payload="Sun").status_code == 422
    assert data_in(resume(question, "cancelled"))[-1]["outcome"] == {"type": "cancelled"}
    assert effects == [("refund", "2"), ("quote", "Rome")]
