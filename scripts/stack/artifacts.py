"""Where the built artifacts and the installed tools are."""

import os
import shutil
from pathlib import Path

from stack.process import StackError

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
# Oldest first. The last is the default.
ENVOY_VERSIONS = (ROOT / "scripts/pins/envoy").read_text().split()


def _built(variable: str, name: str) -> Path:
    path = Path(os.environ.get(variable) or ROOT / "dist" / name).absolute()
    if not path.is_file():
        raise StackError(f"{path} is missing: run `make build`, or set {variable}")
    return path


def collector_binary() -> Path:
    return _built("MCP_IDENTITY_BIN", "mcp-identity")


def filter_module() -> Path:
    return _built("MCP_IDENTITY_WASM", "mcp_identity.wasm")


def gate_module() -> Path:
    return _built("MCP_TOOL_GATE_WASM", "mcp_tool_gate.wasm")


def envoy_binary(version: str | None = None) -> Path:
    """That release; or with none named, $ENVOY, one on PATH, or the pinned one."""
    if version is None and (own := shutil.which(os.environ.get("ENVOY") or "envoy")):
        return Path(own).absolute()
    version = version or ENVOY_VERSIONS[-1]
    path = TOOLS / f"envoy-{version}/envoy/_bin/envoy"
    if not path.is_file():
        raise StackError(f"Envoy {version} is missing: run `scripts/setup envoy-{version}`")
    return path


def program(name: str) -> Path:
    """A program that `scripts/setup` provides, such as node, promtool or skopeo."""
    found = shutil.which(name, path=f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}")
    if not found:
        raise StackError(f"{name} is missing: run `make setup`")
    return Path(found)
