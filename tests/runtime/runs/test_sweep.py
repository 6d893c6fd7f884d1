import json

import pytest

CHANGES = {
    "a later format": lambda item: {"v": {"N": "99"}},
    "an unknown field": lambda item: {"state": {"S": json.dumps({**json.loads(item["state"]["S"]), "new": 1})}},
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_run_that_cannot_be_read_is_counted_and_holds_up_no_other(make_sinan, catalog_of, capfd, change):
    stack = make_sinan(catalog_of(desk={}), poll=False)
    dynamodb, table = stack.stack.resources.client("dynamodb"), stack.stack.resources.table
    for _ in range(4):
        stack.submit("desk", "unreadable")
    for item in dynamodb.scan(TableName=table)["Items"]:
        if item["sk"] == {"S": "run"}:
            dynamodb.put_item(TableName=table, Item=item | change(item))
    for number in range(4):
        stack.submit("desk", "hi", session_id=f"s{number}")
    stack.clock.skip(stack.stack.settings.lease_seconds + 1)
    stack.emulator.calls.clear()

    stack.stack.poller.sweep()

    assert [made.operation for made in stack.aws_calls].count("SendMessage") == 4
    output = capfd.readouterr().out
    metrics = [json.loads(line) for line in output.splitlines() if '"_aws"' in line]
    assert [(each["error_kind"], each["Errors"]) for each in metrics] == [("storage_unavailable", [1])] * 4
    assert output.count("The sweep skipped a run") == 4
