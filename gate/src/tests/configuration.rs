use serde_json::json;

use super::{JSON, Run, call};
use crate::config::Config;

#[test]
fn mistakes_are_named() {
    for (configuration, error) in [
        (r#"{"tool": {}}"#, "unknown field `tool`"),
        (r#"{"auth": {"claim": "x"}}"#, "unknown field `claim`"),
        (r#"{"default": "open"}"#, "expected `allow` or `deny`"),
        (r#"{"tools": ["a"]}"#, "an object from tool names"),
        (r#"{"tools": {"a": "read"}}"#, "tools.a: invalid type"),
        (r#"{"tools": {"a": null}}"#, "tools.a: invalid type"),
        (r#"{"tools": {"a": ["x"], "a": []}}"#, "`a` is listed twice"),
        (r#"{"tools": {"a*": [], "a*": []}}"#, "`a*` is listed twice"),
        (r#"{"tools": {"*_all": []}}"#, "only at its end"),
        (r#"{"tools": {"a ": ["x"]}}"#, "space at either end"),
        (
            r#"{"tools": {"a": ["read write"]}}"#,
            "`read write` is not a scope",
        ),
        (r#"{"tools": {"a": [""]}}"#, "is not a scope"),
        (
            r#"{"exempt_paths": ["token"]}"#,
            "`token` is not an exact path",
        ),
        (r#"{"exempt_paths": ["/oauth/*"]}"#, "not an exact path"),
        (r#"{"auth": {"resource_metadata": "https://a/\""}}"#, "URL"),
        (r#"{"auth": {"jwt_key": ""}}"#, "auth.jwt_key"),
        (r#"{"list_limit": 8}"#, "counts bytes"),
    ] {
        let found = Config::parse(configuration.as_bytes()).unwrap_err();
        assert!(found.contains(error), "{configuration}: {found}");
    }
}

#[test]
fn the_closest_rule_decides() {
    let rules = r#"{"tools": {"a*": ["short"], "abc": ["exact"], "abc*": ["long"], "*": ["any"], "ab*": ["middle"]}}"#;
    for (tool, needed) in [
        ("abc", "exact"),
        ("abcd", "long"),
        ("abd", "middle"),
        ("a", "short"),
        ("ABC", "any"),
    ] {
        for scope in ["exact", "long", "middle", "short", "any"] {
            let run = Run::new(rules, Some(json!({"scope": scope}))).post(&[JSON], &call(tool), 99);
            assert_eq!(run.is_stopped, scope != needed, "{tool} with {scope}");
        }
    }
}

#[test]
fn every_scope_is_needed_whole() {
    let rules = r#"{"tools": {"t": ["a", "admin"]}}"#;
    for (claims, is_allowed) in [
        (json!({"scope": "admin b a"}), true),
        (json!({"scp": ["a", "admin"]}), true),
        (json!({"scope": "admin"}), false),
        (json!({"scope": "a admin:read superadmin Admin"}), false),
        (json!({"scope": "a,admin"}), false),
        (json!({"scope": ["a admin"]}), false),
        (json!({"scope": {"a": 1, "admin": 1}}), false),
        (json!({"roles": ["a", "admin"]}), false),
    ] {
        let run = Run::new(rules, Some(claims.clone())).post(&[JSON], &call("t"), 99);
        assert_eq!(!run.is_stopped, is_allowed, "{claims}");
    }
}

#[test]
fn with_no_configuration_no_tool_is_allowed() {
    let run = Run::new("", Some(json!({"scope": "admin"}))).post(&[JSON], &call("search"), 99);
    assert_eq!(run.cause().unwrap(), "unlisted_tool");
}
