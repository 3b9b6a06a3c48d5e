//! Attributes (`KeyValue` messages), read in place and written directly.

use std::borrow::Cow;

use super::wire::{self, Value as Wire};

const KEY: u32 = 1;
const VALUE: u32 = 2;
const STRING: u32 = 1;
const BOOL: u32 = 2;
const INT: u32 = 3;
const DOUBLE: u32 = 4;
const ARRAY: u32 = 5;
const ITEM: u32 = 1;

/// An attribute's value. Text is bytes, since senders do send invalid UTF-8.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    /// A string.
    Text(Cow<'a, [u8]>),
    /// A boolean.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A floating-point number.
    Double(f64),
    /// An array that was read from the record or built here.
    List(Vec<Value<'a>>),
    /// An encoded `AnyValue` of any other kind, left as it came.
    Encoded(&'a [u8]),
}

impl<'a> Value<'a> {
    /// Borrows `text`.
    pub fn text(text: &'a str) -> Self {
        Self::Text(Cow::Borrowed(text.as_bytes()))
    }

    /// The bytes of a string.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The strings of an array.
    pub fn texts(&self) -> Option<impl Iterator<Item = &[u8]>> {
        let (built, encoded) = match self {
            Self::List(items) => (&items[..], None),
            Self::Encoded(any) => (&[][..], Some(items_of(any)?)),
            _ => return None,
        };
        Some(
            built
                .iter()
                .filter_map(Self::as_bytes)
                .chain(encoded.into_iter().flatten()),
        )
    }

    fn read(any: &'a [u8]) -> Self {
        match wire::fields(any)
            .last()
            .map(|field| (field.number, field.value))
        {
            Some((STRING, Wire::Bytes(text))) => Self::Text(Cow::Borrowed(text)),
            Some((BOOL, Wire::Varint(flag))) => Self::Bool(flag != 0),
            Some((INT, Wire::Varint(number))) => Self::Int(number as i64),
            _ => Self::Encoded(any),
        }
    }

    /// Appends the value as an `AnyValue`.
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Text(text) => wire::put(out, STRING, Wire::Bytes(text)),
            Self::Bool(flag) => wire::put(out, BOOL, Wire::Varint(u64::from(*flag))),
            Self::Int(number) => wire::put(out, INT, Wire::Varint(*number as u64)),
            Self::Double(number) => wire::put(out, DOUBLE, Wire::Fixed64(number.to_bits())),
            Self::List(items) => wire::put_nested(out, ARRAY, |out| {
                for item in items {
                    wire::put_nested(out, ITEM, |out| item.write(out));
                }
            }),
            Self::Encoded(any) => out.extend_from_slice(any),
        }
    }
}

/// The key and text of an attribute that is exactly a key and a string, with one-byte lengths.
#[inline(always)]
pub(super) fn short_text_pair(attribute: &[u8]) -> Option<(&[u8], &[u8])> {
    let [0x0a, key_length @ ..0x80, rest @ ..] = attribute else {
        return None;
    };
    let (key, rest) = rest.split_at_checked(usize::from(*key_length))?;
    let [0x12, outer @ ..0x80, 0x0a, inner, text @ ..] = rest else {
        return None;
    };
    (usize::from(*inner) == text.len() && usize::from(*outer) == text.len() + 2)
        .then_some((key, text))
}

/// An attribute as two slices, which is all that most readers need and is cheap to pass around.
#[derive(Clone, Copy, Debug)]
pub struct Pair<'a> {
    /// The attribute's name.
    pub key: &'a [u8],
    /// A string's bytes, or else the encoded `AnyValue`.
    bytes: &'a [u8],
    is_text: bool,
}

impl<'a> Pair<'a> {
    /// Reads a validated attribute.
    #[inline(always)]
    pub fn read(attribute: &'a [u8]) -> Self {
        if let Some((key, text)) = short_text_pair(attribute) {
            return Self::of_text(key, text);
        }
        let (mut key, mut any): (&[u8], &[u8]) = Default::default();
        for field in wire::fields(attribute) {
            match (field.number, field.value) {
                (KEY, Wire::Bytes(bytes)) => key = bytes,
                (VALUE, Wire::Bytes(bytes)) => any = bytes,
                _ => {}
            }
        }
        Self::new(key, any)
    }

    /// An attribute whose value is the encoded `AnyValue` in `any`.
    #[inline(always)]
    pub fn new(key: &'a [u8], any: &'a [u8]) -> Self {
        let text = text_of(any);
        Self {
            key,
            bytes: text.unwrap_or(any),
            is_text: text.is_some(),
        }
    }

    /// An attribute whose value is a string.
    #[inline(always)]
    pub fn of_text(key: &'a [u8], text: &'a [u8]) -> Self {
        Self {
            key,
            bytes: text,
            is_text: true,
        }
    }

    /// The bytes of a string.
    #[inline(always)]
    pub fn text(self) -> Option<&'a [u8]> {
        self.is_text.then_some(self.bytes)
    }

    /// The strings of an array.
    pub fn texts(self) -> Option<impl Iterator<Item = &'a [u8]>> {
        items_of(Some(self.bytes).filter(|_| !self.is_text)?)
    }

    /// The value of an integer.
    pub fn integer(self) -> Option<i64> {
        match self.value() {
            Value::Int(number) => Some(number),
            _ => None,
        }
    }

    /// The value, of whichever type.
    pub fn value(self) -> Value<'a> {
        self.text()
            .map_or_else(|| Value::read(self.bytes), |text| Value::Text(text.into()))
    }

    /// Appends the attribute as field `number` of its message.
    pub fn put(self, out: &mut Vec<u8>, number: u32) {
        match self.text() {
            Some(text) => put_text(out, number, self.key, text),
            None => put(out, number, self.key, &Value::Encoded(self.bytes)),
        }
    }
}

fn text_of(any: &[u8]) -> Option<&[u8]> {
    match wire::fields(any).last()? {
        wire::Field {
            number: STRING,
            value: Wire::Bytes(text),
            ..
        } => Some(text),
        _ => None,
    }
}

fn items_of(any: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let array = wire::children(any, ARRAY).last()?;
    Some(wire::children(array, ITEM).filter_map(text_of))
}

/// The key and value of a validated attribute.
#[inline]
pub fn read(attribute: &[u8]) -> (&[u8], Value<'_>) {
    let pair = Pair::read(attribute);
    (pair.key, pair.value())
}

/// Appends an attribute as field `number` of its message.
#[inline]
pub fn put(out: &mut Vec<u8>, number: u32, key: &[u8], value: &Value<'_>) {
    if let Value::Text(text) = value {
        return put_text(out, number, key, text);
    }
    wire::put_nested(out, number, |out| {
        wire::put(out, KEY, Wire::Bytes(key));
        wire::put_nested(out, VALUE, |out| value.write(out));
    });
}

/// Appends an attribute whose value is a string.
#[inline]
pub fn put_text(out: &mut Vec<u8>, number: u32, key: &[u8], text: &[u8]) {
    let any = wire::field_size(text.len());
    wire::put_header(
        out,
        number,
        wire::field_size(key.len()) + wire::field_size(any),
    );
    if key.len() < 0x80 && any < 0x80 {
        out.extend_from_slice(&[0x0a, key.len() as u8]);
        out.extend_from_slice(key);
        out.extend_from_slice(&[0x12, any as u8, 0x0a, text.len() as u8]);
    } else {
        wire::put(out, KEY, Wire::Bytes(key));
        wire::put_header(out, VALUE, any);
        wire::put_header(out, STRING, text.len());
    }
    out.extend_from_slice(text);
}
