"""Paths, hints, the doctor's probe, and each supported Envoy."""

import json

import pytest

from harness.lane import MCP_HEADER, has
from harness.messages import call, initialize, meta
from harness.upstream import Reply
from stack.artifacts import ENVOY_VERSIONS, envoy_binary

PROBE = "mcp-identity-doctor/1"


@pytest.fixture(scope="module")
def gateway(start_gateway):
    return start_gateway(filter_config={"paths": ["/mcp", "/v2/tools"], "hint_headers": ["X-Surface", "x-app"]})


def test_any_post_under_paths_is_mcp(gateway):
    has(gateway.send({"method": "made/up"}, path="/v2/tools/a?b").record, {"mcp.method.name": "made/up"})
    has(gateway.send("text", headers={"content-type": "text/plain"}).record, {"mcp.request.body": "unread"})
    assert gateway.send(method="GET").record is None


def test_nothing_outside_paths_is_read_but_forged_headers_go(gateway):
    headers = {**MCP_HEADER, "x-mcp-client-name": "forged"}
    exchange = gateway.send(call(), path="/api?next=/mcp", headers=headers, user_agent=PROBE)
    assert exchange.record is None
    has(exchange.received.headers, {"x-mcp-client-name": None, "user-agent": PROBE})


def test_the_first_configured_hint_serves(gateway):
    for headers, hint in (({"x-app": "b", "x-surface": "a"}, "a"), ({"x-anthropic-client": "Cowork"}, None)):
        has(gateway.send(call(), headers=headers).record, {"mcp.client.hint": hint})


def test_a_probes_note_holds_no_claim_and_does_not_reach_the_caller(gateway, issuer):
    for token, verified in ((issuer.token("alice"), ["payload"]), ("opaque", [])):
        exchange = gateway.send(call(), user_agent=PROBE, token=token)
        original, _, note = exchange.span.attributes["user_agent"].partition(" mcp-identity-filter=")
        assert original == PROBE
        assert {**json.loads(note), "version": None} == {"version": None, "jwt_key": "payload", "verified": verified}
        assert "jwt_key" not in f"{exchange.response.headers}{exchange.response.text}"
    assert gateway.send(call(), user_agent=f"x {PROBE}").received.headers["user-agent"] == f"x {PROBE}"


@pytest.mark.parametrize("version", ENVOY_VERSIONS)
def test_each_supported_envoy(start_gateway, issuer, version):
    config = {"hold_headers": True, "session_tag": True}
    gateway = start_gateway(binary=envoy_binary(version), hold=True, filter_config=config)
    handshake = gateway.send(initialize("cline"), reply=Reply(headers={"mcp-session-id": "s"}))
    session = {"mcp-session-id": handshake.response.headers["mcp-session-id"]}
    body = call(arguments={"text": "x" * 1000}, meta=meta("inner", version="", protocol="2025-11-25"))
    exchange = gateway.send(body, headers=session, token=issuer.token("alice"), user_agent="node/22")
    has(exchange.record, {"mcp.client.declared.name": "cline", "mcp.auth.subject": "alice", "mcp.outcome": "ok"})
    has(exchange.span.attributes, {"mcp.client.name": "inner", "mcp.client.version": None})
    has(exchange.received.headers, {"x-mcp-client-name": "inner", "mcp-session-id": "s"})
