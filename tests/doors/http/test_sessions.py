"""The session routes."""

from sinan_core.testing import call
from tests.support.kit import stored_text

RUNS = "/v1/agents/desk/runs"


def test_sessions_are_listed_paged_archived_and_deleted_with_their_runs(desk):
    desk.model.rule = lambda request: "private answer" if request.tool_results else call("dump", size=900_000)
    runs = [
        desk.run("desk", "private question", session_id=name, idempotency_key=name[0] if name.isascii() else None)
        for name in ("a", "b", "司 南")
    ]
    page = desk.http.get("/v1/sessions?limit=2").json()
    rest = desk.http.get("/v1/sessions", params={"cursor": page["next"]}).json()
    assert [session["session_id"] for session in page["sessions"] + rest["sessions"]] == ["司 南", "b", "a"]

    for _ in range(3):
        desk.run("desk", "private question", session_id="a")
    assert ("next" in desk.http.get("/v1/sessions/a").json(), len(desk.history("a"))) == (True, 16)
    desk.archive_session("a")
    assert [[s.session_id for s in desk.sessions(archived=which)] for which in (False, True)] == [["司 南", "b"], ["a"]]

    for run in runs:
        desk.delete_session(run.session_id)
    left = stored_text(desk.stack)
    assert ("private" in left, len(left) < 5000, list(desk.sessions())) == (False, True, [])
    assert [desk.http.get(path).status_code for path in ("/v1/sessions/a", f"/v1/runs/{runs[0].run_id}")] == [404, 404]
    again = desk.http.post(
        RUNS, json={"message": "private question", "session_id": "a"}, headers={"Idempotency-Key": "a"}
    )
    assert again.json()["error"]["code"] == "run_deleted"


def test_a_warm_process_never_serves_stale_history(make_sinan, catalog_of, tmp_path):
    one, two = (make_sinan(catalog_of(desk={}), name=tmp_path.name) for _ in range(2))
    one.model.rule = lambda request: "+".join(request.user_texts)

    answers = [stack.run("desk", text, session_id="s").response for stack, text in [(one, "a"), (two, "b"), (one, "c")]]
    two.delete_session("s")
    answers += [stack.run("desk", text, session_id="s").response for stack, text in [(two, "d"), (one, "e")]]

    assert answers == ["a", "a+b", "a+b+c", "d", "d+e"]
