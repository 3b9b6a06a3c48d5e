//! A resumable scanner of server-sent events, which keeps none of their data.

use super::BOM;

/// The next part of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// More of its data. Several `data` lines are joined by a line feed.
    Data(&'a [u8]),
    /// The blank line that ends it.
    End {
        /// Whether its type is `message`, the default and the only one that carries JSON-RPC.
        is_message: bool,
    },
}

/// Reads an event stream from chunks of any size, with any line ending.
#[derive(Debug, Default)]
pub struct Scanner {
    within: Within,
    word: Word,
    past_first_line: bool,
    after_carriage_return: bool,
    has_data: bool,
    has_other_type: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Within {
    #[default]
    Name,
    /// Just after the colon, where one space is dropped.
    Gap(Field),
    Value(Field),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Field {
    Data,
    Event,
    Other,
}

/// The start of a field's name or an event's type: longer than any that matters.
#[derive(Debug, Default)]
struct Word {
    bytes: [u8; 9],
    len: usize,
}

impl Word {
    fn push(&mut self, byte: u8) {
        if let Some(slot) = self.bytes.get_mut(self.len) {
            *slot = byte;
            self.len += 1;
        }
    }

    fn take(&mut self) -> &[u8] {
        let len = std::mem::take(&mut self.len);
        self.bytes.get(..len).unwrap_or_default()
    }
}

impl Scanner {
    /// Takes the next piece off the front of `input`. `None` once `input` is used up.
    pub fn next<'a>(&mut self, input: &mut &'a [u8]) -> Option<Piece<'a>> {
        loop {
            let (&byte, rest) = input.split_first()?;
            if std::mem::take(&mut self.after_carriage_return) && byte == b'\n' {
                *input = rest;
                continue;
            }
            if self.within == Within::Name && self.word.len == 0 && self.skip_usual_start(input) {
                continue;
            }
            let ends_line = matches!(byte, b'\r' | b'\n');
            let piece = match self.within {
                Within::Name if ends_line || byte == b':' => self.end_name(input, ends_line),
                Within::Gap(field) => {
                    self.within = Within::Value(field);
                    if byte == b' ' {
                        *input = rest;
                    }
                    None
                }
                Within::Value(field) if ends_line => {
                    if field == Field::Event {
                        self.has_other_type = !matches!(self.word.take(), b"" | b"message");
                    }
                    self.end_line(input);
                    None
                }
                Within::Name | Within::Value(Field::Event) => {
                    self.word.push(byte);
                    *input = rest;
                    None
                }
                Within::Value(field) => {
                    let len = memchr::memchr2(b'\r', b'\n', input).unwrap_or(input.len());
                    let value = input.split_off(..len)?;
                    (field == Field::Data).then_some(Piece::Data(value))
                }
            };
            if piece.is_some() {
                return piece;
            }
        }
    }

    /// Takes at once what starts nearly every line, when the chunk has all of it.
    fn skip_usual_start(&mut self, input: &mut &[u8]) -> bool {
        if let Some(rest) = input.strip_prefix(b"event: message\n") {
            (*input, self.has_other_type) = (rest, false);
        } else if let Some(rest) = input.strip_prefix(b"data: ").filter(|_| !self.has_data) {
            (*input, self.has_data) = (rest, true);
            self.within = Within::Value(Field::Data);
        } else {
            return false;
        }
        self.past_first_line = true;
        true
    }

    fn end_name(&mut self, input: &mut &[u8], ends_line: bool) -> Option<Piece<'static>> {
        let mut name = self.word.take();
        if !std::mem::replace(&mut self.past_first_line, true) {
            name = name.strip_prefix(BOM).unwrap_or(name);
        }
        let field = match name {
            b"" if ends_line => {
                self.end_line(input);
                self.has_data = false;
                let is_message = !std::mem::take(&mut self.has_other_type);
                return Some(Piece::End { is_message });
            }
            b"data" => Field::Data,
            b"event" => Field::Event,
            _ => Field::Other,
        };
        self.within = Within::Gap(field);
        if !ends_line {
            input.split_off_first();
        }
        let joins_lines = field == Field::Data && std::mem::replace(&mut self.has_data, true);
        joins_lines.then_some(Piece::Data(b"\n"))
    }

    fn end_line(&mut self, input: &mut &[u8]) {
        self.after_carriage_return = input.split_off_first() == Some(&b'\r');
        self.within = Within::Name;
    }
}
