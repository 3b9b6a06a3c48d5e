//! Checks a request against the schema, and repairs its text.
//!
//! Requests are merged before they go on, so one that a backend cannot decode must be caught here,
//! where only its own sender pays for it.

use super::attribute::short_text_pair;
use super::schema::{KEY_VALUE, Kind, Message};
use super::wire::{self, Value};

/// How deep messages may nest. Protobuf libraries stop at 100.
pub const MAX_DEPTH: usize = 64;

/// Why a request is not OTLP. It never quotes the request.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    /// The named message is not protobuf.
    #[error("{0} is truncated or is not protobuf")]
    Malformed(&'static str),
    /// The named message's field has another wire type than the schema's.
    #[error("{0}.{1} has the wrong type")]
    WrongType(&'static str, &'static str),
    /// Messages nest past [`MAX_DEPTH`].
    #[error("messages nest more than {MAX_DEPTH} deep")]
    TooDeep,
}

/// Checks the structure of `bytes`, and counts its strings that are not UTF-8.
pub fn validate(message: &Message, bytes: &[u8]) -> Result<u64, Invalid> {
    validate_at(message, bytes, 1)
}

fn validate_at(message: &Message, mut bytes: &[u8], depth: usize) -> Result<u64, Invalid> {
    if depth > MAX_DEPTH {
        return Err(Invalid::TooDeep);
    }
    let mut bad_strings = 0;
    while !bytes.is_empty() {
        let from_here = bytes;
        let field = wire::read_field(&mut bytes).map_err(|_| Invalid::Malformed(message.name))?;
        let Some(known) = message.field(field.number) else {
            continue;
        };
        match (known.kind, field.value) {
            (Kind::Nested(nested), Value::Bytes(child)) => {
                let is_attribute = std::ptr::eq(nested, &KEY_VALUE) && depth + 2 <= MAX_DEPTH;
                match is_attribute
                    .then(|| past_plain_attributes(from_here))
                    .flatten()
                {
                    Some(rest) => bytes = rest,
                    None => bad_strings += validate_at(nested, child, depth + 1)?,
                }
            }
            (Kind::String, Value::Bytes(text)) => {
                bad_strings += u64::from(str::from_utf8(text).is_err());
            }
            (kind, value) if holds(kind, value) => {}
            (kind, Value::Bytes(packed))
                if known.repeated && unpack(kind, packed).all(|item| item.is_ok()) => {}
            _ => return Err(Invalid::WrongType(message.name, known.name)),
        }
    }
    Ok(bad_strings)
}

/// Most of any request is runs of short ASCII attributes. Their tags and lengths are ASCII too, so
/// one check serves a whole run. Gives what follows the run that `bytes` starts with.
#[inline(always)]
fn past_plain_attributes(bytes: &[u8]) -> Option<&[u8]> {
    /// Bounds what is checked in vain for each attribute of a run that is not all ASCII.
    const LONGEST_RUN: usize = 16;
    let mut rest = bytes;
    for _ in 0..LONGEST_RUN {
        if let [tag @ ..0x80, length @ ..0x80, after @ ..] = rest
            && *tag == bytes[0]
            && let Some((attribute, after)) = after.split_at_checked(usize::from(*length))
            && short_text_pair(attribute).is_some()
        {
            rest = after;
        } else {
            break;
        }
    }
    let run = &bytes[..bytes.len() - rest.len()];
    (!run.is_empty() && run.is_ascii()).then_some(rest)
}

fn holds(kind: Kind, value: Value<'_>) -> bool {
    match kind {
        Kind::String | Kind::Bytes | Kind::Id(_) | Kind::Nested(_) => {
            matches!(value, Value::Bytes(_))
        }
        Kind::Fixed64 | Kind::Sfixed64 | Kind::Double => matches!(value, Value::Fixed64(_)),
        Kind::Fixed32 => matches!(value, Value::Fixed32(_)),
        _ => matches!(value, Value::Varint(_)),
    }
}

/// The numbers of a packed list. OTLP packs only varints and eight-byte numbers.
pub(super) fn unpack(
    kind: Kind,
    mut packed: &[u8],
) -> impl Iterator<Item = Result<Value<'_>, wire::Malformed>> {
    std::iter::from_fn(move || {
        (!packed.is_empty()).then(|| match kind {
            Kind::Fixed64 | Kind::Double => {
                wire::read_array(&mut packed).map(|bytes| Value::Fixed64(u64::from_le_bytes(bytes)))
            }
            _ => wire::read_varint(&mut packed).map(Value::Varint),
        })
    })
}

/// Copies a validated message to `out` with U+FFFD in place of each invalid UTF-8 sequence.
pub fn repair(message: &Message, bytes: &[u8], out: &mut Vec<u8>) {
    for field in wire::fields(bytes) {
        match (
            message.field(field.number).map(|known| known.kind),
            field.value,
        ) {
            (Some(Kind::Nested(nested)), Value::Bytes(child))
                if validate(nested, child) != Ok(0) =>
            {
                wire::put_nested(out, field.number, |out| repair(nested, child, out));
            }
            (Some(Kind::String), Value::Bytes(text)) if str::from_utf8(text).is_err() => {
                let repaired = String::from_utf8_lossy(text);
                wire::put(out, field.number, Value::Bytes(repaired.as_bytes()));
            }
            _ => out.extend_from_slice(field.raw),
        }
    }
}
