"""The TypeScript SDK's reference server."""

from harness.node import node_command
from stack.process import LOOPBACK, Process, accepts, free_port

# It has no option for its address, and one of its tools returns the environment.
_LOOPBACK_ONLY = (
    "data:text/javascript,import {Server} from 'node:net'; const listen = Server.prototype.listen;"
    f"Server.prototype.listen = function (port, ...rest) {{ return listen.call(this, port, '{LOOPBACK}', ...rest) }}"
)


class Everything(Process):
    """`transport` is streamableHttp, at /mcp, or 2024-11-05's sse, at /sse."""

    def __init__(self, transport="streamableHttp"):
        super().__init__("server-everything")
        self.port = free_port()
        node, *command = node_command("mcp-server-everything", transport)
        command = [node, "--import", _LOOPBACK_ONLY, *command]
        self.launch(command, ready=lambda: accepts(self.port), env={"PORT": str(self.port)})
