//! The scanner accepts what `serde_json` accepts.

use mcp_identity_proto::mcp::json::{Error, MAX_DEPTH, plain_run};
use mcp_identity_proto::mcp::{BOM, Reader};
use proptest::prelude::*;
use proptest::sample::Index;
use serde::de::IgnoredAny;

use crate::documents::document;
use crate::{chunks, seeded, sizes};

fn scan(bytes: &[u8], sizes: &[usize]) -> Result<(), Error> {
    let mut reader = Reader::of_request();
    chunks(bytes, sizes).try_for_each(|chunk| reader.feed(chunk, &mut |_| ()))?;
    reader.finish()
}

fn is_json(bytes: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(bytes.strip_prefix(BOM).unwrap_or(bytes)).is_ok()
}

#[test]
fn each_fault_has_its_error() {
    let nested = |depth| ["[".repeat(depth), "]".repeat(depth)].concat();
    for (text, expected) in [
        ("\u{feff} {} \r\n", Ok(())),
        ("-0.5e+3", Ok(())),
        (&nested(MAX_DEPTH), Ok(())),
        (&nested(MAX_DEPTH + 1), Err(Error::TooDeep)),
        ("{} {}", Err(Error::Trailing)),
        ("", Err(Error::Malformed)),
        (" \u{feff}{}", Err(Error::Malformed)),
        ("[1,]", Err(Error::Malformed)),
        ("[01]", Err(Error::Malformed)),
        ("{\"a\":[}]", Err(Error::Malformed)),
        ("\"\\u12g4\"", Err(Error::Malformed)),
    ] {
        for size in [1, usize::MAX] {
            assert_eq!(scan(text.as_bytes(), &[size]), expected, "{text}");
        }
    }
}

#[test]
fn a_plain_run_stops_at_each_special_byte_in_each_place() {
    for (byte, at) in (0..=u8::MAX).flat_map(|byte| (0..150).map(move |at| (byte, at))) {
        let mut bytes = [b'a'; 150];
        bytes[at] = byte;
        let is_special = matches!(byte, b'"' | b'\\' | ..b' ');
        assert_eq!(plain_run(&bytes), if is_special { at } else { 150 });
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn damaged_documents(text in document(), at: Index, byte: u8, cut: bool, sizes in sizes()) {
        let mut bytes = text.into_bytes();
        let at = at.index(bytes.len());
        if cut { bytes.truncate(at) } else { bytes[at] = byte }
        prop_assert_eq!(scan(&bytes, &sizes).is_ok(), is_json(&bytes));
    }

    #[test]
    fn token_soup(text in r#"([\[\]{},:" \\0-2.eE+-]|true|null|"a"|\\u00|\\ud83d){0,9}"#, sizes in sizes()) {
        prop_assert_eq!(scan(text.as_bytes(), &sizes).is_ok(), is_json(text.as_bytes()));
    }

    #[test]
    fn long_strings_full_of_escapes(
        text in r#"(a{0,40}|é|\\[n"\\/]|\\u[0-9a-fA-F]{4}){0,60}(\\[xu"]?|\t)?a{0,70}"#,
        sizes in sizes(),
    ) {
        let text = format!("[\"{text}\", \"{}\"]", "b".repeat(70));
        prop_assert_eq!(scan(text.as_bytes(), &sizes).is_ok(), is_json(text.as_bytes()));
    }

    #[test]
    fn arbitrary_bytes(bytes: Vec<u8>, sizes in sizes()) {
        prop_assert_eq!(scan(&bytes, &sizes).is_ok(), is_json(&bytes));
    }
}
