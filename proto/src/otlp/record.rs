//! Reads the filter's record, a flat JSON object, as attributes.
//!
//! Plain strings, which are nearly all of it, are borrowed. `serde_json` reads everything else.

use std::borrow::Cow;

use serde::Deserializer as _;

use super::attribute::Value;
use super::json::TextBytes;
use crate::mcp::json::short_plain_run;

/// The largest record that is read, in bytes.
pub const MAX_SIZE: usize = 256 * 1024;

/// A record's key and value.
pub type Member<'a> = (Cow<'a, [u8]>, Value<'a>);

/// Appends the members of `record` to `members`, less those that are null.
///
/// Returns `false`, and appends nothing, unless the whole record is one JSON object.
pub fn read<'a>(record: &'a [u8], members: &mut Vec<Member<'a>>) -> bool {
    let before = members.len();
    let whole = visit(record, |key, value| members.push((key, value)));
    if !whole {
        members.truncate(before);
    }
    whole
}

/// Calls `each` as it reads. Returns `false` on a fault, when `each` may have had earlier members.
#[inline]
pub fn visit<'a>(record: &'a [u8], each: impl FnMut(Cow<'a, [u8]>, Value<'a>)) -> bool {
    record.len() <= MAX_SIZE && Reader(record).object(each).is_some()
}

pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    fn object(&mut self, mut each: impl FnMut(Cow<'a, [u8]>, Value<'a>)) -> Option<()> {
        self.sequence(b'{', b'}', |reader| {
            let key = reader.string()?;
            reader.eat(b':').then_some(())?;
            match reader.peek()? {
                b'"' => each(key, Value::Text(reader.string()?)),
                b'[' => each(key, reader.list()?),
                _ => reader
                    .other()?
                    .into_iter()
                    .for_each(|value| each(key.clone(), value)),
            }
            Some(())
        })?;
        self.peek().is_none().then_some(())
    }

    fn list(&mut self) -> Option<Value<'a>> {
        let mut items = Vec::new();
        self.sequence(b'[', b']', |reader| {
            items.push(reader.item()?.unwrap_or(Value::Encoded(&[])));
            Some(())
        })?;
        Some(Value::List(items))
    }

    #[inline(always)]
    pub fn sequence(
        &mut self,
        open: u8,
        close: u8,
        mut each: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.eat(open).then_some(())?;
        if self.eat(close) {
            return Some(());
        }
        loop {
            each(self)?;
            if !self.eat(b',') {
                return self.eat(close).then_some(());
            }
        }
    }

    /// One value, or `Some(None)` for null.
    #[inline(always)]
    fn item(&mut self) -> Option<Option<Value<'a>>> {
        if self.peek()? == b'"' {
            Some(Some(Value::Text(self.string()?)))
        } else {
            self.other()
        }
    }

    fn other(&mut self) -> Option<Option<Value<'a>>> {
        use serde_json::Value as Json;
        let mut values = serde_json::Deserializer::from_slice(self.0).into_iter();
        let value = values.next()?.ok()?;
        let source = self.0.split_off(..values.byte_offset())?;
        Some(match value {
            Json::Null => None,
            Json::Bool(flag) => Some(Value::Bool(flag)),
            Json::Number(number) => number
                .as_i64()
                .map(Value::Int)
                .or(number.as_f64().map(Value::Double)),
            // The record is flat: anything deeper goes on as its JSON text.
            _ => Some(Value::Text(Cow::Borrowed(source))),
        })
    }

    #[inline(always)]
    pub fn string(&mut self) -> Option<Cow<'a, [u8]>> {
        (self.peek()? == b'"').then_some(())?;
        let end = 1 + short_plain_run(&self.0[1..]);
        if *self.0.get(end)? != b'"' {
            return self.escaped_string();
        }
        let text = &self.0[1..end];
        self.0 = &self.0[end + 1..];
        Some(Cow::Borrowed(text))
    }

    #[cold]
    fn escaped_string(&mut self) -> Option<Cow<'a, [u8]>> {
        let mut end = 1;
        while *self.0.get(end)? != b'"' {
            end += if self.0[end] == b'\\' { 2 } else { 1 };
        }
        let quoted = self.0.split_off(..=end)?;
        serde_json::Deserializer::from_slice(quoted)
            .deserialize_bytes(TextBytes)
            .ok()
    }

    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        while let [b' ' | b'\t' | b'\r' | b'\n', rest @ ..] = self.0 {
            self.0 = rest;
        }
        self.0.first().copied()
    }

    #[inline(always)]
    pub fn eat(&mut self, expected: u8) -> bool {
        let found = self.0.first() == Some(&expected) || self.peek() == Some(expected);
        if found {
            self.0 = &self.0[1..];
        }
        found
    }
}
