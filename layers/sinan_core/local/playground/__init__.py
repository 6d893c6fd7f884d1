"""The playground's page and its two routes, in front of the API."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from sinan_core.local.gateway import REQUEST_BYTES, refusal
from sinan_core.local.loopback import HOST

_LOCAL_BUCKET = f"http://{HOST}:* http://localhost:*"
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Playground:
    """Serves `/` and `/_playground/`, and passes every other request to `api`.

    `bucket` lists the origins that files are uploaded to and shown from, as a Content-Security-Policy writes them.
    """

    def __init__(self, api: ASGIApp, status: Callable[[], dict[str, Any]], bucket: str = _LOCAL_BUCKET) -> None:
        self._api = api
        self._status = status
        files = [file for file in (Path(__file__).parent / "page").iterdir() if file.suffix in _MEDIA_TYPES]
        self._files = {"/" if file.name == "index.html" else f"/_playground/{file.name}": file for file in files}
        self._headers = {
            "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
            f"img-src 'self' blob: {bucket}; connect-src 'self' {bucket}; base-uri 'none'; form-action 'none'; "
            "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
            "x-content-type-options": "nosniff",
            "referrer-policy": "strict-origin",
            "cache-control": "no-store",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app, path, is_read = self._api, scope["path"], scope["method"] in ("GET", "HEAD")
        if is_read and (file := self._files.get(path)):
            app = Response(file.read_bytes(), headers=self._headers, media_type=_MEDIA_TYPES[file.suffix])
        elif is_read and path == "/_playground/status":
            app = JSONResponse(self._status(), headers=self._headers)
        elif scope["method"] == "POST" and path == "/_playground/markdown":
            app = await self._markdown(Request(scope, receive))
        await app(scope, receive, send)

    async def _markdown(self, request: Request) -> Response:
        """A list of texts becomes a list of their trees."""
        from sinan_core.local.playground.markdown import parse

        if int(request.headers.get("content-length", 0)) > REQUEST_BYTES:
            return refusal(413, "too_large", f"A request is at most {REQUEST_BYTES} bytes.")
        try:
            texts = TypeAdapter(list[str]).validate_json(await request.body())
        except ValidationError:
            return refusal(422, "invalid_request", "The body must be a JSON list of texts.")
        trees = await run_in_threadpool(lambda: json.dumps([parse(text) for text in texts]))
        return Response(trees, headers=self._headers, media_type="application/json")
