//! Random export requests, and prost's reading of them.

use mcp_identity_proto::otlp::Signal;
use mcp_identity_proto::otlp::schema::{Kind, Message};
use mcp_identity_proto::otlp::wire::{self, Value};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use proptest::prelude::*;
use prost::Message as _;

const TEXTS: [&str; 6] = ["", "a", "service.name", "客户端 \"\\\n", "\u{10ffff}", "?"];
const NUMBERS: [u64; 7] = [0, 1, 127, 128, 1 << 31, i64::MAX as u64, u64::MAX];
const DOUBLES: [f64; 6] = [0.0, -1.5, 0.1, 1e300, f64::INFINITY, f64::NEG_INFINITY];

/// What prost writes after reading `bytes`, which is the same for all spellings of one request.
pub fn canonical(signal: Signal, bytes: &[u8]) -> Option<Vec<u8>> {
    Some(match signal {
        Signal::Traces => ExportTraceServiceRequest::decode(bytes)
            .ok()?
            .encode_to_vec(),
        Signal::Logs => ExportLogsServiceRequest::decode(bytes)
            .ok()?
            .encode_to_vec(),
        Signal::Metrics => ExportMetricsServiceRequest::decode(bytes)
            .ok()?
            .encode_to_vec(),
    })
}

/// A valid request of any signal. Lists of numbers are not packed, and some fields are unknown.
pub fn request() -> impl Strategy<Value = (Signal, Vec<u8>)> {
    (0..3usize, any::<u64>()).prop_map(|(signal, seed)| {
        let (signal, mut out) = (Signal::ALL[signal], Vec::new());
        fill(
            signal.request(),
            &mut fastrand::Rng::with_seed(seed),
            0,
            &mut out,
        );
        (signal, out)
    })
}

fn fill(message: &Message, random: &mut fastrand::Rng, depth: usize, out: &mut Vec<u8>) {
    let mut fields: Vec<_> = message.fields.iter().collect();
    match message.name {
        "AnyValue" => fields = Vec::from_iter(random.choice(fields)),
        _ => {
            // One of each `oneof`.
            let data = random.choice([5, 7, 9, 10, 11]);
            let is_data = |number| message.name == "Metric" && (5..12).contains(&number);
            fields.retain(|field| !is_data(field.number) || Some(field.number) == data);
            let spare = if random.bool() { "asInt" } else { "asDouble" };
            fields.retain(|field| field.name != spare);
            random.shuffle(&mut fields);
        }
    }
    for field in fields {
        let most = if depth > 7 {
            0
        } else {
            1 + usize::from(field.repeated)
        };
        for _ in 0..random.usize(usize::from(depth < 3 && field.repeated)..=most) {
            let number = random.choice(NUMBERS).unwrap();
            let id = [random.u8(..); 16];
            let value = match field.kind {
                Kind::Nested(nested) => {
                    wire::put_nested(out, field.number, |out| {
                        fill(nested, random, depth + 1, out)
                    });
                    continue;
                }
                Kind::String => Value::Bytes(random.choice(TEXTS).unwrap().as_bytes()),
                Kind::Bytes => Value::Bytes(&id[..random.usize(..5)]),
                Kind::Id(length) => Value::Bytes(&id[..length]),
                Kind::Double => Value::Fixed64(random.choice(DOUBLES).unwrap().to_bits()),
                Kind::Fixed64 | Kind::Sfixed64 => Value::Fixed64(number),
                Kind::Fixed32 => Value::Fixed32(number as u32),
                _ => Value::Varint(number),
            };
            wire::put(out, field.number, value);
        }
    }
    if random.u8(..) < 30 {
        wire::put(out, 1000, Value::Bytes(b"\xff unknown"));
    }
}
