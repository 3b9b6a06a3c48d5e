"""Each mesh's manifests, on a real Envoy set up as that mesh sets it up."""

import json
import time

import pytest

from harness.mesh import ENVOY_GATEWAY, ISTIO, as_envoy_gateway, as_istio, kustomized, mesh_gateway
from harness.messages import call, meta
from harness.program import pseudonym
from harness.upstream import Reply
from stack.artifacts import ENVOY_VERSIONS, envoy_binary
from stack.process import wait_for

CHALLENGE = Reply({}, 401, {"www-authenticate": 'Bearer resource_metadata="https://mcp.example.com/metadata"'})
# Found on disk, so that a new variant cannot go untested.
ISTIO_VARIANTS = sorted(
    f"{path.parent.name}/{path.name}" for path in ISTIO.glob("*/*.yaml") if "mcp-identity-filter:" in path.read_text()
)


@pytest.fixture(scope="module", params=[*ISTIO_VARIANTS, "envoy-gateway"])
def variant(request):
    return request.param


@pytest.fixture(scope="module")
def mesh(variant):
    if variant == "envoy-gateway":
        started = mesh_gateway(as_envoy_gateway, kustomized(ENVOY_GATEWAY), binary=envoy_binary(ENVOY_VERSIONS[1]))
    else:
        proxy, plugin = variant.split("/")
        # Istio 1.29 ships the oldest Envoy that we support, and has no TrafficExtension.
        version = ENVOY_VERSIONS[plugin == "traffic-extension.yaml"]
        started = mesh_gateway(as_istio, kustomized(ISTIO / proxy, plugin), proxy, binary=envoy_binary(version))
    with started:
        yield started


def test_the_span_names_client_user_and_scopes(mesh, issuer):
    token = issuer.token("subject-7f3a", tenant="tenant-91c2", scope="write read", client_id="app")
    exchange = mesh.send(call("search", meta=meta("claude-code", "2.1.280")), token=token, sampled=False)
    expected = {
        "mcp.client.family": "claude-code",
        "mcp.client.version": "2.1.280",
        "user_pid": pseudonym(issuer.url, "subject-7f3a"),
        "account_pid": pseudonym("tenant-91c2"),
        "mcp.auth.client_id": "app",
        "mcp.auth.scopes": ["read", "write"],
        "mcp.outcome": "ok",
    }
    assert {key: exchange.span.attributes.get(key) for key in expected} == expected
    assert exchange.received.headers["authorization"] == f"Bearer {token}"

    spans = 1 + mesh.config.manager["tracing"]["spawn_upstream_span"]
    wait_for(lambda: len(mesh.backend.trace(exchange.trace_id)) == spans, f"{spans} spans")
    assert sum("user_pid" in span.attributes for span in mesh.backend.trace(exchange.trace_id)) == 1
    assert b"subject-7f3a" not in mesh.backend.raw
    assert b"tenant-91c2" not in mesh.backend.raw


def test_a_request_with_no_usable_trace_context_gets_a_span(mesh, variant):
    callers = {"plain": {"traceparent": None}, "bad-id": {"x-request-id": "x"}, "bad-parent": {"traceparent": "x"}}
    if variant == "envoy-gateway":
        del callers["bad-parent"]  # A limit that docs/envoy-gateway.md states.
    for tool, headers in callers.items():
        mesh.send(call(tool), headers=headers)
    assert mesh.backend.wait_for_spans(len(callers), lambda span: span.attributes.get("gen_ai.tool.name") in callers)


def test_the_server_learns_the_body_s_client_only_where_headers_are_held(mesh, variant):
    exchange = mesh.send(
        call(meta=meta("from-body")), user_agent="from-header/1", headers={"x-mcp-client-name": "forged"}
    )
    expected = "from-body" if variant.endswith("hold-headers.yaml") else "from-header"
    assert [value for name, value in exchange.received.header_list if name == "x-mcp-client-name"] == [expected]


@pytest.mark.parametrize("chunked", [False, True])
def test_bodies_far_over_the_buffer_pass_whole(mesh, chunked):
    body = json.dumps(call(arguments={"text": "x" * 3_000_000}, meta=meta("after-the-arguments"))).encode()
    answer = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"content": "y" * 1_000_000, "isError": True}}).encode()
    exchange = mesh.send(iter([body[:10], body[10:]]) if chunked else body, reply=Reply(answer))
    assert (exchange.received.body, exchange.response.content) == (body, answer)
    assert exchange.span.attributes["mcp.client.name"] == "after-the-arguments"
    assert exchange.span.attributes["mcp.outcome"] == "tool_error"


def test_whose_challenge_a_client_gets(mesh, variant, issuer):
    assert "resource_metadata" in mesh.send(call(), reply=CHALLENGE).response.headers["www-authenticate"]
    for token in ("opaque", issuer.token("alice", exp=int(time.time()) - 3600), issuer.token("alice", aud="another")):
        exchange = mesh.send(call(), token=token, reply=CHALLENGE)
        from_server = "resource_metadata" in exchange.response.headers.get("www-authenticate", "")
        assert from_server != variant.startswith("waypoint/")
        assert "user_pid" not in exchange.span.attributes
