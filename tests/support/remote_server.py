"""Just enough of an MCP server over HTTP, for what a real one is too well-behaved to do."""

import json

from sinan_core.local.loopback import LoopbackServer
from tests.support.kit import RELEASED, effect


class RemoteServer(LoopbackServer):
    """`results` has each tool's result, where a number is an HTTP status and "hang" is no answer at all."""

    def __init__(self, name="remote", **results):
        super().__init__()
        self.name, self.results = name, results
        self.status, self.requests = None, 0

    def handle(self, exchange):
        self.requests += 1
        request = json.loads(exchange.body)
        reply = self.status or (self._reply(request["method"], request.get("params")) if "id" in request else 202)
        if isinstance(reply, int):
            exchange.answer(reply, b"")
        else:
            exchange.answer(200, json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}).encode())

    def _reply(self, method, params):
        if method == "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": self.name, "version": "1"}}
            return {"result": {"protocolVersion": params["protocolVersion"], **about}}
        if method == "tools/list":
            return {"result": {"tools": self.tools()}}
        if method != "tools/call":
            return {"error": {"code": -32601, "message": "No such method."}}
        return self.call(params)

    def tools(self):
        return [{"name": name, "inputSchema": {"type": "object"}} for name in self.results]

    def call(self, params):
        effect(self.name, params["name"], *params.get("arguments", {}).values())
        result = self.results[params["name"]]
        if result == "hang":
            RELEASED.wait(60)
        if isinstance(result, str):
            return {"result": {"content": [{"type": "text", "text": result}]}}
        return result if isinstance(result, int) or "error" in result else {"result": {"content": [], **result}}
