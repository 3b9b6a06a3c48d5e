//! Finds URL queries in text, and cuts them out.

use percent_encoding::percent_decode;

const SECRET_PARAMETERS: [&[u8]; 3] = [b"sessionid", b"session_id", b"access_token"];

/// Which queries go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    Secret,
    All,
}

/// Whether a query, with or without its `?`, has a session id or a token.
pub fn is_secret(query: &[u8]) -> bool {
    query.split(|byte| b"?&;#".contains(byte)).any(|parameter| {
        let name = parameter
            .split(|&byte| byte == b'=')
            .next()
            .unwrap_or_default();
        let name = || percent_decode(name).map(|byte| byte.to_ascii_lowercase());
        (SECRET_PARAMETERS.iter()).any(|secret| name().eq(secret.iter().copied()))
    })
}

/// For a value that is one URL: what is left of it, if its query goes.
#[inline]
pub fn cut_url(url: &[u8], cut: Cut) -> Option<&[u8]> {
    let (rest, query) = url.split_at(memchr::memchr2(b'?', b'#', url)?);
    (cut == Cut::All || is_secret(query)).then_some(rest)
}

/// For any other text, such as an error message: the text without the queries of its URLs, if any go.
///
/// A relative path counts as a URL only for secret queries, since `and/or?` is none.
#[inline]
pub fn cut_text(text: &[u8], cut: Cut) -> Option<Vec<u8>> {
    memchr::memchr(b'?', text).and_then(|_| cut_words(text, cut))
}

fn cut_words(text: &[u8], cut: Cut) -> Option<Vec<u8>> {
    let ends_url = |byte: &u8| byte.is_ascii_whitespace() || b"\"'<>".contains(byte);
    let mut kept = Vec::new();
    for piece in text.split_inclusive(ends_url) {
        let (word, ending) =
            piece.split_at(piece.len() - usize::from(piece.last().is_some_and(ends_url)));
        let (url, query) = word.split_at(memchr::memchr(b'?', word).unwrap_or(word.len()));
        let is_absolute = || url.starts_with(b"/") || memchr::memmem::find(url, b"://").is_some();
        let goes = query.len() > 1
            && url.contains(&b'/')
            && (is_secret(query) || cut == Cut::All && is_absolute());
        kept.extend_from_slice(if goes { url } else { word });
        kept.extend_from_slice(ending);
    }
    (kept.len() < text.len()).then_some(kept)
}

/// The path of an absolute URL, and whatever follows it.
pub fn path_of(url: &[u8]) -> &[u8] {
    let after_scheme = memchr::memmem::find(url, b"://").filter(|_| !url.starts_with(b"/"));
    let rest = after_scheme.map_or(url, |at| &url[at + 3..]);
    memchr::memchr(b'/', rest).map_or(b"/", |at| &rest[at..])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(text: &str, cut: Cut) -> Option<String> {
        cut_text(text.as_bytes(), cut).map(|kept| String::from_utf8(kept).unwrap())
    }

    #[test]
    fn a_secret_is_a_whole_parameter_name() {
        for query in [
            "?sessionId=a",
            "a=1&session_id=",
            "?x&SESSIONID",
            "?access%5Ftoken=t",
            "#access_token=t",
        ] {
            assert!(is_secret(query.as_bytes()), "{query}");
        }
        for query in ["?mysessionid=a", "?q=sessionId", "?session_ids=1", "?", ""] {
            assert!(!is_secret(query.as_bytes()), "{query}");
        }
    }

    #[test]
    fn only_queries_leave_a_message() {
        let message = "POST 'http://h/m?a=1' or /m?sessionId=s failed; and/or? why?";
        let secret = "POST 'http://h/m?a=1' or /m failed; and/or? why?";
        assert_eq!(text(message, Cut::Secret).unwrap(), secret);
        assert_eq!(text(message, Cut::All).unwrap(), secret.replace("?a=1", ""));
        assert_eq!(
            text("POST /m?code=1 db://t?key=2", Cut::All).unwrap(),
            "POST /m db://t"
        );
        assert_eq!(text("POST /m?code=1", Cut::Secret), None);
        assert_eq!(text("SELECT a/b FROM t WHERE session_id=?", Cut::All), None);
    }

    #[test]
    fn the_path_follows_the_authority() {
        assert_eq!(path_of(b"https://host:1/mcp?x"), b"/mcp?x");
        assert_eq!(path_of(b"/go?to=http://h/mcp"), b"/go?to=http://h/mcp");
        assert_eq!(path_of(b"http://host"), b"/");
    }
}
