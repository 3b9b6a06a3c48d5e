"""OTLP/JSON by way of Google's protobuf library, as a reference for the collector's own mapping."""

import base64

from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

REQUESTS = {
    "traces": ExportTraceServiceRequest,
    "logs": ExportLogsServiceRequest,
    "metrics": ExportMetricsServiceRequest,
}
IDS = {"traceId", "spanId", "parentSpanId"}


def _with_ids(value, convert):
    if isinstance(value, dict):
        return {key: convert(item) if key in IDS else _with_ids(item, convert) for key, item in value.items()}
    return [_with_ids(item, convert) for item in value] if isinstance(value, list) else value


def to_json(message):
    document = json_format.MessageToDict(message, use_integers_for_enums=True)
    return _with_ids(document, lambda text: base64.b64decode(text).hex())


def from_json(signal, document):
    document = _with_ids(document, lambda text: base64.b64encode(bytes.fromhex(text)).decode())
    return json_format.ParseDict(document, REQUESTS[signal]())
