"""Runs a test of the filter over HTTP/1.1 and HTTP/2, with and without hold_headers."""

import socket
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import h2.connection
import h2.events
import pytest

from harness.gateway import Exchange, Gateway, new_trace
from harness.upstream import Reply, as_bytes
from stack.process import LOOPBACK, PATIENCE

# Envoy Gateway's default.
BUFFER_LIMIT = 32768
MCP_HEADER = {"mcp-protocol-version": "2025-06-18"}


def enable_trailers(config):
    options = {"enable_trailers": True}
    config.manager["http_protocol_options"] = options
    name = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions"
    config.cluster("mcp_server")["typed_extension_protocol_options"] = {
        name: {"@type": f"type.googleapis.com/{name}", "explicit_http_config": {"http_protocol_options": options}}
    }


def lanes(filter_config=None, **options):
    """A fixture that gives each of the four lanes. `options` go to the Gateway."""

    @pytest.fixture(
        scope="module",
        params=list(product((False, True), repeat=2)),
        ids=lambda lane: f"{'hold' if lane[0] else 'observe'}-{'h2' if lane[1] else 'h1'}",
    )
    def lane(request, start_gateway):
        holds, http2 = request.param
        config = {"auth": {"tenant_claim": "tenant"}, **(filter_config or {}), "hold_headers": holds}
        gateway = start_gateway(
            filter_config=config, hold=holds, buffer_limit=BUFFER_LIMIT, edit=enable_trailers, **options
        )
        yield Lane(gateway, holds, http2)
        # A crashed module would fail open, and traffic would look unharmed.
        assert "[wasm]" not in gateway.envoy.log()

    return lane


def has(attributes, expected):
    """Asserts these values, of which None means absent."""
    assert attributes is not None
    assert {name: attributes.get(name) for name in expected} == expected


@dataclass
class Lane:
    gateway: Gateway
    holds: bool
    http2: bool

    def send(self, body=None, *, reply=None, **options):
        """Gateway.send, which also asserts that both bodies arrive byte for byte and the status is the server's."""
        reply = reply or Reply()
        sent = []
        if isinstance(body, Iterator):
            body = (sent.append(chunk) or chunk for chunk in body)
        elif body is not None:
            sent.append(as_bytes(body))
        exchange = self.open(body, reply=reply, **options)
        answer = b"".join(exchange.response.iter_raw())
        assert exchange.response.status_code == reply.status
        assert answer == b"".join(map(as_bytes, [reply.body] if reply.chunks is None else reply.chunks))
        assert exchange.received.body == b"".join(sent)
        return exchange

    def open(self, body=None, **options):
        """Returns at the response's headers."""
        return self.gateway.send(body, http2=self.http2, stream=True, **options)

    def start(self, headers=None, reply=None):
        """Sends only the headers of a JSON POST, on a connection of its own."""
        return (_Http2 if self.http2 else _Http1)(self.gateway, headers or {}, reply)


class _ByHand(Exchange):
    """A request that is sent step by step. Leaving its `with` block hangs up."""

    def __init__(self, gateway, headers, reply):
        trace_id, traceparent = new_trace()
        super().__init__(gateway, trace_id, None)
        gateway.upstream.replies[trace_id] = reply or Reply()
        self._socket = socket.create_connection((LOOPBACK, gateway.envoy.port), timeout=PATIENCE)
        self._begin({"traceparent": traceparent, "content-type": "application/json", **headers})

    def _receive(self):
        data = self._socket.recv(65536)
        assert data, "Envoy closed the connection"
        return data

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.close()


class _Http1(_ByHand):
    def _begin(self, headers):
        self._is_chunked = "content-length" not in headers
        framing = {"transfer-encoding": "chunked"} if self._is_chunked else {}
        self._send_fields(b"POST /mcp HTTP/1.1", {"host": "mcp.test", **framing, **headers})

    def _send_fields(self, first_line, fields):
        lines = [f"{name}: {value}".encode() for name, value in fields.items()]
        self._socket.sendall(b"\r\n".join([first_line, *lines, b"", b""]))

    def write(self, data):
        self._socket.sendall(b"%x\r\n%s\r\n" % (len(data), data) if self._is_chunked else data)

    def end(self, trailers=None):
        if self._is_chunked:
            self._send_fields(b"0", trailers or {})

    def status(self):
        return int(self._receive().split()[1])


class _Http2(_ByHand):
    def _begin(self, headers):
        self._connection = h2.connection.H2Connection()
        self._connection.initiate_connection()
        target = {":method": "POST", ":scheme": "http", ":authority": "mcp.test", ":path": "/mcp"}
        self._send(self._connection.send_headers, [(k, str(v)) for k, v in {**target, **headers}.items()])

    def _send(self, frame, *arguments, **options):
        frame(1, *arguments, **options)
        self._socket.sendall(self._connection.data_to_send())

    def write(self, data):
        self._send(self._connection.send_data, data)

    def end(self, trailers=None):
        if trailers:
            self._send(self._connection.send_headers, list(trailers.items()), end_stream=True)
        else:
            self._send(self._connection.end_stream)

    def status(self):
        while True:
            for event in self._connection.receive_data(self._receive()):
                if isinstance(event, h2.events.ResponseReceived):
                    return int(dict(event.headers)[b":status"])
