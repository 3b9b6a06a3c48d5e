//! The inside of a string: skipped with SIMD, or decoded.

use std::mem;

use wide::u8x16;

use super::Error;
use crate::mcp::Text;

/// Stands for a lone surrogate: it is invalid in UTF-8, as the surrogate is.
const LONE_SURROGATE: &[u8] = b"\xff";

/// How many bytes of a skipped string are checked at once.
const GROUP: usize = 64;

/// How many leading bytes are neither a quote, a backslash nor a control character.
#[inline]
pub fn plain_run(bytes: &[u8]) -> usize {
    // Most strings end within one block.
    match bytes.first_chunk().map(|block| special(block).to_bitmask()) {
        Some(mask @ 1..) => mask.trailing_zeros() as usize,
        _ => long_plain_run(bytes),
    }
}

/// As [`plain_run`], for text that rarely fills three blocks.
#[inline(always)]
pub fn short_plain_run(bytes: &[u8]) -> usize {
    for (index, block) in bytes.as_chunks::<16>().0.iter().take(3).enumerate() {
        if let mask @ 1.. = special(block).to_bitmask() {
            return 16 * index + mask.trailing_zeros() as usize;
        }
    }
    long_plain_run(bytes)
}

fn long_plain_run(bytes: &[u8]) -> usize {
    let (blocks, tail) = bytes.as_chunks();
    let mut start = 0;
    for block in blocks {
        match special(block).to_bitmask() {
            0 => start += 16,
            mask => return start + mask.trailing_zeros() as usize,
        }
    }
    start
        + tail
            .iter()
            .take_while(|byte| !matches!(byte, b'"' | b'\\' | ..b' '))
            .count()
}

/// One bit for each byte that ends a plain run.
#[inline]
fn special_bits(group: &[u8; GROUP]) -> u64 {
    let [a, b, c, d] = group.as_chunks().0 else {
        return 0;
    };
    let (a, b, c, d) = (special(a), special(b), special(c), special(d));
    if (a | b | c | d).to_bitmask() == 0 {
        return 0;
    }
    let bits = |block: u8x16| u64::from(block.to_bitmask());
    bits(a) | bits(b) << 16 | bits(c) << 32 | bits(d) << 48
}

#[inline]
fn special(block: &[u8; 16]) -> u8x16 {
    let block = u8x16::from_array(*block);
    // Flipping bit 1 keeps control characters below 0x20 and turns the quote, alone, into 0x20.
    let flipped = block ^ u8x16::splat(2);
    flipped.min(u8x16::splat(0x20)).simd_eq(flipped) | block.simd_eq(u8x16::splat(b'\\'))
}

/// Where a string stood when its chunk ended.
#[derive(Debug, Default)]
pub(super) struct Decoder {
    escape: Escape,
    /// A high surrogate that awaits its partner.
    high: Option<u16>,
    /// What has been decoded of a string or number that is being read.
    pub text: Text<'static>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Escape {
    #[default]
    Outside,
    Backslash,
    Unicode {
        digits: u8,
        unit: u16,
    },
}

impl Decoder {
    /// Reads on from `at`. Returns the offset of the closing quote, if this chunk has it.
    pub fn advance(
        &mut self,
        chunk: &[u8],
        mut at: usize,
        keep: bool,
    ) -> Result<Option<usize>, Error> {
        loop {
            while self.escape != Escape::Outside {
                let Some(&byte) = chunk.get(at) else {
                    return Ok(None);
                };
                self.escaped(byte, keep)?;
                at += 1;
            }
            let rest = chunk.get(at..).unwrap_or_default();
            if keep {
                let run = plain_run(rest);
                self.push(rest.get(..run).unwrap_or_default());
                at += run;
            } else {
                at += simple_run(rest);
            }
            match chunk.get(at) {
                None => return Ok(None),
                Some(b'"') => return Ok(Some(at)),
                Some(b'\\') => self.escape = Escape::Backslash,
                Some(_) => return Err(Error::Malformed),
            }
            at += 1;
        }
    }

    /// Hands over the finished text.
    pub fn take(&mut self) -> Text<'static> {
        self.drop_high();
        mem::take(&mut self.text)
    }

    fn escaped(&mut self, byte: u8, keep: bool) -> Result<(), Error> {
        self.escape = match (self.escape, byte) {
            (Escape::Unicode { digits, unit }, _) => {
                let digit = char::from(byte).to_digit(16).ok_or(Error::Malformed)?;
                let (digits, unit) = (digits + 1, unit << 4 | digit as u16);
                if digits < 4 {
                    Escape::Unicode { digits, unit }
                } else {
                    if keep {
                        self.push_unit(unit);
                    }
                    Escape::Outside
                }
            }
            (_, b'u') => Escape::Unicode { digits: 0, unit: 0 },
            _ => {
                let meaning = simple_escape(byte).ok_or(Error::Malformed)?;
                if keep {
                    self.push(&[meaning]);
                }
                Escape::Outside
            }
        };
        Ok(())
    }

    fn push_unit(&mut self, unit: u16) {
        if (0xd800..0xdc00).contains(&unit) {
            self.drop_high();
            self.high = Some(unit);
            return;
        }
        for decoded in char::decode_utf16(self.high.take().into_iter().chain([unit])) {
            match decoded {
                Ok(c) => self.text.push(c.encode_utf8(&mut [0; 4]).as_bytes()),
                Err(_) => self.text.push(LONE_SURROGATE),
            }
        }
    }

    fn push(&mut self, piece: &[u8]) {
        if !piece.is_empty() {
            self.drop_high();
            self.text.push(piece);
        }
    }

    fn drop_high(&mut self) {
        if self.high.take().is_some() {
            self.text.push(LONE_SURROGATE);
        }
    }
}

/// How many leading bytes are plain or in whole, valid escapes. It may stop early near the end.
fn simple_run(bytes: &[u8]) -> usize {
    let rest = |at| bytes.get(at..).unwrap_or_default();
    let mut start = 0;
    while let Some(group) = rest(start).first_chunk() {
        let (mut specials, mut length) = (special_bits(group), GROUP);
        while specials != 0 {
            let at = specials.trailing_zeros() as usize;
            let end = match rest(start + at) {
                [b'\\', b'u', a, b, c, d, ..]
                    if [a, b, c, d].iter().all(|digit| digit.is_ascii_hexdigit()) =>
                {
                    at + 6
                }
                [b'\\', byte, ..] if simple_escape(*byte).is_some() => at + 2,
                _ => return start + at,
            };
            specials &= u64::MAX.unbounded_shl(end as u32);
            length = length.max(end);
        }
        start += length;
    }
    start + plain_run(rest(start))
}

#[inline]
fn simple_escape(byte: u8) -> Option<u8> {
    Some(match byte {
        b'"' | b'\\' | b'/' => byte,
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        _ => return None,
    })
}
