"""Sends each OTLP/JSON file in a folder through the collector, and checks that the backend gets the same values."""

import json
import sys
from pathlib import Path

import httpx

from harness.backend import Backend
from harness.otlp_mapping import REQUESTS, from_json
from stack.collector import Collector

SIGNALS = {"resourceSpans": "traces", "resourceLogs": "logs", "resourceMetrics": "metrics"}


def main(folder):
    files = sorted(Path(folder).glob("*.json"))
    assert files, f"{folder} has no JSON file"
    with Backend() as backend, Collector("--forward", backend.grpc_url) as collector:
        for path in files:
            document = json.loads(path.read_bytes())
            (signal,) = (SIGNALS[key] for key in document)
            url, headers = f"{collector.http_url}/v1/{signal}", {"content-type": "application/json"}
            httpx.post(url, content=path.read_bytes(), headers=headers, trust_env=False).raise_for_status()
            assert REQUESTS[signal].FromString(backend.exports.pop().body) == from_json(signal, document), path
            print(f"{path.name}: the {signal} arrived whole")


if __name__ == "__main__":
    main(sys.argv[1])
