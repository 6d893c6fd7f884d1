"""S3, whose protocol is REST. moto keeps the objects, and this enforces what it does not: policies, expiry and CORS."""

import base64
import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from moto.core.model_instances import reset_model_data
from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.core.request import Request
from moto.s3.models import s3_backends
from moto.s3.responses import S3Response

from sinan_core.local.emulator.calls import Answer, AwsCall, S3Error
from sinan_core.local.loopback import HOST, Exchange

_SOURCES = ("api", "worker")
_OF_AN_OBJECT = {"GET": "GetObject", "HEAD": "HeadObject", "PUT": "PutObject", "DELETE": "DeleteObject"}
_UNSIGNED_FIELDS = ("policy", "x-amz-signature")
_SET_HERE = ("content-length", "access-control-")


class S3Request:
    """A request to `[/SOURCE]/BUCKET[/KEY]`. Signatures must be there, but are not verified."""

    def __init__(self, exchange: Exchange, access_key: str) -> None:
        url = urlsplit(exchange.path)
        first, _, rest = url.path[1:].partition("/")
        source, path = (first, f"/{rest}") if first in _SOURCES else ("", url.path)
        self._bucket, _, key = path[1:].partition("/")
        self._query = dict(parse_qsl(url.query, keep_blank_values=True))
        self._headers = {name.lower(): value for name, value in exchange.headers.items()}
        self._method, self._body, self._target = exchange.command, exchange.body, f"{path}?{url.query}"
        self._form: dict[str, str] = {}
        if self._method == "POST" and self._headers.get("content-type", "").startswith("multipart/form-data"):
            self._read_form()
        self._key = self._form.get("key") or unquote(key)
        params = {"Bucket": self._bucket, "Key": self._key, "Tagging": self._headers.get("x-amz-tagging")}
        params["CopySource"] = unquote(self._headers.get("x-amz-copy-source", "")).lstrip("/")
        self.call = AwsCall(
            "s3", self._operation(), {name: each for name, each in params.items() if each}, source, access_key
        )

    def apply(self) -> Answer:
        """Not thread-safe."""
        if self._headers.get("host", "").partition(":")[0] not in (HOST, "localhost"):
            raise S3Error("AccessDenied", f"Call this server as {HOST} or localhost.", 403)
        cors = self._cors_headers()
        try:
            answer = Answer(200, b"", {}) if self._method == "OPTIONS" else self._authorised_answer()
        except S3Error as error:
            answer = error.answer
        return answer._replace(headers={"content-type": "application/xml", **answer.headers, **cors})

    def _operation(self) -> str:
        verb = self._method.title()
        if self._method == "OPTIONS":
            return verb
        if self._form:
            return "PostObject"
        if not self._key:
            return "ListObjectsV2" if "list-type" in self._query else f"{verb}Bucket"
        if "tagging" in self._query:
            return f"{verb}ObjectTagging"
        return "CopyObject" if "x-amz-copy-source" in self._headers else _OF_AN_OBJECT.get(self._method, verb)

    def _read_form(self) -> None:
        """S3 ignores the fields that come after the file."""
        boundary = re.search(r'boundary="?([^";]+)', self._headers["content-type"])
        parts = (b"\r\n" + self._body).split(b"\r\n--" + boundary[1].encode())[1:-1] if boundary else []
        for part in parts:
            head, _, content = part.partition(b"\r\n\r\n")
            named = re.search(rb'(?i)[; ]name="?([^";\r]*)', head)
            name = named[1].decode(errors="replace").lower() if named else ""
            if name == "file" and "key" in self._form:
                self._body = content
                return
            self._form[name] = content.decode(errors="replace")
        raise S3Error("InvalidArgument", "A form must have a field named key, and after it one named file.")

    def _authorised_answer(self) -> Answer:
        if self._form:
            _check_policy(self._form, self._bucket, len(self._body))
            stored = self._dispatch("PUT", f"/{self._bucket}/{self._key}", _as_headers(self._form))
            return Answer(204, b"", {}) if stored.status == 200 else stored
        if "X-Amz-Signature" in self._query:
            signed = datetime.strptime(self._query["X-Amz-Date"], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC)
            if signed + timedelta(seconds=int(self._query["X-Amz-Expires"])) < datetime.now(UTC):
                raise S3Error("AccessDenied", "Request has expired", 403)
        elif "authorization" not in self._headers or "origin" in self._headers:
            raise S3Error("AccessDenied", "Access Denied", 403)
        self._check_copy_source()
        return self._dispatch(self._method, self._target, self._headers)

    def _check_copy_source(self) -> None:
        if expected := self._headers.get("x-amz-copy-source-if-match"):
            bucket, _, key = self.call.params["CopySource"].partition("/")
            if (source := _backend().get_object(bucket, key)) and source.etag != expected:
                raise S3Error("PreconditionFailed", "At least one of the pre-conditions did not hold", 412)

    def _dispatch(self, method: str, target: str, headers: Mapping[str, str]) -> Answer:
        sent = {name: value for name, value in headers.items() if name not in ("host", "origin")}
        request = Request.from_primitives(method, f"http://localhost{target}", sent, self._body)
        handler: Any = S3Response.key_dispatch if self._key else S3Response.bucket_dispatch
        try:
            status, given, body = handler(request, request.raw_url, request.headers)
        finally:
            reset_model_data()
        dropped = _SET_HERE[method == "HEAD" :]
        kept = {name.lower(): str(value) for name, value in given.items() if not name.lower().startswith(dropped)}
        return Answer(int(status), body.encode() if isinstance(body, str) else body, kept)

    def _cors_headers(self) -> dict[str, str]:
        """S3 would carry out a foreign page's request and only hide the answer, but it also verifies signatures."""
        if not (origin := self._headers.get("origin")):
            return {"vary": "Origin"}
        bucket, method = _backend().buckets.get(self._bucket), self._headers.get("access-control-request-method")
        rules = [rule for rule in (bucket.cors if bucket else ()) if origin in rule.allowed_origins]
        if not any((method or self._method) in rule.allowed_methods for rule in rules):
            raise S3Error("AccessForbidden", "CORSResponse: This CORS request is not allowed.", 403)
        return {
            "vary": "Origin",
            "access-control-allow-origin": origin,
            "access-control-allow-methods": method or self._method,
            "access-control-allow-headers": self._headers.get("access-control-request-headers", ""),
        }


