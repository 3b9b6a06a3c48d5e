"""The store's size, and the time of the report, the pages and DuckDB over ten million calls.

The real collector writes each store, from four weeks of access log records. Filling takes some minutes.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from bench.otlp_load import load_program
from bench.runner import Figure, Options, Sample, Target, interleave, progress, require, run_to_end, table, targets
from stack import web
from stack.artifacts import ROOT, collector_binary
from stack.collector import Collector
from stack.ui import Ui

CALLS = 10_000_000
FLUSH_SECONDS = 30
PAGES = ("/", "/server?server=notes", "/client?family=cursor", "/tool?server=notes&tool=tool_3", "/?since=2026-01-19")
# One connection answers every question, and reads the files once, as the report does.
DUCKDB = """
import duckdb, sys
engine = duckdb.connect()
engine.execute(open(sys.argv[1]).read().replace("STORE", sys.argv[2]).replace("VIEW calls", "TEMP TABLE calls"))
for view in "servers families tools days weeks retention unused_tools".split():
    engine.sql(f"FROM {view}").fetchall()
print(engine.sql("SELECT sum(calls) FROM servers").fetchall()[0][0])
"""


def fill(store: Path, calls: int, *flags: str) -> Path:
    progress(f"writing a store of {calls:,} calls")
    with Collector("--calls", store, "--records-only") as collector:
        month = [str(load_program()), "month", f"--port={collector.grpc_port}", f"--calls={calls}", *flags]
        subprocess.run(month, check=True)
    return store


def compacted(store: Path) -> Path:
    copy = shutil.copytree(store, store.with_suffix(".compacted"))
    subprocess.run([collector_binary(), "compact", copy], check=True, stdout=sys.stderr)
    return copy


def bytes_a_call(store: Path, calls: int) -> Figure:
    return Figure((sum(file.stat().st_size for file in store.glob("date=*/*.parquet")) / calls,))


def report(store: Path, calls: int) -> Sample:
    cost, answer = run_to_end([collector_binary(), "report", store, "--format", "json"])
    found = json.loads(answer)["totals"]["calls"]
    require(found == calls, f"the report has {found} of {calls} calls")
    return cost


def duckdb(store: Path, calls: int) -> Sample:
    cost, answer = run_to_end([sys.executable, "-c", DUCKDB, ROOT / "sql/duckdb.sql", store])
    found = int(answer.split()[-1])
    require(found == calls, f"DuckDB has {found} of {calls} calls")
    return cost


def page_seconds(store: Path) -> dict[str, tuple[float, float]]:
    """For each page, its first view and its second."""

    def view(url: str) -> float:
        start = time.perf_counter()
        require("<table" in web.get(url), f"{url} has no table")
        return time.perf_counter() - start

    with Ui(store) as ui:
        return {page: (view(ui.url + page), view(ui.url + page)) for page in PAGES}


def suite(options: Options) -> Iterator[str]:
    calls = CALLS // 10 if options.quick else CALLS
    with tempfile.TemporaryDirectory(prefix="mcp-identity-") as name:
        folder = Path(name)
        written = cache(lambda count: fill(folder / str(count), count))
        merged = cache(lambda: compacted(written(calls)))
        quarter, whole, after, engine = "report, a quarter", "report", "report, compacted", "DuckDB, compacted"
        cases = {
            quarter: lambda: report(written(calls // 4), calls // 4),
            whole: lambda: report(written(calls), calls),
            after: lambda: report(merged(), calls),
            engine: lambda: duckdb(merged(), calls),
        }
        results = interleave(cases, options, rounds=3)
        if not results:
            return
        pages = page_seconds(merged())
        sizes = {f"A file of {count:,} calls": fill_one_file(folder, count) for count in (100, 1000, 10_000)}
        sizes["As written"] = bytes_a_call(written(calls), calls)
        sizes["Compacted"] = bytes_a_call(merged(), calls)

    def figure(case: str, measure: str, over: str | None = None) -> Figure | None:
        if case not in results or (over and over not in results):
            return None
        return results[case][measure] / results[over][measure] if over else results[case][measure]

    yield f"## Store of {calls:,} calls"
    yield table(["Store", "Bytes a call"], sizes.items())
    yield table(
        ["Reader", "Seconds", "CPU seconds", "Peak MiB"], [(case, *each.values()) for case, each in results.items()]
    )
    yield table(["Page", "First view, seconds", "Second view"], [(f"`{page}`", *each) for page, each in pages.items()])
    yield targets(
        [
            Target("Bytes a call, as written", sizes["As written"], at_most=100),
            Target("Bytes a call, compacted", sizes["Compacted"], at_most=60),
            Target("The report's seconds", figure(whole, "seconds"), at_most=10),
            Target("The report's peak MiB", figure(whole, "memory"), at_most=512),
            Target("The same, compacted", figure(after, "memory"), at_most=512),
            # A tenth over four allows for the spread between rounds.
            Target("Growth in CPU for four times the calls", figure(whole, "cpu", quarter), at_most=4.4),
            Target("The report's seconds over DuckDB's", figure(after, "seconds", engine), at_most=2),
            Target("The slowest page's seconds", Figure((max(map(max, pages.values())),)), at_most=1),
        ]
    )


def fill_one_file(folder: Path, calls: int) -> Figure:
    """Bytes a call where one flush has this many."""
    return bytes_a_call(fill(folder / f"file-{calls}", calls, f"--seconds={FLUSH_SECONDS}"), calls)
