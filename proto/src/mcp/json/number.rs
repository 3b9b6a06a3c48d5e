//! The grammar of a number.

/// What was last read of a number.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Number {
    #[default]
    Nothing,
    Minus,
    Zero,
    Integer,
    Point,
    Fraction,
    E,
    ExponentSign,
    Exponent,
}

impl Number {
    /// Reads on from `at`, and returns the offset of the first byte that is no part of the number.
    #[inline]
    pub fn advance(&mut self, chunk: &[u8], mut at: usize) -> usize {
        use Number::*;
        while let Some(byte) = chunk.get(at) {
            *self = match (*self, byte) {
                (Nothing | Minus, b'0') => Zero,
                (Nothing | Minus | Integer, b'0'..=b'9') => Integer,
                (Point | Fraction, b'0'..=b'9') => Fraction,
                (E | ExponentSign | Exponent, b'0'..=b'9') => Exponent,
                (Nothing, b'-') => Minus,
                (Zero | Integer, b'.') => Point,
                (Zero | Integer | Fraction, b'e' | b'E') => E,
                (E, b'+' | b'-') => ExponentSign,
                _ => break,
            };
            at += 1;
            if matches!(self, Integer | Fraction) {
                while chunk.get(at).is_some_and(u8::is_ascii_digit) {
                    at += 1;
                }
            }
        }
        at
    }

    /// Whether the number may end here.
    #[inline]
    pub fn is_whole(self) -> bool {
        use Number::*;
        matches!(self, Zero | Integer | Fraction | Exponent)
    }
}
