"""What API Gateway and Lambda Web Adapter do in front of the app: identity, deadline and the size limit."""

import json
import uuid
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from sinan_core.auth.authorizer import TOKEN_CALLER, token_identity
from sinan_core.clock import Clock
from sinan_core.errors import Refusal
from sinan_core.local.loopback import HOST

DEFAULT_CALLER = "local"
REQUEST_BYTES = 6 * 1024 * 1024

_OWN_NAMES = (HOST, "localhost")
_ADAPTER_HEADERS = (b"x-amzn-request-context", b"x-amzn-lambda-context", b"x-sinan-caller", b"x-sinan-claims")


def refusal(status: int, code: str, message: str) -> JSONResponse:
    return JSONResponse({"error": {"code": code, "message": message, "request_id": str(uuid.uuid4())}}, status)


class LocalOnly:
    """Anyone who reaches this server is signed in, so a web page elsewhere must not reach it through a browser."""

    def __init__(self, app: ASGIApp, allowed_origins: tuple[str, ...] = ()) -> None:
        self._app = app
        self._allowed_origins = allowed_origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if host.partition(":")[0] not in _OWN_NAMES:
            app: ASGIApp = refusal(421, "wrong_host", f"Call this server as {' or '.join(_OWN_NAMES)}.")
        elif origin not in (None, f"http://{host}", *self._allowed_origins) or self._embedded(scope, headers):
            app = refusal(403, "wrong_origin", "Other web origins may call only if SINAN_CORS_ORIGINS lists them.")
        else:
            app = self._app
        await app(scope, receive, send)

    @staticmethod
    def _embedded(scope: Scope, headers: Headers) -> bool:
        """Another site's image, script, frame or link names no origin. Of those, only a link to `/` is let in."""
        foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and "origin" not in headers
        return foreign and (scope["path"], headers.get("sec-fetch-dest")) != ("/", "document")


class Gateway:
    """Calls `app` as `X-Sinan-Caller` and `X-Sinan-Claims` say, with a deadline `timeout` seconds away."""

    def __init__(self, app: ASGIApp, timeout: float, clock: Clock) -> None:
        self._clock = clock
        self._app = app
        self.timeout = timeout

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if int(headers.get("content-length", 0)) > REQUEST_BYTES:
            await refusal(413, "too_large", f"A request is at most {REQUEST_BYTES} bytes.")(scope, receive, send)
            return
        try:
            identity = _identity(headers)
        except Refusal as error:
            await refusal(400, error.code, str(error))(scope, receive, send)
            return
        request_id = str(uuid.uuid4())
        request = {"requestId": request_id, "path": scope["path"], "authorizer": identity}
        invocation = {"request_id": request_id, "deadline": int((self._clock.now() + self.timeout) * 1000)}
        passed = [
            *(header for header in scope["headers"] if header[0] not in _ADAPTER_HEADERS),
            (b"x-amzn-request-context", json.dumps(request).encode()),
            (b"x-amzn-lambda-context", json.dumps(invocation).encode()),
        ]
        await self._app({**scope, "headers": passed}, receive, send)


def _identity(headers: Headers) -> dict[str, str]:
    """What the authorizer would have said."""
    caller = _text(headers, "X-Sinan-Caller") or DEFAULT_CALLER
    claims = _text(headers, "X-Sinan-Claims")
    if not caller.startswith(TOKEN_CALLER):
        if claims is not None:
            message = f"Only a token has claims. With X-Sinan-Claims, send X-Sinan-Caller: {TOKEN_CALLER}NAME."
            raise Refusal("bad_request", message)
        return {"caller": caller}
    with suppress(ValueError, RecursionError):
        if isinstance(given := {} if claims is None else json.loads(claims), dict):
            return token_identity(caller, {"sub": caller.removeprefix(TOKEN_CALLER), **given})
    raise Refusal("bad_request", 'X-Sinan-Claims is not a JSON object, such as {"email": "ada@example.com"}.')


def _text(headers: Headers, name: str) -> str | None:
    try:
        return headers[name].encode("latin-1").decode().strip() if name in headers else None
    except UnicodeDecodeError:
        raise Refusal("bad_request", f"{name} is not UTF-8.") from None
