"""A file's way from a client into its session, and out of it again."""

import base64
import json
import re
import shutil

import pytest

import sinan_core as sinan
from sinan_core.hosting.service import Service
from sinan_core.local.project import project_files
from sinan_core.runtime.files.kinds import MAX_FILE_BYTES, MAX_TEXT_BYTES
from sinan_core.runtime.request import Attempt, RunRequest
from sinan_core.runtime.runs import admission
from sinan_core.testing import AwsError, call
from sinan_core.types.users import Identity
from tests.support.chatting import post, refusal, say
from tests.support.cloudformation import source
from tests.support.files import PDF, PNG, announce, attach, download, inline, objects, send, stored, text, turns, upload
from tests.support.kit import stored_text

DAY = 86_400


def test_an_upload_is_copied_so_that_overwriting_it_changes_nothing(filer):
    stack = filer()
    form = announce(stack, len(PNG)).json()
    send(form, PNG)
    assert refusal(stack.http.get(f"/v1/files/{form['file_id']}")) == (404, "file_not_found")

    attach(stack, text("What is it?"), stored(form["file_id"]))
    assert (objects(stack, "uploads/"), objects(stack)) == ([], [True])
    assert send(form, b"<script>").status_code == 204
    attach(stack, stored(form["file_id"]), session="other")

    described = {"file_id": form["file_id"], "media_type": "image/png", "name": "cat.png", "size": len(PNG)}
    [turn] = turns(stack)
    assert (turn["message"], turn["files"]) == ([text("What is it?"), {"type": "file", **described}], [described])
    assert [request.attachments for request in stack.model.requests] == [[("image/png", PNG)]] * 2
    assert download(stack, form["file_id"]).content == PNG
    assert say(stack, turn["message"], replace=turn["run_id"])["success"]
    assert stack.model.requests[-1].attachments == [("image/png", PNG)]


def test_bad_files_are_refused_each_in_its_own_words_and_nothing_is_stored(filer):
    stack = filer()
    ada, bob = stack.as_caller("key:ada"), stack.as_caller("key:bob")
    [bobs] = attach(bob, inline())
    cases = [
        (inline(PDF), 415, "file_type_mismatch", "but its content is application/pdf"),
        (inline(b"<html>%PDF-", "application/pdf"), 415, "file_type_mismatch", "its content is not"),
        (inline("Grüße".encode("cp1252"), "text/plain"), 415, "file_type_mismatch", "Save it as UTF-8"),
        (inline("hi".encode("utf-16-le"), "text/plain"), 415, "file_type_mismatch", "Save it as UTF-8"),
        (inline(b"<svg/>", "image/svg+xml"), 415, "unsupported_file_type", "must be a PNG"),
        (inline(b"x" * (MAX_TEXT_BYTES + 1), "text/plain"), 413, "file_too_large", "too large"),
        (inline(b""), 422, "invalid_file", "empty"),
        (inline() | {"data": "https://example.com/cat.png"}, 422, "invalid_file", "fetches no URL"),
        ({"type": "file", "url": "https://example.com/cat.png"}, 422, "invalid_request", "url"),
        ({"type": "picture"}, 422, "invalid_request", "a part is"),
        (upload(ada, PDF), 415, "file_type_mismatch", "is said to be image/png"),
        (stored(announce(ada, 9).json()["file_id"]), 409, "file_not_uploaded", "never uploaded"),
        (upload(bob), 404, "file_not_found", "no such file"),
        (stored(bobs), 404, "file_not_found", "no such file"),
        (stored("files"), 404, "file_not_found", "no such file"),
    ]
    before = stored_text(stack.stack)

    for part, status, code, words in cases:
        response = post(ada, [inline(), part])
        assert (*refusal(response), words in response.text) == (status, code, True), response.text

    assert refusal(post(ada, [inline()] * 21)) == (413, "too_many_files")
    assert refusal(post(ada, [text(" ")])) == (422, "invalid_request")
    assert refusal(post(ada, [inline()], agent="nobody")) == (404, "agent_not_found")
    assert refusal(announce(ada, MAX_FILE_BYTES + 1)) == (413, "file_too_large")
    assert refusal(announce(ada, 9, "image/svg+xml")) == (415, "unsupported_file_type")
    assert refusal(ada.http.get(f"/v1/files/{bobs}")) == (404, "file_not_found")
    assert (stored_text(stack.stack), objects(stack), len(stack.model.requests)) == (before, [True], 1)


@pytest.mark.slow
def test_an_upload_that_is_swapped_after_its_check_is_refused(filer):
    stack = filer()
    form = announce(stack, len(PNG)).json()
    send(form, PNG)

    def swap(made, proceed):
        if made.operation == "CopyObject":
            send(form, b"<script>")
        return proceed()

    with stack.emulator.intercept(swap):
        assert refusal(post(stack, [inline(PDF, "application/pdf"), stored(form["file_id"])])) == (409, "file_changed")
    send(form, PNG[:-1])  # it is a picture again, but not the one that the id has come to stand for
    assert refusal(post(stack, [stored(form["file_id"])])) == (409, "file_changed")
    assert objects(stack) == []


