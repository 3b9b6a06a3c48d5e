"""The Envoys that the filter's benchmarks compare, and the load that h2load puts on them."""

import json
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from bench.filter_servers import compact
from bench.runner import require
from stack.artifacts import ROOT, program
from stack.envoy import Envoy
from stack.envoy_config import EnvoyConfig, Json
from stack.issuer import Issuer
from stack.process import wait_for

NATIVE = "envoy.filters.http.mcp"
CLIENT = "bench-client"
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": CLIENT, "version": "1.0.0"},
}
MODERN = {"mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": "search"}

issuer = cache(Issuer)


@cache
def usual_headers() -> dict[str, str]:
    token = issuer().token("user-1234", client_id="client-5678", scope="notes:read notes:write", tenant="acme")
    return {
        "content-type": "application/json",
        "accept": "application/json, text/event-stream",
        "user-agent": "node/24.1.0",
        "authorization": f"Bearer {token}",
    }


def tool_call(query: object, meta: Json | None = META) -> str:
    params = {"name": "search", "arguments": {"query": query}, **({"_meta": meta} if meta else {})}
    return compact({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})


def handshake() -> str:
    params = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": CLIENT, "version": "1.0.0"}}
    return compact({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params})


@dataclass(frozen=True)
class Traffic:
    """One POST, sent `requests` times."""

    body: str = field(repr=False)
    requests: int
    path: str = "/mcp"
    headers: Mapping[str, str] = field(default_factory=lambda: MODERN)
    connections: int = 8
    http2: bool = False


@cache
def empty_module() -> Path:
    command = "cargo build --locked --profile wasm --target wasm32-unknown-unknown -p bench-empty-filter"
    messages = subprocess.check_output([*command.split(), "--message-format=json-render-diagnostics"], cwd=ROOT)
    files = (name for line in messages.splitlines() for name in json.loads(line).get("filenames", ()))
    return next(Path(name) for name in files if name.endswith("empty_filter.wasm"))


def _native_tags() -> list[Json]:
    paths = {
        "method": "method",
        "tool": "params:name",
        "client": "params:_meta:io.modelcontextprotocol/clientInfo:name",
    }
    return [{"tag": f"mcp.{tag}", "value": f"%DYNAMIC_METADATA({NATIVE}:{path})%"} for tag, path in paths.items()]


class Contender(Envoy):
    """The example configuration with one worker, and as its filter `none`, `empty`, `native` or `ours`."""

    def __init__(self, kind: str, upstream_port: int, sink_port: int, configuration: Json | None = None) -> None:
        native = {"@type": "type.googleapis.com/envoy.extensions.filters.http.mcp.v3.Mcp"}
        config = EnvoyConfig(
            upstream_port,
            sink_port,
            issuer=issuer(),
            module=empty_module() if kind == "empty" else kind == "ours",
            filter_config=configuration or "",
            after=[{"name": NATIVE, "typed_config": {**native, "max_request_body_size": 1 << 20}}] * (kind == "native"),
            flush_spans=64,
        )
        # Its cost would fall on every contender alike, and so bring their ratios closer to 1.
        config.manager.pop("early_header_mutation_extensions", None)
        tracing = config.manager["tracing"]
        # As in the mesh manifests: the record holds all that the example's other two tags repeat.
        record_tag = [tag for tag in tracing["custom_tags"] if tag["tag"] == "mcp.record"]
        tracing["custom_tags"] = {"ours": record_tag, "native": _native_tags()}.get(kind, [])
        # Only a request that asks is logged, with what its span's tags hold.
        [log] = config.manager["access_log"]
        log["filter"] = {"header_filter": {"header": {"name": "x-show-tags", "present_match": True}}}
        tags = " ".join(tag["value"] for tag in tracing["custom_tags"])
        log["typed_config"]["log_format"] = {"text_format_source": {"inline_string": f"tags: {tags}\n"}}
        super().__init__(config)
        self.kind = kind
        self.served = 0

    def load(self, traffic: Traffic, requests: int, *options: str | Path) -> None:
        """Sends that many requests, which must all succeed."""
        body = self.folder / "body"
        body.write_text(traffic.body)
        headers = [f"--header={name}: {value}" for name, value in {**usual_headers(), **traffic.headers}.items()]
        counts = [f"--requests={requests}", f"--clients={min(traffic.connections, requests)}"]
        protocol = "--max-concurrent-streams=4" if traffic.http2 else "--h1"
        command = [program("h2load"), *counts, protocol, f"--data={body}", *headers, *options, self.url + traffic.path]
        report = subprocess.check_output(command, text=True, timeout=300)
        require(f"status codes: {requests} 2xx" in report, f"{self.kind} did not answer every request:\n{report}")
        self.served += requests

    def tags(self, traffic: Traffic) -> str:
        """What the filter makes of one request."""

        def lines() -> list[str]:
            return re.findall(r"^tags: (.*)\n", self.log(), re.MULTILINE)

        seen = len(lines())
        self.load(traffic, 1, "--header=x-show-tags: 1")
        return wait_for(lambda: lines()[seen:], "the access log")[0]
