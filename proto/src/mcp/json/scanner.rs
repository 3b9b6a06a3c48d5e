//! The structure of a document.

use super::nesting::Nesting;
use super::number::Number;
use super::string::{Decoder, plain_run};
use super::{Error, Kind, Visitor};
use crate::mcp::{BOM, Text};

/// The most bytes of a string that are handed over without the decoder.
const SHORT_STRING: usize = 128;

/// Reads one JSON document from chunks of any size.
#[derive(Debug, Default)]
pub struct Scanner {
    state: State,
    nesting: Nesting,
    /// The depth at which a skipped value began, while the scanner is inside it.
    skipping_at: Option<usize>,
    decoder: Decoder,
    number: Number,
    /// The bytes still due of a literal or of the byte order mark.
    due: &'static [u8],
    error: Option<Error>,
}

/// What the scanner expects next, or the token that it is inside.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Start,
    Value,
    ValueOrClose,
    Key,
    KeyOrClose,
    Colon,
    CommaOrClose,
    End,
    InBom,
    InKey,
    InString,
    InNumber,
    InLiteral,
}

/// The state to go on in, and the offset to go on from.
type Step = Result<(State, usize), Error>;

impl Scanner {
    /// Reads the next chunk. An error is final: later calls return it again.
    pub fn feed(&mut self, chunk: &[u8], visitor: &mut impl Visitor) -> Result<(), Error> {
        if self.error.is_none() {
            self.error = self.scan(chunk, visitor).err();
        }
        self.error.map_or(Ok(()), Err)
    }

    /// Ends the input, which must have held one whole document.
    pub fn finish(&mut self, visitor: &mut impl Visitor) -> Result<(), Error> {
        // Only the end of the input ends a number that is the whole document.
        if self.state == State::InNumber && self.nesting.depth() == 0 {
            self.feed(b" ", visitor)?;
        }
        if self.state != State::End {
            self.error.get_or_insert(Error::Malformed);
        }
        self.error.map_or(Ok(()), Err)
    }

    /// Starts on another document.
    pub fn restart(&mut self) {
        match self.is_complete() {
            // A whole document leaves nothing else behind.
            true => self.state = State::Start,
            false => *self = Self::default(),
        }
    }

    /// Whether the document has ended, with no error so far.
    pub fn is_complete(&self) -> bool {
        self.state == State::End && self.error.is_none()
    }

    /// Whether it has been neither fed a byte nor finished.
    pub fn is_untouched(&self) -> bool {
        self.state == State::Start && self.error.is_none()
    }

    fn scan(&mut self, chunk: &[u8], visitor: &mut impl Visitor) -> Result<(), Error> {
        let (mut state, mut at) = self.resume(chunk, visitor)?;
        while let Some(&byte) = chunk.get(at) {
            (state, at) = match (state, byte) {
                (State::CommaOrClose, b',') if self.nesting.in_object() => (State::Key, at + 1),
                (State::CommaOrClose, b',') | (State::Colon, b':') => (State::Value, at + 1),
                (State::Key | State::KeyOrClose, b'"') => self.key(chunk, at + 1, visitor)?,
                (State::CommaOrClose | State::KeyOrClose, b'}') if self.nesting.in_object() => {
                    self.close(at + 1, visitor)
                }
                (State::CommaOrClose | State::ValueOrClose, b']') if !self.nesting.in_object() => {
                    self.close(at + 1, visitor)
                }
                (_, b' ' | b'\t' | b'\n' | b'\r') => (state, at + 1),
                (State::Value | State::ValueOrClose, _) => self.value(byte, chunk, at, visitor)?,
                (State::End, _) => return Err(Error::Trailing),
                _ => return Err(Error::Malformed),
            };
        }
        self.state = state;
        Ok(())
    }

    /// Goes on with the token that the last chunk ended in.
    fn resume(&mut self, chunk: &[u8], visitor: &mut impl Visitor) -> Step {
        match self.state {
            state if chunk.is_empty() => Ok((state, 0)),
            State::Start if chunk.first() == BOM.first() => {
                self.due = BOM;
                self.bom(chunk)
            }
            State::Start => Ok((State::Value, 0)),
            State::InBom => self.bom(chunk),
            State::InKey => self.decode_key(chunk, 0, visitor),
            State::InString => self.decode_string(chunk, 0, visitor),
            State::InNumber => self.number(chunk, 0, visitor),
            State::InLiteral => self.literal(chunk, 0, visitor),
            state => Ok((state, 0)),
        }
    }

    #[inline(always)]
    fn value(&mut self, byte: u8, chunk: &[u8], at: usize, visitor: &mut impl Visitor) -> Step {
        let (kind, literal): (_, &[u8]) = match byte {
            b'"' => {
                self.begin(Kind::String, at, visitor);
                return self.string(chunk, at + 1, visitor);
            }
            b'-' | b'0'..=b'9' => {
                self.begin(Kind::Number, at, visitor);
                self.number = Number::default();
                return self.number(chunk, at, visitor);
            }
            b'{' => {
                self.begin(Kind::Object, at, visitor);
                return self
                    .nesting
                    .open(true)
                    .map(|()| (State::KeyOrClose, at + 1));
            }
            b'[' => {
                self.begin(Kind::Array, at, visitor);
                return self
                    .nesting
                    .open(false)
                    .map(|()| (State::ValueOrClose, at + 1));
            }
            b't' => (Kind::True, b"true"),
            b'f' => (Kind::False, b"false"),
            b'n' => (Kind::Null, b"null"),
            _ => return Err(Error::Malformed),
        };
        self.begin(kind, at, visitor);
        self.due = literal;
        self.literal(chunk, at, visitor)
    }

