"""How a request proves who sent it: a bearer token, or AWS Signature Version 4."""

import inspect
import re
import threading
from collections.abc import Awaitable, Callable
from typing import Any

import httpx2

from sinan_core.client.errors import ClientError
from sinan_core.client.waiting import Io

Token = str | Callable[[], str]
AsyncToken = Token | Callable[[], Awaitable[str]]


def is_local(url: httpx2.URL) -> bool:
    return url.host in ("127.0.0.1", "localhost", "::1")


def is_private(url: httpx2.URL) -> bool:
    """Whether nobody on the network can read what is sent there."""
    return url.scheme == "https" or is_local(url)


class Signer:
    """This one adds nothing, which is all that the local stack needs."""

    def load(self) -> None:
        """Find the credentials now, and not at the first request. It may block."""

    async def sign(self, request: httpx2.Request, io: Io) -> None:
        pass


def signer(url: httpx2.URL, token: AsyncToken | None, region: str | None, credentials: Any) -> Signer:
    """The token if there is one, else SigV4."""
    if not is_private(url):
        raise ClientError(f"{url} is not an https:// URL, and credentials are never sent unencrypted.")
    if token is not None:
        return _Bearer(token)
    if is_local(url) and region is None and credentials is None:
        return Signer()
    return _SigV4(url.host, region, credentials)


class _Bearer(Signer):
    def __init__(self, token: AsyncToken) -> None:
        self._token = token

    async def sign(self, request: httpx2.Request, io: Io) -> None:
        given: Any = await io.call(self._token) if callable(self._token) else self._token
        value = (await given if inspect.isawaitable(given) else given).strip()
        if not re.fullmatch(r"[!-~]+", value):
            raise ClientError("The token is empty, or holds a space or a character outside ASCII.")
        request.headers["Authorization"] = f"Bearer {value}"


class _SigV4(Signer):
    """Finding credentials and refreshing them can read files, run a program or call AWS."""

    def __init__(self, host: str, region: str | None, credentials: Any) -> None:
        named = re.search(r"\.execute-api\.([a-z0-9-]+)\.", host)
        self._host = host
        self._region = region or (named[1] if named else None)
        self._credentials = credentials
        self._loading = threading.Lock()

    def load(self) -> None:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session

        with self._loading:
            if self._region and self._credentials:
                return
            try:
                session = Session()
                self._region = self._region or session.get_config_variable("region")
                self._credentials = self._credentials or session.get_credentials()
            except BotoCoreError as error:
                raise ClientError(f"Cannot load AWS credentials: {error}") from error
        if self._credentials is None:
            raise ClientError("Found no AWS credentials to sign with. Configure some, or give a bearer token.")
        if not self._region:
            raise ClientError(f"Cannot tell the AWS region of {self._host}. Give the region, or a bearer token.")

    async def sign(self, request: httpx2.Request, io: Io) -> None:
        request.headers.update(await io.call(lambda: self._headers_for(request)))

    def _headers_for(self, request: httpx2.Request) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError

        self.load()
        signed = AWSRequest(request.method, str(request.url), data=request.content)
        try:
            SigV4Auth(self._credentials.get_frozen_credentials(), "execute-api", self._region).add_auth(signed)
        except BotoCoreError as error:
            raise ClientError(f"Cannot refresh AWS credentials: {error}") from error
        return dict(signed.headers)
