"""A small MCP server on the official Python SDK. It serves both protocol eras at /mcp."""

import sys

from stack.artifacts import ROOT
from stack.process import LOOPBACK, Process, accepts, free_port


class SampleServer(Process):
    """Runs the server as a child. `json` answers with JSON in place of SSE; `stateless` issues no session ids."""

    def __init__(self, *, json: bool = False, stateless: bool = False) -> None:
        super().__init__("the sample MCP server")
        self.port = free_port()
        flags = ["--json"] * json + ["--stateless"] * stateless
        command = [sys.executable, "-m", "stack.sample_server", str(self.port), *flags]
        self.launch(command, ready=lambda: accepts(self.port), cwd=ROOT / "scripts")


def serve(port: int, flags: list[str]) -> None:
    # Only the child pays for these imports.
    import uvicorn
    from mcp.server.mcpserver import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server = MCPServer("sample-notes", version="1.0.0", log_level="ERROR")

    @server.tool()
    def search(query: str) -> str:
        """Finds notes."""
        return f"2 notes match {query}"

    @server.tool()
    def read_note(note_id: int) -> str:
        """Reads one note."""
        return f"This is note {note_id}."

    @server.tool()
    def create_note(title: str, tags: list[str]) -> str:
        """Writes a note. Tags are single words."""
        if not all(tag.isalnum() for tag in tags):
            raise ToolError("a tag must be a single word")
        return f"Created {title}."

    @server.tool()
    def delete_note(note_id: int) -> str:
        """Deletes one note."""
        return f"Deleted note {note_id}."

    app = server.streamable_http_app(json_response="--json" in flags, stateless_http="--stateless" in flags)
    uvicorn.run(app, host=LOOPBACK, port=port, log_level="error", timeout_graceful_shutdown=1, timeout_keep_alive=600)


if __name__ == "__main__":
    serve(int(sys.argv[1]), sys.argv[2:])
