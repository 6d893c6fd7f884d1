from sinan_core.testing import call


def test_a_sessions_state_names_the_agent_to_send_to_from_its_first_turn_on(make_sinan, catalog_of):
    catalog = catalog_of(desk={"tools": ["refund"], "handoffs": ["billing"]}, billing={"internal": True})
    sinan = make_sinan(catalog, poll=False)
    sinan.model.script(call("refund", order="1"), call("transfer_to_billing"), "Paid.")
    paused = sinan.run("desk", "Refund it", session_id="s")
    expected = {"session_id": "s", "agent": "desk", "entry": "desk", "title": "Refund it"}
    assert sinan.http.get("/v1/sessions/s/state").json() == expected

    sinan.approve(paused.run_id)
    assert sinan.http.get("/v1/sessions/s/state").json() == expected | {"agent": "billing"}
    assert sinan.http.get("/v1/sessions/other/state").json()["error"]["code"] == "session_not_found"
