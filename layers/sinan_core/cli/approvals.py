"""`sinan approvals`: the calls that wait for this caller's decision."""

import json
import sys
from contextlib import suppress
from functools import partial
from typing import TextIO, Unpack

from sinan_core.cli.prompts import Gone, ask_for_decision, changes_to, gone_if_refused
from sinan_core.cli.sign_in import SignIn, signed_in
from sinan_core.cli.terminal import DIM, GREEN, YELLOW, exact, local_time, note, one_line, say
from sinan_core.client import ApprovalRequest, Client, Decision
from sinan_core.errors import SinanError
from sinan_core.types.runs import ENDED


def run(
    url: str,
    as_json: bool,
    review: bool,
    approve: str | None,
    reject: str | None,
    edits: list[str],
    reason: str | None,
    **who: Unpack[SignIn],
) -> None:
    approval_id = reject if approve is None else approve
    if edits and approve is None:
        raise SinanError("--set goes with --approve")
    if reason is not None and approval_id is None:
        raise SinanError("--reason goes with --approve or --reject")
    with signed_in(url, who) as client:
        if approval_id is not None:
            request = _find(client, approval_id)
            changes = changes_to(request, edits) if edits else {}
            arguments = {**request.arguments, **changes} if changes else None
            _decide(client, request, Decision(request.id, approve is not None, reason, arguments))
        elif as_json:
            say(json.dumps([request.to_dict() for request in client.approvals()], indent=2))
        elif not (inbox := list(client.approvals())):
            say("Nothing waits for your decision.", DIM, file=sys.stderr)
        elif review:
            _review(client, inbox)
        else:
            _list(inbox)


def _list(inbox: list[ApprovalRequest]) -> None:
    for request in inbox:
        _introduce(request, sys.stdout)
        say(one_line(f"  {request.tool} {exact(request.arguments)}"))
    say("Decide with --review, --approve ID or --reject ID.", DIM, file=sys.stderr)


def _review(client: Client, inbox: list[ApprovalRequest]) -> None:
    with suppress(EOFError):
        for request in inbox:
            try:
                _check_is_waiting(client, request)
                _introduce(request, sys.stderr)
                ask_for_decision(request, partial(_decide, client, request), may_skip=True)
            except Gone as error:
                note(f"skipped: {error}", YELLOW)


def _introduce(request: ApprovalRequest, file: TextIO) -> None:
    lines = [
        request.id,
        f"  from {request.requester}{f' of {request.tenant}' if request.tenant else ''}, in run {request.run_id}",
    ]
    if request.server:
        lines.append(f"  for the MCP server {request.server}")
    if request.expires_at:
        lines.append(f"  lapses {local_time(request.expires_at)}")
    say("\n".join(map(one_line, lines)), file=file)


def _find(client: Client, approval_id: str) -> ApprovalRequest:
    found = [request for request in client.approvals() if request.id == approval_id]
    if not found:
        raise Gone(f"{approval_id} is not in your inbox. It may have been decided, or have lapsed.")
    if len(found) > 1:
        raise SinanError(f"{len(found)} calls have the id {approval_id}. Decide them with --review.")
    return found[0]


def _decide(client: Client, request: ApprovalRequest, decision: Decision) -> None:
    """Returns once the decision is stored. The run goes on by itself."""
    _check_is_waiting(client, request)
    with gone_if_refused(request.id):
        client.approve_streamed(request.run_id, [decision]).close()
    arguments = request.arguments if decision.arguments is None else decision.arguments
    say(one_line(f"{_verdict(decision.approve)} {request.id}: {request.tool} {exact(arguments)}"), GREEN)


def _check_is_waiting(client: Client, request: ApprovalRequest) -> None:
    """The stack takes a decision that agrees with somebody else's for a repeat, and would not say so."""
    with gone_if_refused(request.id):
        now = client.get(request.run_id)
    for made in now.decisions:
        if made.id == request.id:
            raise Gone(f"{request.id} has been {_verdict(made.approve)} by {made.by}")
    if now.status in ENDED:
        raise Gone(f"{request.id} no longer waits: its run is {now.status}")


def _verdict(approve: bool) -> str:
    return "approved" if approve else "rejected"
