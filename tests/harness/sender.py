"""Builds OTLP requests as protobuf, and sends them to the collector once, on either transport."""

import gzip
import json
import secrets
import ssl
from dataclasses import dataclass

import grpc
import httpx
from google.protobuf.duration_pb2 import Duration
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from harness.backend import SERVICES, Answer
from stack.process import PATIENCE, wait_for

TRANSPORTS = ["grpc", "http"]
STATUS_OF = {"OK": 200, "INVALID_ARGUMENT": 400, "UNAUTHENTICATED": 401, "RESOURCE_EXHAUSTED": 413}
STATUS_OF |= {"UNIMPLEMENTED": 404, "INTERNAL": 500, "UNAVAILABLE": 503}


def _set_value(target, value):
    if isinstance(value, list):
        for item in value:
            _set_value(target.array_value.values.add(), item)
    else:
        setattr(target, {bool: "bool_value", int: "int_value", str: "string_value"}[type(value)], value)


def set_attributes(message, values):
    for key, value in values.items():
        _set_value(message.attributes.add(key=key).value, value)
    return message


def span(attributes=None, *, name="work", record=None, padding=0):
    """A span in a new trace. `record` makes it Envoy's, and `padding` adds bytes that barely compress."""
    values = dict(attributes or {})
    if record is not None:
        values |= {"component": "proxy", "mcp.record": record if isinstance(record, str) else json.dumps(record)}
    if padding:
        values["padding"] = secrets.token_urlsafe(padding)[:padding]
    return set_attributes(Span(name=name, trace_id=secrets.token_bytes(16), span_id=secrets.token_bytes(8)), values)


def request(*spans, resource=None):
    message = ExportTraceServiceRequest()
    resource_spans = message.resource_spans.add()
    set_attributes(resource_spans.resource, resource or {"service.name": "sender"})
    resource_spans.scope_spans.add().spans.extend(spans)
    return message.SerializeToString()


def ids(spans):
    """Sorted span ids, of spans that were sent or that the backend has."""
    return sorted(one.span_id if isinstance(one.span_id, str) else one.span_id.hex() for one in spans)


def forward_to(backend, transport="grpc"):
    """The collector's flags."""
    if transport == "grpc":
        return ["--forward", backend.grpc_url]
    return ["--forward", backend.http_url, "--forward-protocol", "http/protobuf"]


def busy(seconds):
    """A backend's answer that asks for a pause."""
    status = Status(code=grpc.StatusCode.RESOURCE_EXHAUSTED.value[0], message="busy")
    status.details.add().Pack(RetryInfo(retry_delay=Duration(seconds=seconds)))
    trailer, header = {"grpc-status-details-bin": status.SerializeToString()}, {"retry-after": str(seconds)}
    return lambda export: Answer(
        grpc.StatusCode.RESOURCE_EXHAUSTED, 429, "busy", trailer if export.transport == "grpc" else header
    )


def partial_success(rejected, message="too old"):
    return ExportTraceServiceResponse(
        partial_success={"rejected_spans": rejected, "error_message": message}
    ).SerializeToString()


def account(collector):
    """The span counters once nothing waits, after checking that they add up."""

    def settled():
        metrics = collector.metrics()
        return metrics if metrics["mcp_identity_spans_waiting"] == 0 else None

    metrics = wait_for(settled, "no span to be waiting")
    counts = {end: metrics[f"mcp_identity_spans_{end}_total"] for end in ("delivered", "rejected", "refused")}
    assert sum(counts.values()) == metrics["mcp_identity_spans_received_total"]
    return {end: count for end, count in counts.items() if count}


@dataclass
class Reply:
    """`status` is HTTP's, or its equal for a gRPC code. It is 0 when no answer came."""

    status: int
    message: str = ""
    retry_after: float | None = None
    rejected: int = 0


def _success(body):
    partial = ExportTraceServiceResponse.FromString(body).partial_success
    return Reply(200, partial.error_message, rejected=partial.rejected_spans)


class Sender:
    """`tls` is (authority file, certificate file or None, key file or None)."""

    def __init__(self, collector, transport="grpc", tls=None):
        self._transport = transport
        self._url = collector.http_url.replace("http:", "https:") if tls else collector.http_url
        options = [("grpc.enable_retries", 0), ("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if tls:
            authority, certificate, key = tls
            context.load_verify_locations(authority)
            if certificate:
                context.load_cert_chain(certificate, key)
            credentials = grpc.ssl_channel_credentials(
                *(path and path.read_bytes() for path in (authority, key, certificate))
            )
            self._channel = grpc.secure_channel(collector.grpc_address, credentials, options)
        else:
            self._channel = grpc.insecure_channel(collector.grpc_address, options)
        self._client = httpx.Client(verify=context, trust_env=False, limits=httpx.Limits(max_connections=None))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._channel.close()
        self._client.close()

    def send(self, body, *, signal="traces", compress=False, headers=None, timeout=PATIENCE):
        send = self._send_grpc if self._transport == "grpc" else self._send_http
        return send(body, signal, compress, headers or {}, timeout)

    def _send_grpc(self, body, signal, compress, headers, timeout):
        call = self._channel.unary_unary(f"/opentelemetry.proto.collector.{SERVICES[signal]}/Export")
        compression = grpc.Compression.Gzip if compress else None
        try:
            return _success(call(body, timeout=timeout, metadata=tuple(headers.items()), compression=compression))
        except grpc.RpcError as error:
            status = Status.FromString(dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b""))
            delays = [RetryInfo.FromString(detail.value).retry_delay.ToTimedelta() for detail in status.details]
            return Reply(STATUS_OF.get(error.code().name, 0), error.details(), *(d.total_seconds() for d in delays))

    def _send_http(self, body, signal, compress, headers, timeout):
        headers = {"content-type": "application/x-protobuf", **headers}
        if compress:
            body, headers["content-encoding"] = gzip.compress(body, 1), "gzip"
        try:
            answer = self._client.post(f"{self._url}/v1/{signal}", content=body, headers=headers, timeout=timeout)
        except httpx.TransportError as error:
            return Reply(0, str(error))
        if answer.status_code == 200:
            return _success(answer.content)
        delay = answer.headers.get("retry-after")
        return Reply(answer.status_code, Status.FromString(answer.content).message, delay and float(delay))


def send(collector, body, transport="grpc", **options):
    with Sender(collector, transport) as sender:
        return sender.send(body, **options)
