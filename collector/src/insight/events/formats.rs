//! Events as JSON lines and as OTLP log records.

use std::io::Write;

use jiff::Timestamp;
use mcp_identity_proto::otlp::attribute::{self, Value};
use mcp_identity_proto::otlp::request::{CONTENTS, DESCRIPTION, RESOURCES};
use mcp_identity_proto::otlp::wire::{self, Value as Wire};
use serde::Serialize;

use super::fields::{Field, Fields};
use crate::call::SpanLink;

/// The fields that the collector gives every event.
pub struct Heading<'a> {
    pub event: &'static str,
    pub unix_nanos: u64,
    pub link: &'a SpanLink,
}

/// A buffer of events, or of fields that are waiting to be part of one.
pub trait Format: Fields + Default {
    fn bytes(&mut self) -> &mut Vec<u8>;

    /// Appends an event, whose other fields `fields` appends.
    fn event(&mut self, heading: &Heading<'_>, fields: impl FnOnce(&mut Self));
}

#[derive(Default)]
pub struct JsonLines(pub Vec<u8>);

impl JsonLines {
    fn json(&mut self, value: impl Serialize) {
        // Neither a vector nor these types can fail.
        let _ = serde_json::to_writer(&mut self.0, &value);
    }

    fn hex(&mut self, name: &'static str, id: &[u8]) {
        let digits = &mut [0; 32][..2 * id.len()];
        if hex::encode_to_slice(id, digits).is_ok() {
            self.maybe(name, str::from_utf8(digits).ok().map(Field::Text));
        }
    }
}

impl Fields for JsonLines {
    fn put(&mut self, name: &'static str, value: Field<'_>) {
        for part in [",\"", name, "\":"] {
            self.0.extend_from_slice(part.as_bytes());
        }
        match value {
            Field::Text(text) => self.json(text),
            Field::Texts(texts) => self.json(texts),
            Field::Bool(flag) => self.json(flag),
            Field::Int(number) => self.json(number),
            Field::Number(number) => self.json(number),
        }
    }

    fn put_named(&mut self, name: &str, text: &str) {
        self.0.push(b',');
        self.json(name);
        self.0.push(b':');
        self.json(text);
    }
}

impl Format for JsonLines {
    fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }

    fn event(&mut self, heading: &Heading<'_>, fields: impl FnOnce(&mut Self)) {
        let time = Timestamp::from_nanosecond(heading.unix_nanos.into()).unwrap_or_default();
        let event = heading.event;
        let _ = write!(self.0, r#"{{"event":"{event}","time":"{time:.6}""#);
        self.hex("trace_id", &heading.link.trace_id);
        self.hex("span_id", &heading.link.span_id);
        fields(self);
        self.0.extend_from_slice(b"}\n");
    }
}

/// The numbers of `LogRecord`'s fields.
mod log_record {
    pub const TIME: u32 = 1;
    pub const SEVERITY: u32 = 2;
    pub const BODY: u32 = 5;
    pub const ATTRIBUTES: u32 = 6;
    pub const TRACE_ID: u32 = 9;
    pub const SPAN_ID: u32 = 10;
    pub const EVENT_NAME: u32 = 12;
}

const SEVERITY_INFO: u64 = 9;
/// A resource's attributes, a scope's name and an `AnyValue`'s string all have this number.
const FIRST_FIELD: u32 = 1;
const SENDER: &str = "mcp-identity";

#[derive(Default)]
pub struct LogRecords(Vec<u8>);

impl LogRecords {
    /// An `ExportLogsServiceRequest`, or nothing when there are no records.
    pub fn into_request(self) -> Vec<u8> {
        let mut request = Vec::new();
        if self.0.is_empty() {
            return request;
        }
        wire::put_nested(&mut request, RESOURCES, |out| {
            wire::put_nested(out, DESCRIPTION, |out| {
                attribute::put(out, FIRST_FIELD, b"service.name", &Value::text(SENDER));
            });
            wire::put_nested(out, CONTENTS, |out| {
                put_wrapped_text(out, DESCRIPTION, SENDER);
                out.extend_from_slice(&self.0);
            });
        });
        request
    }

    fn attribute(&mut self, name: &str, value: &Value<'_>) {
        attribute::put(&mut self.0, log_record::ATTRIBUTES, name.as_bytes(), value);
    }
}

fn put_wrapped_text(out: &mut Vec<u8>, number: u32, text: &str) {
    wire::put_header(out, number, wire::field_size(text.len()));
    wire::put(out, FIRST_FIELD, Wire::Bytes(text.as_bytes()));
}

impl Fields for LogRecords {
    fn put(&mut self, name: &'static str, value: Field<'_>) {
        let value = match value {
            Field::Text(text) => Value::text(text),
            Field::Texts(texts) => Value::List(texts.iter().copied().map(Value::text).collect()),
            Field::Bool(flag) => Value::Bool(flag),
            Field::Int(number) => Value::Int(number),
            Field::Number(number) => Value::Double(number),
        };
        self.attribute(name, &value);
    }

    fn put_named(&mut self, name: &str, text: &str) {
        self.attribute(name, &Value::text(text));
    }
}

impl Format for LogRecords {
    fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }

    fn event(&mut self, heading: &Heading<'_>, fields: impl FnOnce(&mut Self)) {
        wire::put_nested(&mut self.0, CONTENTS, |out| {
            for (number, value) in [
                (log_record::TIME, Wire::Fixed64(heading.unix_nanos)),
                (log_record::SEVERITY, Wire::Varint(SEVERITY_INFO)),
                (log_record::TRACE_ID, Wire::Bytes(&heading.link.trace_id)),
                (log_record::SPAN_ID, Wire::Bytes(&heading.link.span_id)),
                (
                    log_record::EVENT_NAME,
                    Wire::Bytes(heading.event.as_bytes()),
                ),
            ] {
                wire::put(out, number, value);
            }
            // Many backends show only the body and index only attributes.
            put_wrapped_text(out, log_record::BODY, heading.event);
            let mut record = Self(std::mem::take(out));
            record.put("event", Field::Text(heading.event));
            fields(&mut record);
            *out = record.0;
        });
    }
}
