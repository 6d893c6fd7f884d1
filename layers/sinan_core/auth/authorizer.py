"""API Gateway's Lambda authorizer for bearer tokens."""

import json
import logging
import os
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from sinan_core.auth.keys import PREFIX, ApiKeys

if TYPE_CHECKING:
    from sinan_core.auth.oidc import Issuer

TOKEN_CALLER = "jwt:"
_MAX_HEADER = 16_384

logger = logging.getLogger(__name__)


def handler(event: Mapping[str, Any], context: object = None) -> dict[str, Any]:
    """Answer a TOKEN event with a policy, the caller and a token's claims, or refuse.

    The gateway caches the answer by token and applies it to later requests on any route, so the policy covers the
    whole stage. What the caller may see there is decided by the API, for each request.
    """
    identity = _identity(event.get("authorizationToken") or "")
    if identity is None:
        raise Exception("Unauthorized")  # the one message that the gateway turns into a 401
    api, stage = event["methodArn"].split("/")[:2]
    statement = {"Effect": "Allow", "Action": "execute-api:Invoke", "Resource": f"{api}/{stage}/*"}
    return {
        "principalId": identity["caller"],
        "policyDocument": {"Version": "2012-10-17", "Statement": [statement]},
        "context": identity,
    }


def token_identity(caller: str, claims: Mapping[str, Any]) -> dict[str, str]:
    """What the app is told of a token. Raises `ValueError` for a number that JSON cannot hold.

    The gateway passes on only scalars, so the claims are one string. It is ASCII, because it travels in a header, from
    which the adapter drops some characters.
    """
    return {"caller": caller, "claims": json.dumps(claims, separators=(",", ":"), allow_nan=False)}


def _identity(header: str) -> dict[str, str] | None:
    words = header.split()
    if len(header) > _MAX_HEADER or not header.isascii() or len(words) != 2 or words[0].lower() != "bearer":
        return None
    token = words[1]
    if token.startswith(PREFIX):
        caller = ApiKeys(os.environ["SINAN_TABLE"]).caller(token)
        return {"caller": caller} if caller else None
    url = os.environ.get("SINAN_JWT_ISSUER", "").strip()
    claims = _issuer(url, os.environ.get("SINAN_JWT_AUDIENCE", "")).claims(token) if url else None
    if claims is None:
        return None
    try:
        return token_identity(TOKEN_CALLER + claims["sub"], claims)
    except ValueError:
        logger.warning("Refused a token: a claim holds a number that is not finite")
        return None


@lru_cache(maxsize=1)
def _issuer(url: str, audiences: str) -> "Issuer":
    from sinan_core.auth.oidc import Issuer

    return Issuer(url, [name.strip() for name in audiences.split(",") if name.strip()])
