"""Serve the API on loopback, for Lambda Web Adapter."""

import gc

gc.disable()  # until `starting_up` ends: imports make much that lasts, and little garbage

import os  # noqa: E402

import uvicorn  # noqa: E402
import uvloop  # noqa: E402

from sinan_core.doors.http import create_app  # noqa: E402
from sinan_core.doors.http.bodies import RunBody  # noqa: E402
from sinan_core.hosting.service import Service  # noqa: E402
from sinan_core.hosting.startup import prime, starting_up  # noqa: E402


async def serve() -> None:
    with starting_up():
        service = Service.from_env()
        config = uvicorn.Config(
            create_app(service),
            host="127.0.0.1",
            port=int(os.environ.get("AWS_LWA_PORT", "8080")),
            http="httptools",  # sets no limit on headers, and a token's claims can make one of 85 KB
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=86_400,  # a timer that fires as the process thaws would drop the adapter's request
        )
        config.load()
        await prime(service, RunBody, plain=True)
    await uvicorn.Server(config).serve()


uvloop.run(serve())
