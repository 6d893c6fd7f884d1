"""The HTTP API, as an ASGI app for Lambda Web Adapter."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from sinan_core.hosting.service import Service


def create_app(service: Service) -> ASGIApp:
    from sinan_core.doors.http.app import build  # not before `__main__` has turned the garbage collector off

    return build(service)
