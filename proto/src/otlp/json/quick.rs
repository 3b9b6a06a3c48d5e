//! Reads the OTLP/JSON that exporters really write, several times faster than `decode` can.
//!
//! It gives up on anything unusual, such as a null or an unknown key, and never explains an error.
//! What it does accept gives the same bytes as `decode`.

use serde_json::value::RawValue;

use super::cursor::Cursor;
use super::scalar;
use crate::otlp::attribute::{self, Value};
use crate::otlp::schema::{Field, KEY_VALUE, Kind, Message};
use crate::otlp::validate::MAX_DEPTH;
use crate::otlp::wire;

/// Appends the protobuf form of `json` to `out`, or returns `false` and appends nothing.
pub(super) fn read(message: &Message, json: &[u8], out: &mut Vec<u8>) -> bool {
    let before = out.len();
    let mut reader = Cursor(json);
    let whole = members(message, &mut reader, 1, out).is_some() && reader.peek().is_none();
    if !whole {
        out.truncate(before);
    }
    whole
}

fn members(message: &Message, json: &mut Cursor, depth: usize, out: &mut Vec<u8>) -> Option<()> {
    (depth < MAX_DEPTH / 2).then_some(())?;
    json.sequence(b'{', b'}', |json| {
        let key = json.string()?;
        let field = (message.fields.iter()).find(|field| field.name.as_bytes() == &*key)?;
        json.eat(b':').then_some(())?;
        match field.repeated {
            true => json.sequence(b'[', b']', |json| value(field, json, depth, out)),
            false => value(field, json, depth, out),
        }
    })
}

#[inline(always)]
fn value(field: &Field, json: &mut Cursor, depth: usize, out: &mut Vec<u8>) -> Option<()> {
    match field.kind {
        Kind::Nested(message) => {
            if std::ptr::eq(message, &KEY_VALUE)
                && let Some(rest) = text_attribute(field, Cursor(json.0), out)
            {
                *json = rest;
                return Some(());
            }
            wire::put_nested(out, field.number, |out| {
                members(message, json, depth + 1, out)
            })
        }
        Kind::String => {
            wire::put(out, field.number, wire::Value::Bytes(&json.string()?));
            Some(())
        }
        _ => {
            let mut tokens = serde_json::Deserializer::from_slice(json.0).into_iter();
            let token: &RawValue = tokens.next()?.ok()?;
            json.0 = &json.0[tokens.byte_offset()..];
            (token.get() != "null").then_some(())?;
            scalar::put(out, field, token.get())
        }
    }
}

/// Nine tenths of a request are attributes of just this form.
#[inline(always)]
fn text_attribute<'a>(
    field: &Field,
    mut json: Cursor<'a>,
    out: &mut Vec<u8>,
) -> Option<Cursor<'a>> {
    json.0 = json.0.strip_prefix(br#"{"key":"#)?;
    let key = json.string()?;
    json.0 = json.0.strip_prefix(br#","value":{"stringValue":"#)?;
    let text = json.string()?;
    json.0 = json.0.strip_prefix(b"}}")?;
    attribute::put(out, field.number, &key, &Value::Text(text));
    Some(json)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::otlp::json::decode::read_any_spelling;
    use crate::otlp::schema::TRACES_REQUEST;

    const REQUEST: &[u8] = br#"{"resourceSpans":[{"resource":{},"scopeSpans":[{"spans":[{
        "spanId":"00000000000000aB", "name" : "a\n\ud800", "kind":2,"startTimeUnixNano":"17","attributes":[
        {"key":"a","value":{"stringValue":"b\"c"}},{"key":"","value":{"stringValue":""}},
        {"key":"d","value":{"arrayValue":{"values":[{"intValue":-5},{"boolValue":true},{"doubleValue":1e3}]}}}
    ]}]}]}]}"#;

    /// Whether the quick reader took `json`.
    fn agrees(json: &[u8]) -> bool {
        let (mut quick, mut thorough) = (Vec::new(), Vec::new());
        let taken = read(&TRACES_REQUEST, json, &mut quick);
        if taken {
            read_any_spelling(&TRACES_REQUEST, json, &mut thorough).unwrap();
        }
        assert_eq!(quick, thorough, "{}", json.escape_ascii());
        taken
    }

    #[test]
    fn a_usual_request_is_taken() {
        assert!(agrees(REQUEST));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 5000,
            rng_seed: prop::test_runner::RngSeed::Fixed(6),
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_never_differs_from_the_thorough_reader(
            at in 0..REQUEST.len() - 4,
            removed in 0..4usize,
            inserted in r#"(null|[ ,:{}\[\]"\\0e.é-]){0,3}"#,
        ) {
            agrees(&[&REQUEST[..at], inserted.as_bytes(), &REQUEST[at + removed..]].concat());
        }
    }
}
