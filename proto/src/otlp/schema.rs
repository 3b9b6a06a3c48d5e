//! The fields of OTLP's messages, as data for validation, repair and the JSON mapping.

use Kind::*;

/// What a field holds.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "named after protobuf's types")]
pub enum Kind {
    String,
    Bytes,
    /// Bytes of this length, which JSON writes in hex.
    Id(usize),
    Bool,
    /// Holds the last word of each value's name, in the order of their numbers.
    Enum(&'static [&'static str]),
    Int32,
    Sint32,
    Uint32,
    Int64,
    Uint64,
    Fixed32,
    Fixed64,
    Sfixed64,
    Double,
    Nested(&'static Message),
}

/// One field of a message.
pub struct Field {
    /// The protobuf field number.
    pub number: u32,
    /// The key in OTLP/JSON.
    pub name: &'static str,
    /// What it holds.
    pub kind: Kind,
    /// Whether it is a list.
    pub repeated: bool,
}

/// One message type.
pub struct Message {
    /// Its name in the protocol, for errors.
    pub name: &'static str,
    /// Its fields, by rising number.
    pub fields: &'static [Field],
}

impl Message {
    /// The field with this number, unless it is unknown.
    #[inline]
    pub fn field(&self, number: u32) -> Option<&Field> {
        // Most messages number their fields from 1 with no gap.
        self.fields
            .get((number as usize).wrapping_sub(1))
            .filter(|field| field.number == number)
            .or_else(|| self.fields.iter().find(|field| field.number == number))
    }
}

const fn one(number: u32, name: &'static str, kind: Kind) -> Field {
    Field {
        number,
        name,
        kind,
        repeated: false,
    }
}

const fn many(number: u32, name: &'static str, kind: Kind) -> Field {
    Field {
        number,
        name,
        kind,
        repeated: true,
    }
}

macro_rules! message {
    ($vis:vis $id:ident $name:literal: $($field:expr),+ $(,)?) => {
        $vis static $id: Message = Message { name: $name, fields: &[$($field),+] };
    };
}

const SPAN_KINDS: &[&str] = &[
    "UNSPECIFIED",
    "INTERNAL",
    "SERVER",
    "CLIENT",
    "PRODUCER",
    "CONSUMER",
];
const STATUS_CODES: &[&str] = &["UNSET", "OK", "ERROR"];
const TEMPORALITIES: &[&str] = &["UNSPECIFIED", "DELTA", "CUMULATIVE"];
#[rustfmt::skip]
const SEVERITIES: &[&str] = &[
    "UNSPECIFIED",
    "TRACE", "TRACE2", "TRACE3", "TRACE4",
    "DEBUG", "DEBUG2", "DEBUG3", "DEBUG4",
    "INFO", "INFO2", "INFO3", "INFO4",
    "WARN", "WARN2", "WARN3", "WARN4",
    "ERROR", "ERROR2", "ERROR3", "ERROR4",
    "FATAL", "FATAL2", "FATAL3", "FATAL4",
];

