"""Builds spans and export requests in OTLP/JSON, for traffic whose every detail a test decides."""

import json
import secrets
from datetime import UTC, datetime

import httpx

from stack.process import PATIENCE

EPOCH = datetime(2026, 3, 1, tzinfo=UTC)


def any_value(value):
    match value:
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case list():
            return {"arrayValue": {"values": [any_value(item) for item in value]}}
    return {"stringValue": value}


def attributes(values):
    return [{"key": key, "value": any_value(value)} for key, value in values.items() if value is not None]


def span(values, *, at=0.0, millis=20, name="ingress", parent=None):
    """A span that starts `at` seconds after EPOCH, in a new trace or under the span `parent`."""
    start = int(EPOCH.timestamp()) * 10**9 + round(at * 10**9)
    return {
        "traceId": parent["traceId"] if parent else secrets.token_hex(16),
        "spanId": secrets.token_hex(8),
        **({"parentSpanId": parent["spanId"]} if parent else {}),
        "name": name,
        "kind": 3 if name.endswith(" egress") else 2,
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + round(millis * 10**6)),
        "attributes": attributes(values),
    }


def tool_call(name="Cursor", version="3.9", tool="search", outcome="ok", more=None):
    """The attributes that the filter records for a `tools/call`."""
    return {
        "mcp.client.name": name,
        "mcp.client.version": version,
        "mcp.client.source": "meta",
        "mcp.method.name": "tools/call",
        "gen_ai.tool.name": tool,
        "jsonrpc.request.id": "1",
        "mcp.protocol.version": "2026-07-28",
        "mcp.outcome": outcome,
        **(more or {}),
    }


def with_record(values):
    """The attributes of Envoy's span when the filter's record holds `values`."""
    record = {key: value for key, value in values.items() if value is not None}
    return {"component": "proxy", "http.method": "POST", "http.status_code": "200", "mcp.record": json.dumps(record)}


def export_request(spans, service="gateway"):
    resource = {"attributes": attributes({"service.name": service})}
    return json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]})


def post_spans(collector, spans, service="gateway"):
    httpx.post(
        f"{collector.http_url}/v1/traces",
        content=export_request(spans, service),
        headers={"content-type": "application/json"},
        timeout=PATIENCE,
        trust_env=False,
    ).raise_for_status()
