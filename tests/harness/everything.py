"""The TypeScript SDK's reference server, and the conformance suite."""

import json
import re
import subprocess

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


def conformance(port, folder):
    """Each scenario's checks, with their status."""
    command = node_command("conformance", "server", "--url", f"http://{LOOPBACK}:{port}/mcp", "--output-dir", folder)
    subprocess.run(command, capture_output=True, timeout=240, check=False)
    return {
        re.sub(r"-\d{4}-.*", "", file.parent.name): [
            (check["id"], check["status"]) for check in json.loads(file.read_text()) if check["status"] != "INFO"
        ]
        for file in folder.glob("*/checks.json")
    }