    #[inline(always)]
    fn begin(&mut self, kind: Kind, at: usize, visitor: &mut impl Visitor) {
        if self.is_reading() && !visitor.begin(kind, at) {
            self.skipping_at = Some(self.nesting.depth());
        }
    }

    #[inline(always)]
    fn close(&mut self, end: usize, visitor: &mut impl Visitor) -> (State, usize) {
        self.nesting.close();
        if self.is_reading() {
            visitor.close(end);
        }
        self.after_value(end, visitor)
    }

    #[inline(always)]
    fn after_value(&mut self, end: usize, visitor: &mut impl Visitor) -> (State, usize) {
        if self.skipping_at == Some(self.nesting.depth()) {
            self.skipping_at = None;
            visitor.skipped(end);
        }
        match self.nesting.depth() {
            0 => (State::End, end),
            _ => (State::CommaOrClose, end),
        }
    }

    #[inline(always)]
    fn key(&mut self, chunk: &[u8], at: usize, visitor: &mut impl Visitor) -> Step {
        let key = match self.plain_string(chunk, at) {
            Ok(key) => key,
            Err(from) => return self.decode_key(chunk, from, visitor),
        };
        if self.is_reading() {
            visitor.key(Text::new(key));
        }
        let end = at + key.len() + 1;
        Ok(match chunk.get(end) {
            Some(b':') => (State::Value, end + 1),
            _ => (State::Colon, end),
        })
    }

    fn decode_key(&mut self, chunk: &[u8], at: usize, visitor: &mut impl Visitor) -> Step {
        let Some(quote) = self.decoder.advance(chunk, at, self.is_reading())? else {
            return Ok((State::InKey, chunk.len()));
        };
        if self.is_reading() {
            visitor.key(self.decoder.take());
        }
        Ok((State::Colon, quote + 1))
    }

    #[inline(always)]
    fn string(&mut self, chunk: &[u8], at: usize, visitor: &mut impl Visitor) -> Step {
        let string = match self.plain_string(chunk, at) {
            Ok(string) => string,
            Err(from) => return self.decode_string(chunk, from, visitor),
        };
        let end = at + string.len() + 1;
        if self.is_reading() {
            visitor.scalar(Text::new(string), end);
        }
        Ok(self.after_value(end, visitor))
    }

    fn decode_string(&mut self, chunk: &[u8], at: usize, visitor: &mut impl Visitor) -> Step {
        let Some(quote) = self.decoder.advance(chunk, at, self.is_reading())? else {
            return Ok((State::InString, chunk.len()));
        };
        if self.is_reading() {
            visitor.scalar(self.decoder.take(), quote + 1);
        }
        Ok(self.after_value(quote + 1, visitor))
    }

    /// The string from `at`, if it ends in this chunk and has no escape. If not, the offset for
    /// the decoder to start from.
    #[inline(always)]
    fn plain_string<'a>(&self, chunk: &'a [u8], at: usize) -> Result<&'a [u8], usize> {
        let rest = chunk.get(at..).unwrap_or_default();
        // The decoder skips a long string faster.
        let near = rest.get(..SHORT_STRING).unwrap_or(rest);
        match rest.split_at_checked(plain_run(near)) {
            Some((string, [b'"', ..])) => Ok(string),
            Some((run, _)) if !self.is_reading() => Err(at + run.len()),
            _ => Err(at),
        }
    }

    #[inline(always)]
    fn number(&mut self, chunk: &[u8], at: usize, visitor: &mut impl Visitor) -> Step {
        let end = self.number.advance(chunk, at);
        let has_ended = end < chunk.len();
        if has_ended && !self.number.is_whole() {
            return Err(Error::Malformed);
        }
        if self.is_reading() {
            let digits = chunk.get(at..end).unwrap_or_default();
            if has_ended && self.decoder.text.is_untouched() {
                visitor.scalar(Text::new(digits), end);
            } else {
                self.decoder.text.push(digits);
                if has_ended {
                    visitor.scalar(self.decoder.take(), end);
                }
            }
        }
        Ok(match has_ended {
            true => self.after_value(end, visitor),
            false => (State::InNumber, end),
        })
    }

    #[inline(always)]
    fn literal(&mut self, chunk: &[u8], at: usize, visitor: &mut impl Visitor) -> Step {
        let end = self.match_due(chunk, at)?;
        if !self.due.is_empty() {
            return Ok((State::InLiteral, end));
        }
        if self.is_reading() {
            visitor.scalar(Text::default(), end);
        }
        Ok(self.after_value(end, visitor))
    }

    fn bom(&mut self, chunk: &[u8]) -> Step {
        let end = self.match_due(chunk, 0)?;
        Ok(match self.due {
            [] => (State::Value, end),
            _ => (State::InBom, end),
        })
    }

    #[inline(always)]
    fn match_due(&mut self, chunk: &[u8], mut at: usize) -> Result<usize, Error> {
        while let (Some(byte), [due, later @ ..]) = (chunk.get(at), self.due) {
            if byte != due {
                return Err(Error::Malformed);
            }
            self.due = later;
            at += 1;
        }
        Ok(at)
    }

    #[inline(always)]
    fn is_reading(&self) -> bool {
        self.skipping_at.is_none()
    }
}
