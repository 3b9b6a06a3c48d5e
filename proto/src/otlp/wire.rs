//! Protobuf fields as borrowed slices.

use prost::encoding::{encode_varint, encoded_len_varint};

/// The bytes are not protobuf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a field is truncated or is not protobuf")]
pub struct Malformed;

/// A field's value, by wire type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// An integer, boolean or enum.
    Varint(u64),
    /// Eight bytes.
    Fixed64(u64),
    /// Four bytes.
    Fixed32(u32),
    /// A string, bytes, a message or a packed list.
    Bytes(&'a [u8]),
    /// A proto2 group. OTLP has none, but an unknown field may be one.
    Group,
}

/// One field of a message.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    /// The field number.
    pub number: u32,
    /// The decoded value.
    pub value: Value<'a>,
    /// The field as it was sent, with its tag, ready to be copied.
    pub raw: &'a [u8],
}

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const BYTES: u64 = 2;
const START_GROUP: u64 = 3;
const END_GROUP: u64 = 4;
const FIXED32: u64 = 5;
const MAX_GROUP_DEPTH: usize = 16;

/// Takes the next field off the front of `input`.
#[inline(always)]
pub fn read_field<'a>(input: &mut &'a [u8]) -> Result<Field<'a>, Malformed> {
    let start = *input;
    let tag = read_tag(input)?;
    let value = read_value(tag, input, 0)?;
    Ok(Field {
        number: (tag >> 3) as u32,
        value,
        raw: &start[..start.len() - input.len()],
    })
}

/// The fields of a message that has been validated. On other bytes it stops at the first fault.
#[inline]
pub fn fields(message: &[u8]) -> Fields<'_> {
    Fields(message)
}

/// See [`fields`]. It is a type of its own so that `next` is inlined into the hot loops.
#[derive(Clone)]
pub struct Fields<'a>(&'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Field<'a>> {
        read_field(&mut self.0).ok()
    }
}

/// The contents of every length-delimited field with this number.
#[inline]
pub fn children(message: &[u8], number: u32) -> Children<'_> {
    Children(Fields(message), number)
}

/// See [`children`].
#[derive(Clone)]
pub struct Children<'a>(Fields<'a>, u32);

impl<'a> Iterator for Children<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        loop {
            let field = self.0.next()?;
            match field.value {
                Value::Bytes(child) if field.number == self.1 => return Some(child),
                _ => {}
            }
        }
    }
}

#[inline(always)]
fn read_tag(input: &mut &[u8]) -> Result<u64, Malformed> {
    let tag = read_varint(input)?;
    (8..=u64::from(u32::MAX))
        .contains(&tag)
        .then_some(tag)
        .ok_or(Malformed)
}

#[inline(always)]
fn read_value<'a>(tag: u64, input: &mut &'a [u8], depth: usize) -> Result<Value<'a>, Malformed> {
    // Nearly every field is of this type, and a branch is cheaper than the jump table of the rest.
    if tag & 7 == BYTES {
        let length = usize::try_from(read_varint(input)?).map_err(|_| Malformed)?;
        return Ok(Value::Bytes(input.split_off(..length).ok_or(Malformed)?));
    }
    std::hint::cold_path();
    Ok(match tag & 7 {
        VARINT => Value::Varint(read_varint(input)?),
        FIXED64 => Value::Fixed64(u64::from_le_bytes(read_array(input)?)),
        FIXED32 => Value::Fixed32(u32::from_le_bytes(read_array(input)?)),
        START_GROUP => {
            *input = skip_group(tag, input, depth + 1)?;
            Value::Group
        }
        _ => return Err(Malformed),
    })
}

#[cold]
fn skip_group(start: u64, mut input: &[u8], depth: usize) -> Result<&[u8], Malformed> {
    if depth > MAX_GROUP_DEPTH {
        return Err(Malformed);
    }
    loop {
        let tag = read_tag(&mut input)?;
        if tag == start - START_GROUP + END_GROUP {
            return Ok(input);
        }
        read_value(tag, &mut input, depth)?;
    }
}

#[inline(always)]
pub(super) fn read_array<const N: usize>(input: &mut &[u8]) -> Result<[u8; N], Malformed> {
    let (bytes, rest) = input.split_first_chunk().ok_or(Malformed)?;
    *input = rest;
    Ok(*bytes)
}

#[inline(always)]
pub(super) fn read_varint(input: &mut &[u8]) -> Result<u64, Malformed> {
    let (value, rest) = match *input {
        [byte, rest @ ..] if *byte < 0x80 => (u64::from(*byte), rest),
        [low, high @ ..0x80, rest @ ..] => (u64::from(low & 0x7f) | u64::from(*high) << 7, rest),
        [] => return Err(Malformed),
        long => read_long_varint(long)?,
    };
    *input = rest;
    Ok(value)
}

#[cold]
fn read_long_varint(mut input: &[u8]) -> Result<(u64, &[u8]), Malformed> {
    let value = prost::encoding::decode_varint(&mut input).map_err(|_| Malformed)?;
    Ok((value, input))
}

#[inline(always)]
fn put_raw_varint(out: &mut Vec<u8>, value: u64) {
    if value < 0x80 {
        out.push(value as u8);
    } else {
        encode_varint(value, out);
    }
}

#[inline(always)]
fn put_tag(out: &mut Vec<u8>, number: u32, wire_type: u64) {
    put_raw_varint(out, u64::from(number) << 3 | wire_type);
}

/// Appends a field.
#[inline(always)]
pub fn put(out: &mut Vec<u8>, number: u32, value: Value<'_>) {
    match value {
        Value::Varint(value) => {
            put_tag(out, number, VARINT);
            put_raw_varint(out, value);
        }
        Value::Fixed64(value) => {
            put_tag(out, number, FIXED64);
            out.extend_from_slice(&value.to_le_bytes());
        }
        Value::Fixed32(value) => {
            put_tag(out, number, FIXED32);
            out.extend_from_slice(&value.to_le_bytes());
        }
        Value::Bytes(bytes) => {
            put_header(out, number, bytes.len());
            out.extend_from_slice(bytes);
        }
        Value::Group => {}
    }
}

/// Appends the tag and length of a field whose contents the caller appends next.
#[inline(always)]
pub fn put_header(out: &mut Vec<u8>, number: u32, length: usize) {
    put_tag(out, number, BYTES);
    put_raw_varint(out, length as u64);
}

/// The size of a length-delimited field numbered below 16.
#[inline]
pub fn field_size(length: usize) -> usize {
    match length {
        ..0x80 => 2 + length,
        _ => 1 + encoded_len_varint(length as u64) + length,
    }
}

/// Appends a length-delimited field whose length is known only once `write` has run.
#[inline]
pub fn put_nested<T>(out: &mut Vec<u8>, number: u32, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    put_nested_like(out, number, 0, write)
}

/// As [`put_nested`], and saves moving the contents if their length is as wide as `guess`.
#[inline]
pub fn put_nested_like<T>(
    out: &mut Vec<u8>,
    number: u32,
    guess: usize,
    write: impl FnOnce(&mut Vec<u8>) -> T,
) -> T {
    put_header(out, number, guess);
    let start = out.len();
    let result = write(out);
    let length = out.len() - start;
    let at = start - encoded_len_varint(guess as u64);
    let due = at + encoded_len_varint(length as u64);
    if due != start {
        out.resize(out.len().max(due + length), 0);
        out.copy_within(start..start + length, due);
        out.truncate(due + length);
    }
    match length {
        ..0x80 => out[at] = length as u8,
        _ => encode_varint(length as u64, &mut &mut out[at..due]),
    }
    result
}
