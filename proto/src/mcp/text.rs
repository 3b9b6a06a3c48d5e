//! Keeps a bounded part of a string that may be of any length.

use std::borrow::Cow;

use crate::sanitise;

/// A key, string or number, with its escapes decoded. It may hold invalid UTF-8, and a lone
/// surrogate becomes the invalid byte `0xFF`.
///
/// Up to [`Text::LIMIT`] bytes are kept exactly. Of a longer one, only what sanitising would
/// keep remains, so [`Text::sanitised`] gives the same result as for the whole.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Text<'a> {
    bytes: Cow<'a, [u8]>,
    fill: Fill,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Fill {
    #[default]
    Exact,
    /// What sanitising removes has been dropped to make room.
    Squeezed,
    /// Nothing that follows can change the sanitised form.
    Full,
}

impl<'a> Text<'a> {
    /// The most bytes kept: the longest sanitised text, and room to read on.
    pub const LIMIT: usize = 5 * sanitise::LONG;

    /// Borrows `bytes` when they are within the limit.
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        let mut text = Self::default();
        if bytes.len() <= Self::LIMIT {
            text.bytes = Cow::Borrowed(bytes);
        } else {
            text.push(bytes);
        }
        text
    }

    /// Every byte, or `None` when there were more than [`Text::LIMIT`].
    #[inline]
    pub fn exact(&self) -> Option<&[u8]> {
        (self.fill == Fill::Exact).then_some(&self.bytes)
    }

    /// The sanitised text, of at most `limit` characters; `limit` is at most [`sanitise::LONG`].
    pub fn sanitised(&self, limit: usize) -> Option<Cow<'_, str>> {
        sanitise::text(&self.bytes, limit)
    }

    /// A copy that outlives the chunk.
    pub fn into_owned(self) -> Text<'static> {
        Text {
            bytes: Cow::Owned(self.bytes.into_owned()),
            fill: self.fill,
        }
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.fill == Fill::Exact && self.bytes.is_empty()
    }

    pub(super) fn push(&mut self, mut piece: &[u8]) {
        while self.fill != Fill::Full && !piece.is_empty() {
            let room = Self::LIMIT.saturating_sub(self.bytes.len());
            if room == 0 {
                self.squeeze();
                continue;
            }
            let (now, later) = piece.split_at(room.min(piece.len()));
            let bytes = self.bytes.to_mut();
            // Doubling could take a buffer to twice the limit.
            if bytes.capacity() - bytes.len() < now.len() {
                bytes.reserve_exact((now.len() + 64).min(room));
            }
            bytes.extend_from_slice(now);
            piece = later;
        }
    }

    fn squeeze(&mut self) {
        let kept: String = sanitise::safe_chars(&self.bytes)
            .take(sanitise::LONG)
            .collect();
        let is_full = kept.chars().count() == sanitise::LONG;
        // The next piece may complete a character that this one began.
        let last_chunk = self.bytes.utf8_chunks().last();
        let unfinished = last_chunk.map_or(&[][..], |chunk| chunk.invalid());
        self.bytes = Cow::Owned([kept.as_bytes(), unfinished].concat());
        self.fill = if is_full { Fill::Full } else { Fill::Squeezed };
    }
}
