"""Runs Envoy, the collector and a sample MCP server on loopback, for the demo, tests and benchmarks."""