def test_a_repeat_is_the_same_run_and_a_request_that_is_turned_away_leaves_no_file(filer):
    stack = filer()
    message, waiting = [inline(), upload(stack, PDF, "application/pdf")], upload(stack)
    stack.model.script(call("refund", order="1"))
    run = say(stack, message, key="k")

    assert say(stack, message, key="k") == run
    assert refusal(post(stack, [inline(PNG + b"!"), message[1]], key="k")) == (409, "idempotency_conflict")
    assert refusal(post(stack, [inline(), waiting])) == (409, "session_busy")
    assert (objects(stack), message[0]["data"] in stored_text(stack.stack)) == ([True, True], False)

    queued = say(stack, [waiting], background=True)
    assert objects(stack) == [True] * 3
    stack.cancel(queued["run_id"])
    stack.clock.skip(2 * DAY)
    stack.approve(run["run_id"])
    assert (objects(stack), len(stack.model.requests[-1].attachments)) == ([True, True], 2)


@pytest.mark.slow
def test_inline_files_may_fill_the_body_and_text_may_not(filer):
    stack, large = filer(), PNG + bytes(4_000_000)

    assert say(stack, [inline(large)])["success"]

    assert stack.model.requests[0].attachments == [("image/png", large)]
    assert refusal(post(stack, [inline(), text("x" * 2_200_000)])) == (413, "too_large")
    assert refusal(post(stack, "hi", context={"data": "x" * 2_200_000})) == (413, "too_large")


def test_names_and_text_pass_the_input_guardrails_and_a_blocked_message_keeps_no_file(filer):
    stack = filer({"guardrails": ["polite"]})
    blocked = [
        [inline(name="rude.png")],
        [text("hi"), inline(name="rude.png")],
        [text("hi"), inline(), upload(stack, b"a rude word", "text/plain")],
        [text("rude"), inline()],
        [text("hi"), inline(b"x", "text/the-model-reads-this-rude-type", "a.txt")],
    ]

    for number, message in enumerate(blocked):
        run = say(stack, message, key=str(number))
        assert (run["error_kind"], say(stack, message, key=str(number))) == ("input_guardrail_tripwire", run)

    assert (objects(stack, ""), stack.model.requests, "rude" in stored_text(stack.stack)) == ([], [], False)
    assert not any(turn.get("files") for turn in turns(stack))


def test_a_download_is_never_a_page_and_its_name_stays_text(filer):
    stack = filer()
    [page] = attach(stack, inline(b"<script>x</script>", "text/html", '..\\dir/é"; x=\r\nSet-Cookie: a\u202e.html'))

    headers = download(stack, page).headers

    assert headers["content-type"] == "text/plain; charset=utf-8"
    plain, exact = '"___ x_Set-Cookie_ a.html"', "%C3%A9%22%3B%20x%3DSet-Cookie%3A%20a.html"
    assert headers["content-disposition"] == f"attachment; filename={plain}; filename*=UTF-8''{exact}"


def test_a_fork_has_its_own_copies_and_files_go_with_their_session(filer):
    stack = filer()
    [first], [second] = attach(stack, inline()), attach(stack, inline(PDF, "application/pdf"))
    fork = stack.http.post("/v1/sessions/s/fork", json={"before": turns(stack)[1]["run_id"]}).json()["session_id"]
    assert objects(stack) == [True] * 3

    stack.http.delete("/v1/sessions/s").raise_for_status()

    say(stack, "Again?", session_id=fork)
    assert (stack.model.requests[-1].attachments, download(stack, first).content) == ([("image/png", PNG)], PNG)
    assert refusal(stack.http.get(f"/v1/files/{second}")) == (404, "file_not_found")
    stack.http.delete(f"/v1/sessions/{fork}").raise_for_status()
    assert (objects(stack, ""), "cat.png" in stored_text(stack.stack)) == ([], False)


@pytest.mark.slow
def test_an_interrupted_deletion_is_finished_by_the_next(filer):
    stack = filer()
    attach(stack, inline())

    def deny(made, proceed):
        if made.operation == "DeleteObject":
            raise AwsError("AccessDenied", status=403)
        return proceed()

    with stack.emulator.intercept(deny):
        assert refusal(stack.http.delete("/v1/sessions/s")) == (503, "storage_unavailable")
    assert (stack.http.delete("/v1/sessions/s").status_code, objects(stack)) == (200, [])


def test_uploads_and_files_expire_before_the_bucket_has_removed_them(filer):
    stack = filer(retention_days=3)
    abandoned, [kept] = upload(stack), attach(stack, inline())

    stack.clock.skip(DAY + 1)
    assert (refusal(post(stack, [abandoned])), download(stack, kept).content) == ((404, "file_not_found"), PNG)
    stack.clock.skip(2 * DAY)
    assert (
        refusal(stack.http.get(f"/v1/files/{kept}")) == refusal(post(stack, [stored(kept)])) == (404, "file_not_found")
    )


