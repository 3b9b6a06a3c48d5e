"""Benchmarks. Each module here with a function `suite(options)` that yields Markdown is one suite."""
