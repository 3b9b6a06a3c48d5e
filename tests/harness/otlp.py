"""Reads OTLP trace requests into plain spans, even when a string in them is not UTF-8."""

import json
from dataclasses import dataclass, field

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2


def _lenient_request_type():
    """ExportTraceServiceRequest with each string field declared as bytes, so that parsing never checks UTF-8."""
    pool, added = descriptor_pool.DescriptorPool(), set()

    def relax(messages):
        for message in messages:
            relax(message.nested_type)
            for member in message.field:
                if member.type == member.TYPE_STRING:
                    member.type = member.TYPE_BYTES

    def add(file):
        if file.name not in added:
            added.add(file.name)
            for dependency in file.dependencies:
                add(dependency)
            copy = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
            relax(copy.message_type)
            pool.Add(copy)

    add(trace_service_pb2.DESCRIPTOR)
    name = trace_service_pb2.ExportTraceServiceRequest.DESCRIPTOR.full_name
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


_LenientRequest = _lenient_request_type()


def _text(raw):
    # An invalid byte stays visible, as a lone surrogate.
    return raw.decode(errors="surrogateescape")


def _value(value):
    match value.WhichOneof("value"):
        case None:
            return None
        case "string_value":
            return _text(value.string_value)
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case kind:
            return getattr(value, kind)


def _attributes(pairs):
    return {_text(pair.key): _value(pair.value) for pair in pairs}


@dataclass
class Span:
    """Ids are hex. `keys` lists attribute names as sent, repeats included; `proto` has strings as bytes."""

    name: str
    trace_id: str
    span_id: str
    parent_id: str
    attributes: dict
    keys: list
    resource: dict = field(repr=False)
    events: list = field(repr=False)
    proto: object = field(repr=False)

    @property
    def record(self):
        """The filter's record, on a span that came straight from Envoy; else None."""
        text = self.attributes.get("mcp.record")
        return None if text is None else json.loads(text)

    @property
    def is_upstream(self):
        """Whether this is the second span that spawn_upstream_span adds."""
        return self.name.startswith("router ") and self.name.endswith(" egress")


def read_spans(body):
    return [
        Span(
            name=_text(span.name),
            trace_id=span.trace_id.hex(),
            span_id=span.span_id.hex(),
            parent_id=span.parent_span_id.hex(),
            attributes=_attributes(span.attributes),
            keys=[_text(pair.key) for pair in span.attributes],
            resource=_attributes(resource.resource.attributes),
            events=[(_text(event.name), _attributes(event.attributes)) for event in span.events],
            proto=span,
        )
        for resource in _LenientRequest.FromString(body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]