message! { pub(super) ANY_VALUE "AnyValue":
    one(1, "stringValue", String),
    one(2, "boolValue", Bool),
    one(3, "intValue", Int64),
    one(4, "doubleValue", Double),
    one(5, "arrayValue", Nested(&ARRAY_VALUE)),
    one(6, "kvlistValue", Nested(&KEY_VALUE_LIST)),
    one(7, "bytesValue", Bytes),
    one(8, "stringValueStrindex", Int32),
}
message! { ARRAY_VALUE "ArrayValue": many(1, "values", Nested(&ANY_VALUE)) }
message! { KEY_VALUE_LIST "KeyValueList": many(1, "values", Nested(&KEY_VALUE)) }
message! { pub(super) KEY_VALUE "KeyValue":
    one(1, "key", String),
    one(2, "value", Nested(&ANY_VALUE)),
    one(3, "keyStrindex", Int32),
}
message! { SCOPE "InstrumentationScope":
    one(1, "name", String),
    one(2, "version", String),
    many(3, "attributes", Nested(&KEY_VALUE)),
    one(4, "droppedAttributesCount", Uint32),
}
message! { ENTITY_REF "EntityRef":
    one(1, "schemaUrl", String),
    one(2, "type", String),
    many(3, "idKeys", String),
    many(4, "descriptionKeys", String),
}
message! { RESOURCE "Resource":
    many(1, "attributes", Nested(&KEY_VALUE)),
    one(2, "droppedAttributesCount", Uint32),
    many(3, "entityRefs", Nested(&ENTITY_REF)),
}
message! { pub(super) TRACES_REQUEST "ExportTraceServiceRequest":
    many(1, "resourceSpans", Nested(&RESOURCE_SPANS)),
}
message! { RESOURCE_SPANS "ResourceSpans":
    one(1, "resource", Nested(&RESOURCE)),
    many(2, "scopeSpans", Nested(&SCOPE_SPANS)),
    one(3, "schemaUrl", String),
}
message! { SCOPE_SPANS "ScopeSpans":
    one(1, "scope", Nested(&SCOPE)),
    many(2, "spans", Nested(&SPAN)),
    one(3, "schemaUrl", String),
}
message! { SPAN "Span":
    one(1, "traceId", Id(16)),
    one(2, "spanId", Id(8)),
    one(3, "traceState", String),
    one(4, "parentSpanId", Id(8)),
    one(5, "name", String),
    one(6, "kind", Enum(SPAN_KINDS)),
    one(7, "startTimeUnixNano", Fixed64),
    one(8, "endTimeUnixNano", Fixed64),
    many(9, "attributes", Nested(&KEY_VALUE)),
    one(10, "droppedAttributesCount", Uint32),
    many(11, "events", Nested(&EVENT)),
    one(12, "droppedEventsCount", Uint32),
    many(13, "links", Nested(&LINK)),
    one(14, "droppedLinksCount", Uint32),
    one(15, "status", Nested(&STATUS)),
    one(16, "flags", Fixed32),
}
message! { EVENT "Span.Event":
    one(1, "timeUnixNano", Fixed64),
    one(2, "name", String),
    many(3, "attributes", Nested(&KEY_VALUE)),
    one(4, "droppedAttributesCount", Uint32),
}
message! { LINK "Span.Link":
    one(1, "traceId", Id(16)),
    one(2, "spanId", Id(8)),
    one(3, "traceState", String),
    many(4, "attributes", Nested(&KEY_VALUE)),
    one(5, "droppedAttributesCount", Uint32),
    one(6, "flags", Fixed32),
}
message! { STATUS "Status": one(2, "message", String), one(3, "code", Enum(STATUS_CODES)) }
message! { pub(super) LOGS_REQUEST "ExportLogsServiceRequest":
    many(1, "resourceLogs", Nested(&RESOURCE_LOGS)),
}
message! { RESOURCE_LOGS "ResourceLogs":
    one(1, "resource", Nested(&RESOURCE)),
    many(2, "scopeLogs", Nested(&SCOPE_LOGS)),
    one(3, "schemaUrl", String),
}
message! { SCOPE_LOGS "ScopeLogs":
    one(1, "scope", Nested(&SCOPE)),
    many(2, "logRecords", Nested(&LOG_RECORD)),
    one(3, "schemaUrl", String),
}
message! { LOG_RECORD "LogRecord":
    one(1, "timeUnixNano", Fixed64),
    one(2, "severityNumber", Enum(SEVERITIES)),
    one(3, "severityText", String),
    one(5, "body", Nested(&ANY_VALUE)),
    many(6, "attributes", Nested(&KEY_VALUE)),
    one(7, "droppedAttributesCount", Uint32),
    one(8, "flags", Fixed32),
    one(9, "traceId", Id(16)),
    one(10, "spanId", Id(8)),
    one(11, "observedTimeUnixNano", Fixed64),
    one(12, "eventName", String),
}
message! { pub(super) METRICS_REQUEST "ExportMetricsServiceRequest":
    many(1, "resourceMetrics", Nested(&RESOURCE_METRICS)),
}
message! { RESOURCE_METRICS "ResourceMetrics":
    one(1, "resource", Nested(&RESOURCE)),
    many(2, "scopeMetrics", Nested(&SCOPE_METRICS)),
    one(3, "schemaUrl", String),
}
message! { SCOPE_METRICS "ScopeMetrics":
    one(1, "scope", Nested(&SCOPE)),
    many(2, "metrics", Nested(&METRIC)),
    one(3, "schemaUrl", String),
}
message! { METRIC "Metric":
    one(1, "name", String),
    one(2, "description", String),
    one(3, "unit", String),
    one(5, "gauge", Nested(&GAUGE)),
    one(7, "sum", Nested(&SUM)),
    one(9, "histogram", Nested(&HISTOGRAM)),
    one(10, "exponentialHistogram", Nested(&EXPONENTIAL)),
    one(11, "summary", Nested(&SUMMARY)),
    many(12, "metadata", Nested(&KEY_VALUE)),
}
message! { GAUGE "Gauge": many(1, "dataPoints", Nested(&NUMBER_POINT)) }
message! { SUM "Sum":
    many(1, "dataPoints", Nested(&NUMBER_POINT)),
    one(2, "aggregationTemporality", Enum(TEMPORALITIES)),
    one(3, "isMonotonic", Bool),
}
message! { HISTOGRAM "Histogram":
    many(1, "dataPoints", Nested(&HISTOGRAM_POINT)),
    one(2, "aggregationTemporality", Enum(TEMPORALITIES)),
}
message! { EXPONENTIAL "ExponentialHistogram":
    many(1, "dataPoints", Nested(&EXPONENTIAL_POINT)),
    one(2, "aggregationTemporality", Enum(TEMPORALITIES)),
}
message! { SUMMARY "Summary": many(1, "dataPoints", Nested(&SUMMARY_POINT)) }
message! { NUMBER_POINT "NumberDataPoint":
    one(2, "startTimeUnixNano", Fixed64),
    one(3, "timeUnixNano", Fixed64),
    one(4, "asDouble", Double),
    many(5, "exemplars", Nested(&EXEMPLAR)),
    one(6, "asInt", Sfixed64),
    many(7, "attributes", Nested(&KEY_VALUE)),
    one(8, "flags", Uint32),
}
message! { HISTOGRAM_POINT "HistogramDataPoint":
    one(2, "startTimeUnixNano", Fixed64),
    one(3, "timeUnixNano", Fixed64),
    one(4, "count", Fixed64),
    one(5, "sum", Double),
    many(6, "bucketCounts", Fixed64),
    many(7, "explicitBounds", Double),
    many(8, "exemplars", Nested(&EXEMPLAR)),
    many(9, "attributes", Nested(&KEY_VALUE)),
    one(10, "flags", Uint32),
    one(11, "min", Double),
    one(12, "max", Double),
}
message! { EXPONENTIAL_POINT "ExponentialHistogramDataPoint":
    many(1, "attributes", Nested(&KEY_VALUE)),
    one(2, "startTimeUnixNano", Fixed64),
    one(3, "timeUnixNano", Fixed64),
    one(4, "count", Fixed64),
    one(5, "sum", Double),
    one(6, "scale", Sint32),
    one(7, "zeroCount", Fixed64),
    one(8, "positive", Nested(&BUCKETS)),
    one(9, "negative", Nested(&BUCKETS)),
    one(10, "flags", Uint32),
    many(11, "exemplars", Nested(&EXEMPLAR)),
    one(12, "min", Double),
    one(13, "max", Double),
    one(14, "zeroThreshold", Double),
}
message! { BUCKETS "Buckets": one(1, "offset", Sint32), many(2, "bucketCounts", Uint64) }
message! { SUMMARY_POINT "SummaryDataPoint":
    one(2, "startTimeUnixNano", Fixed64),
    one(3, "timeUnixNano", Fixed64),
    one(4, "count", Fixed64),
    one(5, "sum", Double),
    many(6, "quantileValues", Nested(&QUANTILE)),
    many(7, "attributes", Nested(&KEY_VALUE)),
    one(8, "flags", Uint32),
}
message! { QUANTILE "ValueAtQuantile": one(1, "quantile", Double), one(2, "value", Double) }
message! { EXEMPLAR "Exemplar":
    one(2, "timeUnixNano", Fixed64),
    one(3, "asDouble", Double),
    one(4, "spanId", Id(8)),
    one(5, "traceId", Id(16)),
    one(6, "asInt", Sfixed64),
    many(7, "filteredAttributes", Nested(&KEY_VALUE)),
}
