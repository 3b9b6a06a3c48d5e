"""Envoy's CPU time a request with the filter, beside no filter, an empty Wasm filter and the native MCP filter.

A case is `traffic/contender`, so `--only '^320 B/'` runs one row.
"""

import statistics
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import cycle

from bench.filter_rig import CLIENT, Contender, Traffic, handshake, tool_call
from bench.filter_servers import StreamingServer, canned_server
from bench.otlp_load import Sink
from bench.runner import Figure, Options, Results, Sample, Target, cpu_seconds, interleave, require, table, targets
from stack.process import wait_for

KINDS = ("none", "empty", "native", "ours")
CPU, P50, P99 = "CPU µs", "p50 µs", "p99 µs"
# The request counts below take about this long.
SECONDS = 0.2
# Two Envoys with one configuration can differ by a tenth for as long as they run, so rounds take several in turn.
COPIES = 5
RATE = 2000
KIB = 1024

PROSE = 'A line of a file, with "quotes" and a path\\name in it, as tools often get.\n'
ROW = {"id": 12345, "ok": True, "tags": ["a", "bc"], "x": -1.5}
SESSION = {"mcp-protocol-version": "2025-11-25", "mcp-session-id": "0b7e4c1d9a2f4e6b8c3d5a7f1e9b2c4d"}

SMALL = Traffic(tool_call("x" * 23), 2000)
OUTSIDE, PACED, LATENCY = "outside `paths`", "SSE, 100 events one by one", "latency"
TRAFFIC = {
    "320 B": SMALL,
    "320 B, HTTP/2": replace(SMALL, http2=True),
    "in a legacy session": Traffic(tool_call("x" * 220, meta=None), 2000, headers=SESSION),
    "64 KiB": Traffic(tool_call("x" * 64 * KIB), 800),
    "64 KiB with escapes": Traffic(tool_call(PROSE * (64 * KIB // (len(PROSE) + 4))), 500),
    "64 KiB of small tokens": Traffic(tool_call([ROW] * (64 * KIB // 50)), 200),
    "640 KiB": Traffic(tool_call("x" * 640 * KIB), 100),
    "SSE, 1,000 events at once": replace(SMALL, path="/mcp/events", requests=200),
    PACED: replace(SMALL, path="/mcp/paced", requests=8, connections=4),
    OUTSIDE: replace(SMALL, path="/other"),
    "not JSON": replace(SMALL, headers={"content-type": "text/plain"}),
}


def check_work(name: str, contender: Contender) -> None:
    """Stops the run unless the contender's tags hold what it should have read."""
    traffic = TRAFFIC[name]
    if traffic.headers == SESSION:
        opening = Traffic(handshake(), 1, "/mcp/one-session", {"x-session": SESSION["mcp-session-id"]})
        contender.load(opening, 1)
    tags = contender.tags(traffic)
    if contender.kind == "ours" and name in (OUTSIDE, "not JSON"):
        require(tags == "-", f"ours read {name}: {tags}")
    elif contender.kind == "ours":
        wanted = (CLIENT, '"search"', '"mcp.outcome":"ok"', '"mcp.auth.subject"')
        require(all(part in tags for part in wanted), f"ours misread {name}: {tags}")
    elif contender.kind == "native" and name != "not JSON":
        wanted_tags = "tools/call search " + ("-" if traffic.headers == SESSION else CLIENT)
        require(tags == wanted_tags, f"the native filter misread {name}: {tags}")


def cpu(contender: Contender, traffic: Traffic, scale: float) -> Sample:
    requests = max(1, round(traffic.requests * scale))
    before = cpu_seconds(contender.pid)
    contender.load(traffic, requests)
    return {CPU: (cpu_seconds(contender.pid) - before) / requests * 1e6}


def latency(contender: Contender, scale: float) -> Sample:
    log = contender.folder / "latencies"
    log.unlink(missing_ok=True)
    contender.load(SMALL, max(100, round(RATE * scale)), f"--rps={RATE / SMALL.connections}", f"--log-file={log}")
    cuts = statistics.quantiles((int(line.split()[2]) for line in log.read_text().splitlines()), n=100)
    return {P50: cuts[49], P99: cuts[98]}


def measure_row(row: str, kinds: list[str], options: Options) -> Results:
    """Each row has its own Envoys, and the runs that a ratio compares are close together."""
    scale = (options.seconds or SECONDS) / SECONDS
    name = "320 B" if row == LATENCY else row

    def run_next(copies: Iterator[Contender]) -> Sample:
        return latency(next(copies), scale) if row == LATENCY else cpu(next(copies), TRAFFIC[name], scale)

    with ExitStack() as stack:
        sink = stack.enter_context(Sink())
        server = stack.enter_context(StreamingServer()) if row == PACED else stack.enter_context(canned_server())

        def start(kind: str) -> Contender:
            configuration = {"paths": ["/mcp"]} if (row, kind) == (OUTSIDE, "ours") else None
            contender = stack.enter_context(Contender(kind, server.port, sink.port, configuration))
            check_work(name, contender)
            cpu(contender, TRAFFIC[name], scale)
            return contender

        running = {kind: [start(kind) for _ in range(1 if options.quick else COPIES)] for kind in kinds}
        cases = {(row, kind): partial(run_next, cycle(copies)) for kind, copies in running.items()}
        results = interleave(cases, options, rounds=15)
        served = sum(each.served for copies in running.values() for each in copies)
        wait_for(lambda: sink.counts().spans == served, f"one span for each of {served} requests")
        return results


def suite(options: Options) -> Iterator[str]:
    results: Results = {}
    for row in (*TRAFFIC, LATENCY):
        if kinds := [kind for kind in KINDS if options.only.search(f"{row}/{kind}")]:
            results |= measure_row(row, kinds, options)

    def figure(name: str, kind: str, measure: str = CPU) -> Figure | None:
        return results.get((name, kind), {}).get(measure)

    def ours_over(name: str, kind: str) -> Figure | None:
        ours, other = figure(name, "ours"), figure(name, kind)
        return ours / other if ours and other else None

    yield "## The filter: Envoy's CPU time a request, in µs"
    yield table(
        ["`tools/call`", "No filter", "Empty Wasm", "Native", "Ours", "Ours over native", "Ours over empty"],
        (
            [name, *(figure(name, kind) for kind in KINDS), ours_over(name, "native"), ours_over(name, "empty")]
            for name in TRAFFIC
            if any(figure(name, kind) for kind in KINDS)
        ),
    )
    yield table(
        [f"Latency at {RATE:,} requests a second", "No filter", "Empty Wasm", "Native", "Ours"],
        ([measure, *(figure(LATENCY, kind, measure) for kind in KINDS)] for measure in (P50, P99)),
    )
    yield targets(
        [
            Target("CPU over the native filter's, 320 B", ours_over("320 B", "native"), at_most=1.0),
            Target("CPU over the native filter's, 64 KiB", ours_over("64 KiB", "native"), at_most=0.55),
        ]
    )
