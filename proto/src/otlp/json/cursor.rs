//! A place in JSON text, for readers that know what comes next. Plain strings are borrowed.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer as _};

use super::TextBytes;
use crate::mcp::json::short_plain_run;

/// Holds the text that is still to be read.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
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

    /// The next value as a `T`, and its text.
    pub fn parse<T: Deserialize<'a>>(&mut self) -> Option<(T, &'a [u8])> {
        self.peek()?;
        let mut values = serde_json::Deserializer::from_slice(self.0).into_iter();
        let value = values.next()?.ok()?;
        Some((value, self.0.split_off(..values.byte_offset())?))
    }

    /// The text of the next value, whatever its type.
    pub fn value(&mut self) -> Option<&'a [u8]> {
        self.parse::<IgnoredAny>().map(|(_, text)| text)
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
