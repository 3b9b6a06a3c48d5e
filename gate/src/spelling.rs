//! Spellings that some parser or router takes for a word that matters to the gate.

use mcp_identity_proto::mcp::Text;

/// Whether a lenient reader might take `text` for `word`, which is in lower-case ASCII letters.
///
/// Go, Java and .NET can match keys in any letter case, by Unicode's rules; some matchers also
/// pass over `_`, `-` or white space; and C ends a string at its first NUL.
pub fn resembles(text: &Text<'_>, word: &str) -> bool {
    let bytes = text.exact().unwrap_or_default();
    let chars = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars());
    let letters = chars.take_while(|c| *c != '\0').filter_map(|c| match c {
        '\u{17f}' => Some('s'),
        '\u{212a}' => Some('k'),
        '\u{130}' | '\u{131}' => Some('i'),
        _ => c.is_ascii_alphanumeric().then(|| c.to_ascii_lowercase()),
    });
    letters.eq(word.chars())
}

/// Whether `text` is exactly `word`.
pub fn is(text: &Text<'_>, word: &str) -> bool {
    text.exact() == Some(word.as_bytes())
}
