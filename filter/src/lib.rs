//! The proxy-wasm filter that records who calls an MCP server.
