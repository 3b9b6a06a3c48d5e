"""Envoy's memory with and without the filter: huge bodies, open streams and abandoned sessions.

Each run starts a new Envoy, since the peak of a process never falls.
"""

import resource
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import product

from bench.filter_rig import CLIENT, Contender, Traffic, handshake, tool_call, usual_headers
from bench.filter_servers import MIB, StreamingServer, canned_server
from bench.otlp_load import Sink
from bench.runner import Options, Sample, interleave, peak_mib, require, resident_mib, table
from stack.process import LOOPBACK, PATIENCE

KINDS = ("none", "empty", "ours")
STREAMS = 1000
SESSIONS, STEP = 100_000, 20_000


def huge_bodies(envoy: Contender) -> Sample:
    before = resident_mib(envoy.pid)
    tags = envoy.tags(Traffic(tool_call("x" * 64 * MIB), 1, "/mcp/huge"))
    require(envoy.kind != "ours" or (CLIENT in tags and '"mcp.outcome":"ok"' in tags), f"ours misread 64 MiB: {tags}")
    return {"Idle": before, "Peak with a 64 MiB request and response": peak_mib(envoy.pid)}


def open_streams(envoy: Contender) -> Sample:
    body = tool_call("x")
    headers = {"host": "bench", **usual_headers(), "content-length": len(body)}
    request = "\r\n".join(["POST /mcp/open HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items()), "", body])
    with ExitStack() as stack:
        for _ in range(STREAMS):
            stream = stack.enter_context(socket.create_connection((LOOPBACK, envoy.port), PATIENCE))
            stream.sendall(request.encode())
            require(stream.recv(4096).startswith(b"HTTP/1.1 200"), f"{envoy.kind} refused a stream")
        require(envoy.stats()["http.mcp.downstream_rq_active"] == STREAMS, f"{envoy.kind} closed a stream")
        return {f"With {STREAMS:,} open streams": resident_mib(envoy.pid)}


def abandoned_sessions(envoy: Contender) -> Sample:
    traffic = Traffic(handshake(), STEP, "/mcp/new-session", headers={})
    if envoy.kind == "ours":
        first, second = (envoy.tags(traffic) for _ in range(2))
        require("mcp.session.hash" in first and first != second, f"handshakes got no new session: {first}")
    sample = {}
    for total in range(STEP, SESSIONS + 1, STEP):
        envoy.load(traffic, STEP)
        sample[f"After {total:,} abandoned sessions"] = resident_mib(envoy.pid)
    return sample


def suite(options: Options) -> Iterator[str]:
    # Each open stream takes two sockets here and two in Envoy, which inherits the limit.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with Sink() as sink, canned_server() as canned, StreamingServer() as streaming:

        def run(measure: Callable[[Contender], Sample], kind: str) -> Sample:
            with Contender(kind, (canned if measure is abandoned_sessions else streaming).port, sink.port) as envoy:
                return measure(envoy)

        measures = (huge_bodies, open_streams, abandoned_sessions)
        cases = {(measure.__name__, kind): partial(run, measure, kind) for measure, kind in product(measures, KINDS)}
        results = interleave(cases, options, rounds=3)

    figures = {(row, kind): figure for (_, kind), rows in results.items() for row, figure in rows.items()}
    yield "## The filter: Envoy's resident memory, in MiB"
    yield table(
        ["", "No filter", "Empty Wasm", "Ours"],
        ([row, *(figures.get((row, kind)) for kind in KINDS)] for row in dict.fromkeys(row for row, _ in figures)),
    )
