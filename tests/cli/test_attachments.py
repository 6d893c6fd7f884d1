"""Files in `sinan run` and `sinan chat`."""

import pytest

from sinan_core.testing import call
from tests.support.files import PDF, PNG, PYTHON


@pytest.fixture
def stack(make_sinan, catalog_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in {"my cat.png": PNG, "bill.pdf": PDF, "fake.png": PDF}.items():
        (tmp_path / name).write_bytes(content)
    return make_sinan(catalog_of(python=PYTHON, desk={"tools": ["export"]}))


def test_run_attaches_files_and_names_one_that_comes_back(command, stack):
    stack.model.script(call("export", text="a,b"), "Here.")
    status, out, err = command("run", "desk", "Look", "--attach", "my cat.png", "--attach=bill.pdf", "--url", stack.url)
    assert (status, out, "the file report.csv (3 bytes) is file_" in err) == (0, "Here.\n", True)
    assert [each.data for each in stack.model.requests[0].attachments] == [PNG, PDF]
    status, _, err = command("run", "desk", "Look", "--attach", "gone.png", "--url", stack.url)
    assert (status, "gone.png" in err, len(stack.model.requests)) == (1, True, 2)


def test_chat_attaches_to_the_next_message_and_survives_a_bad_file(command, stack):
    stack.model.rule = lambda request: f"{len(request.attachments)} seen"
    typed = "/attach\n/attach gone.png\n/attach fake.png\nOne\n/attach my cat.png\nTwo\nThree\n"
    status, out, err = command("chat", "--url", stack.url, typed=typed)
    assert (status, out) == (0, "1 seen\n1 seen\n")
    assert all(each in err for each in ("name the file", "cannot read gone.png", "the message was not sent"))
    [session] = stack.sessions()
    assert [len(turn.files) for turn in stack.turns(session.session_id)] == [1, 0]
