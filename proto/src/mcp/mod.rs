//! MCP messages and server-sent events, read as they stream.