def test_a_job_with_a_bad_file_is_dead_lettered(filer):
    stack = filer()
    stack.send({"agent": "desk", "message": [inline(PDF)]})
    stack.stack.poller.poll()
    assert ("file_type_mismatch" in json.dumps(stack.dead_letters()), objects(stack)) == (True, [])


@pytest.mark.slow
def test_a_project_without_a_bucket_runs_and_says_what_to_add(make_sinan, config, model):
    shutil.copy(project_files() / "template.yaml", template := config.parent / "template.yaml")
    template.write_text(template.read_text().replace("\n  FileBucket:", "\n  Unused:"))
    stack = make_sinan(config, poll=False)
    model.script("done")

    for response in (post(stack, [inline()]), announce(stack, 9)):
        assert (refusal(response), "Add FileBucket" in response.text) == ((409, "files_not_set_up"), True)
    assert (say(stack, "hi")["response"], stack.http.delete("/v1/sessions/s").status_code) == ("done", 200)


@pytest.mark.slow
async def test_the_library_reads_a_stacks_files_if_it_knows_the_bucket(filer, monkeypatch):
    stack = filer()
    [file_id], resources = attach(stack, inline()), stack.stack.resources

    blind = sinan.DynamoDBSession("s", resources.table)
    await sinan.chat("And now?", "desk", blind, catalog=stack.stack.catalog)
    assert "no longer available" in stack.model.requests[-1].user_texts[0]
    with pytest.raises(sinan.Refusal, match="SINAN_BUCKET"):
        await blind.clear_session()

    [file_id] = attach(stack, inline())
    monkeypatch.setenv("SINAN_BUCKET", resources.bucket)
    session = sinan.DynamoDBSession("s", resources.table)
    await sinan.chat("And now?", "desk", session, catalog=stack.stack.catalog)
    assert (stack.model.requests[-1].attachments, (await session.read_file(file_id)).data) == (
        [("image/png", PNG)],
        PNG,
    )
    await session.clear_session()
    assert objects(stack) == []


async def test_the_files_of_a_supplied_history_are_checked_and_do_not_stay(filer):
    stack = filer()

    async def ask(part):
        history = [{"role": "user", "content": [part]}, {"role": "assistant", "content": "A cat."}]
        request = RunRequest("desk", "Its colour?", Identity.of("local"), "s", history=history)
        return await (await admission.begin(runtime, request, Attempt())).result()

    runtime = Service(stack.stack.catalog, stack.stack.settings).runtime
    url = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    assert (await ask({"type": "input_image", "image_url": url})).success
    for bad, words in [
        ({"type": "input_image", "image_url": "https://example.com/cat.png"}, "fetches no URL"),
        ({"type": "input_file", "file_url": "https://example.com/cat.pdf"}, "fetches no URL"),
        ({"type": "input_file", "file_data": url.replace("png", "gif")}, "its content is image/png"),
    ]:
        with pytest.raises(sinan.Refusal, match=words):
            await ask(bad)
    await runtime.providers.close()
    assert ([request.attachments for request in stack.model.requests], objects(stack)) == ([[("image/png", PNG)]], [])


@pytest.mark.slow
def test_a_file_lasts_as_long_as_a_turn_that_has_waited(filer):
    stack = filer(retention_days=1)
    stack.model.script(call("refund", order="1"))
    run = say(stack, [inline()])
    bucket = stack.stack.resources.bucket
    [first] = stack.stack.resources.client("s3").list_objects_v2(Bucket=bucket)["Contents"]
    stack.clock.skip(DAY / 2)
    stack.approve(run["run_id"])
    stack.clock.skip(DAY * 0.9)

    [turn] = turns(stack)
    assert download(stack, turn["files"][0]["file_id"]).content == PNG
    [last] = stack.stack.resources.client("s3").list_objects_v2(Bucket=bucket)["Contents"]
    assert (last["Key"] != first["Key"], objects(stack)) == (True, [True])  # a lifecycle rule goes by the object's age


@pytest.mark.slow
def test_a_repeat_keeps_the_files_of_a_waiting_run_if_the_first_request_could_not(filer):
    stack = filer()
    stack.model.script(call("refund", order="1"))
    say(stack, "hi")

    def deny(made, proceed):
        if made.operation == "DeleteObjectTagging":
            raise AwsError("AccessDenied", status=403)
        return proceed()

    with stack.emulator.intercept(deny):
        post(stack, [inline()], key="k", background=True)
    assert objects(stack) == [False]
    say(stack, [inline()], key="k", background=True)
    assert objects(stack) == [True]


def test_the_template_refuses_a_retention_that_no_lifecycle_rule_could_have():
    pattern = source()["Parameters"]["RetentionDays"]["AllowedPattern"]
    assert [days for days in ("0", "30", "0.5", "0.0", "00", "-1", "") if re.fullmatch(pattern, days)] == ["0", "30"]
