//! Makes text from a client or server safe to put in a span, header, log or terminal.

use std::borrow::Cow;

/// The most characters kept of a name, version, method or other short text.
pub const SHORT: usize = 64;
/// The most characters kept of a tool, prompt, client id or whole User-Agent.
pub const LONG: usize = 128;

/// Removes invalid UTF-8 and unsafe characters, trims, and cuts to `limit` characters.
///
/// `None` when nothing is left.
pub fn text(raw: &[u8], limit: usize) -> Option<Cow<'_, str>> {
    let clean = if raw.len() <= limit && raw.iter().all(|byte| (b' '..=b'~').contains(byte)) {
        Cow::Borrowed(str::from_utf8(raw.trim_ascii()).ok()?)
    } else {
        let mut kept: String = safe_chars(raw).take(limit).collect();
        kept.truncate(kept.trim_end().len());
        Cow::Owned(kept)
    };
    (!clean.is_empty()).then_some(clean)
}

/// The characters that sanitising keeps, before it cuts and trims the end.
pub(crate) fn safe_chars(raw: &[u8]) -> impl Iterator<Item = char> {
    raw.utf8_chunks()
        .flat_map(|chunk| chunk.valid().chars())
        .filter(|&c| !is_unsafe(c))
        .skip_while(|c| c.is_whitespace())
}

/// Whether `c` is a control character, a bidirectional control or a line separator.
pub fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(
            c,
            '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}
