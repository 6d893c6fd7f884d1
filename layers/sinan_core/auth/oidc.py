"""JSON Web Tokens from one OpenID Connect issuer."""

import json
import logging
from collections.abc import Collection
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import jwt

logger = logging.getLogger(__name__)

_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_CLOCK_SKEW_SECONDS = 5
_TIMEOUT_SECONDS = 4
_MAX_SUBJECT = 255  # OpenID Connect's own limit
_MAX_LOGGED = 200
_HEADERS = {"User-Agent": "sinan-authorizer"}  # issuers behind Cloudflare answer urllib's own with 403


class Issuer:
    """Verifies tokens against the signing keys that the issuer publishes."""

    def __init__(self, url: str, audiences: Collection[str]) -> None:
        if not audiences:
            raise ValueError("SINAN_JWT_ISSUER needs SINAN_JWT_AUDIENCE: the API's audience or the app's client id.")
        self._url = _secure(url)
        self._audiences = list(audiences)

    def claims(self, token: str) -> dict[str, Any] | None:
        """The claims of a valid token, which include `sub`. An issuer that cannot be reached raises instead."""
        try:
            return self._verified(token)
        except jwt.PyJWKClientConnectionError:
            raise
        except jwt.PyJWTError as error:
            logger.warning("Refused a token: %s", type(error).__name__)
            return None

    def _verified(self, token: str) -> dict[str, Any]:
        # Unverified claims only choose the checks; the signature then covers these same claims.
        unverified = jwt.decode(token, options={"verify_signature": False})
        if (named := unverified.get("iss")) != self._url:
            # Anyone can send this text, so it is escaped and cut.
            shown = ascii(named)[:_MAX_LOGGED] if isinstance(named, str) else "missing or not text"
            logger.warning("JwtIssuer is %a, but a token's unverified iss is %s", self._url, shown)
            raise jwt.InvalidIssuerError
        # A Cognito access token has no audience and names its app client instead.
        by_client = "aud" not in unverified and unverified.get("token_use") == "access"
        if by_client and unverified.get("client_id") not in self._audiences:
            raise jwt.InvalidAudienceError
        claims = jwt.decode(
            token,
            self._keys.get_signing_key_from_jwt(token),
            algorithms=_ALGORITHMS,
            issuer=self._url,
            audience=None if by_client else self._audiences,
            leeway=_CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "iss", "sub"], "enforce_minimum_key_length": True},
        )
        subject: str = claims["sub"]
        if not (0 < len(subject) <= _MAX_SUBJECT and subject.isprintable()):
            raise jwt.InvalidTokenError
        return claims

    @cached_property
    def _keys(self) -> jwt.PyJWKClient:
        discovery = f"{self._url.rstrip('/')}/.well-known/openid-configuration"
        with urlopen(Request(discovery, headers=_HEADERS), timeout=_TIMEOUT_SECONDS) as response:
            return jwt.PyJWKClient(_secure(json.load(response)["jwks_uri"]), headers=_HEADERS, timeout=_TIMEOUT_SECONDS)


def _secure(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "https" and (parts.scheme, parts.hostname) != ("http", "127.0.0.1"):
        raise ValueError(f"The issuer and its signing keys must be at https:// URLs, not {url!r}.")
    return url
