"""`POST /mcp/{server}` of a deployment."""

from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import Receive, Scope, Send

from sinan_core.mcp.server import ToolServer, new_call
from sinan_core.types.users import Identity

MAX_BODY_BYTES = 4 * 1024 * 1024

# Host and Origin checks guard servers that trust whoever reaches them. API Gateway wants credentials that a browser
# does not send by itself, and the local gateway makes both checks.
_BEHIND_A_GATEWAY = TransportSecuritySettings(enable_dns_rebinding_protection=False)


async def serve(server: ToolServer, identity: Identity, scope: Scope, receive: Receive, send: Send) -> None:
    """Answer one message for a caller who has been verified and may use this server."""
    with new_call(identity):
        await server.answer(
            {**scope, "root_path": "", "path": "/mcp"},
            receive,
            send,
            json_response=True,
            max_request_body_size=MAX_BODY_BYTES,
            transport_security=_BEHIND_A_GATEWAY,
        )
