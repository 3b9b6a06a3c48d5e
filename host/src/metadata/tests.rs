use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::fake::FakeHost;

fn token(claims: serde_json::Value) -> Metadata {
    let host = FakeHost::default();
    host.set_claims(claims);
    Metadata::read(&host)
}

#[test]
fn only_strings_and_exact_integers_identify() {
    let looks_like_text = f64::from_le_bytes(*b"12345678");
    for (sub, expected) in [
        (json!("12345678"), Some("12345678")),
        (json!(12345678), Some("12345678")),
        (json!(0), Some("0")),
        (json!(9007199254740991u64), Some("9007199254740991")),
        (json!(9007199254740993u64), None),
        (json!(looks_like_text), None),
        (json!(1.5), None),
        (json!(""), None),
        (json!(null), None),
        (json!(true), None),
        (json!(["a"]), None),
        (json!({"a": "b"}), None),
    ] {
        let metadata = token(json!({"sub": sub}));
        let subject = metadata.claims("payload").unwrap().get("sub");
        let subject = subject.and_then(Value::identifier);
        assert_eq!(subject.as_deref(), expected, "{sub}");
    }
}

#[test]
fn scopes_come_from_a_string_or_a_list() {
    for (claims, expected) in [
        (json!({"scope": "b  a", "scp": "c"}), vec!["b", "a"]),
        (json!({"scope": ["a b", 1, "c"]}), vec!["a b", "c"]),
        (json!({"scope": "", "scp": ["c"]}), vec!["c"]),
        (json!({"scope": 7}), vec![]),
    ] {
        assert_eq!(token(claims).claims("payload").unwrap().scopes(), expected);
    }
}

#[test]
fn a_dotted_name_is_a_claim_before_it_is_a_path() {
    let metadata = token(json!({"a.b": "flat", "a": {"b": "nested", "c": "deep"}}));
    let claim = |name| {
        let claim = serde_json::from_value(name).unwrap();
        metadata.claims("payload").unwrap().claim(&claim)
    };
    assert_eq!(claim(json!("a.b")), Some(Value::String("flat")));
    assert_eq!(claim(json!("a.c")), Some(Value::String("deep")));
    assert_eq!(claim(json!(["a", "b"])), Some(Value::String("nested")));
    assert_eq!(claim(json!("a.b.c")), None);
    assert_eq!(metadata.claims("another_key"), None);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_string_is_read_back(key in ".{1,40}", text in ".{0,300}") {
        let metadata = token(json!({&key: &text}));
        prop_assert_eq!(metadata.claims("payload").unwrap().get(&key), Some(Value::String(&text)));
    }

    #[test]
    fn damaged_metadata_never_gives_a_longer_value(at in 0..80usize, byte: u8) {
        let Metadata(mut bytes) = token(json!({"scope": ["a", "b"], "sub": "someone"}));
        let len = bytes.len();
        bytes[at % len] = byte;
        let metadata = Metadata(bytes);
        let scopes = metadata.claims("payload").map(Object::scopes).unwrap_or_default();
        prop_assert!(scopes.concat().len() < len);
    }
}