def _backend() -> Any:
    return s3_backends[DEFAULT_ACCOUNT_ID]["aws"]


def _as_headers(form: Mapping[str, str]) -> dict[str, str]:
    stored = {name: value for name, value in form.items() if name.startswith(("content-", "x-amz-meta-"))}
    return {**stored, "authorization": "by the form's policy"}


def _check_policy(form: Mapping[str, str], bucket: str, size: int) -> None:
    try:
        policy = json.loads(base64.b64decode(form["policy"]))
        expires, conditions = datetime.fromisoformat(policy["expiration"]), policy["conditions"]
    except (KeyError, ValueError):
        raise S3Error("AccessDenied", "The form has no valid policy.", 403) from None
    if expires < datetime.now(UTC):
        raise S3Error("AccessDenied", "Invalid according to Policy: Policy expired.", 403)
    fields, covered = {**form, "bucket": bucket}, set(_UNSIGNED_FIELDS)
    for condition in conditions:
        test, name, wanted = ("eq", *next(iter(condition.items()))) if isinstance(condition, dict) else condition
        if test == "content-length-range":
            if size > wanted:
                raise S3Error("EntityTooLarge", "Your proposed upload exceeds the maximum allowed size")
            if size < name:
                raise S3Error("EntityTooSmall", "Your proposed upload is smaller than the minimum allowed size")
            continue
        covered.add(name := name.removeprefix("$").lower())
        if not (fields.get(name) == wanted if test == "eq" else fields.get(name, "").startswith(wanted)):
            raise S3Error("AccessDenied", f"Invalid according to Policy: Policy Condition failed: {name}", 403)
    if extra := [name for name in form if name not in covered and not name.startswith("x-ignore-")]:
        raise S3Error("AccessDenied", f"Invalid according to Policy: Extra input fields: {', '.join(extra)}", 403)
