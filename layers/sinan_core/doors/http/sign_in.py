"""Who a request is from: what API Gateway has verified, and the user that a delegate names."""

from __future__ import annotations

import json
import re
from typing import Any

from starlette.datastructures import Headers

from sinan_core.catalog.identity import IdentityConfig
from sinan_core.doors.messages import NamedUser, parse
from sinan_core.errors import Refusal
from sinan_core.plain_json import made_plain
from sinan_core.types.users import Identity, User

USER_HEADER = "X-Sinan-User"

_ASSUMED_ROLE = re.compile(r"arn:([^:]+):sts::(\d+):assumed-role/([^/]+)/.*")


def identify(gateway: dict[str, Any], headers: Headers, config: IdentityConfig) -> Identity:
    """`gateway` is API Gateway's account of the request."""
    if not (caller := _caller_in(gateway)):
        raise Refusal("unauthorized", "The request has no verified identity.")
    claims = (gateway.get("authorizer") or {}).get("claims")
    return config.identify(caller, made_plain(json.loads(claims)) if claims else None, _named_user(headers))


def _caller_in(gateway: dict[str, Any]) -> str | None:
    identity = gateway.get("identity") or {}
    if caller := (gateway.get("authorizer") or {}).get("caller"):
        return str(caller)
    if cognito := identity.get("cognitoIdentityId"):  # the users of an identity pool share one role
        return f"cognito:{cognito}"
    # An assumed role's ARN ends in a session name, which its holder picks.
    return _ASSUMED_ROLE.sub(r"arn:\1:iam::\2:role/\3", identity.get("userArn") or "") or None


def _named_user(headers: Headers) -> User | None:
    """A header that is empty, or is there twice, is refused: the delegate would otherwise act as somebody else."""
    if not (values := headers.getlist(USER_HEADER)):
        return None
    try:
        return parse(NamedUser, ",".join(values).encode("latin-1")).as_user()
    except Refusal as refusal:
        raise Refusal("invalid_request", f"{USER_HEADER}: {refusal}") from None
