//! The reader finds what `serde_json` finds.

use std::collections::BTreeSet;

use mcp_identity_proto::mcp::{Handshake, Message, Reader};
use mcp_identity_proto::sanitise::{self, LONG, SHORT};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::documents::document;
use crate::{chunks, seeded, sizes};

fn read(mut reader: Reader, bytes: &[u8], sizes: &[usize]) -> (Vec<Message>, Option<u64>) {
    let mut messages = Vec::new();
    for chunk in chunks(bytes, sizes) {
        reader
            .feed(chunk, &mut |one| messages.push(one.clone()))
            .unwrap();
    }
    reader.finish().unwrap();
    (messages, reader.batch_size())
}

fn cut(value: &Value, limit: usize) -> Option<String> {
    sanitise::text(value.as_str()?.as_bytes(), limit).map(String::from)
}

fn expected(value: &Value) -> Option<String> {
    cut(value, SHORT)
}

fn check_handshake(handshake: &Handshake, [client, capabilities, version]: [&Value; 3]) {
    assert_eq!(handshake.client.name, expected(&client["name"]));
    assert_eq!(handshake.client.version, expected(&client["version"]));
    assert_eq!(handshake.protocol_version, expected(version));
    let names = handshake.capabilities.as_ref();
    let keys = capabilities.as_object().map(|object| {
        let clean = object
            .keys()
            .filter_map(|key| sanitise::text(key.as_bytes(), SHORT));
        clean.collect::<BTreeSet<_>>()
    });
    assert_eq!(
        json!(names.map(|all| all.names().collect::<Vec<_>>())),
        json!(keys)
    );
}

fn check_request(message: &Message, value: &Value) {
    let params = &value["params"];
    assert_eq!(message.method, expected(&value["method"]));
    assert_eq!(message.name, cut(&params["name"], LONG));
    match &value["id"] {
        Value::Number(id) => assert_eq!(
            message.id.as_ref().unwrap().parse(),
            Ok(id.as_f64().unwrap())
        ),
        id => assert_eq!(message.id, expected(id)),
    }
    let keys = ["clientInfo", "capabilities", "protocolVersion"];
    check_handshake(&message.params, keys.map(|key| &params[key]));
    let keys = ["clientInfo", "clientCapabilities", "protocolVersion"];
    let in_meta = |key| &params["_meta"][format!("io.modelcontextprotocol/{key}")];
    check_handshake(&message.meta, keys.map(in_meta));
}

fn check_answer(Message { answer, .. }: &Message, value: &Value) {
    let (result, error) = (&value["result"], &value["error"]);
    assert_eq!(answer.has_result, value.get("result").is_some());
    assert_eq!(answer.is_tool_error, result["isError"] == true);
    assert_eq!(answer.needs_input, result["resultType"] == "input_required");
    assert_eq!(answer.served_version, expected(&result["protocolVersion"]));
    assert_eq!(answer.has_error, error.is_object());
    assert_eq!(answer.error_code, error["code"].as_i64());
    assert_eq!(
        answer.refused_version,
        expected(&error["data"]["requested"])
    );
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_chunking_agrees_with_serde_json(text in document(), sizes in sizes()) {
        let value: Value = serde_json::from_str(&text).unwrap();
        let members = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);

        let (requests, batch_size) = read(Reader::of_request(), text.as_bytes(), &sizes);
        prop_assert_eq!(batch_size, value.as_array().map(|batch| batch.len() as u64));
        prop_assert_eq!(requests.len(), members.len().min(1));
        requests.iter().zip(members).for_each(|(found, value)| check_request(found, value));

        let (answers, _) = read(Reader::of_response(), text.as_bytes(), &sizes);
        prop_assert_eq!(answers.len(), members.len());
        answers.iter().zip(members).for_each(|(found, value)| check_answer(found, value));
    }
}

#[test]
fn invalid_bytes_and_lone_surrogates_are_dropped() {
    let body = b"{\"method\":\"a\x97b\\ud83dc\\ude00\\ud83d\\ud83d\\ude00\\ud83d\"}";
    for size in [1, usize::MAX] {
        let (messages, _) = read(Reader::of_request(), body, &[size]);
        assert_eq!(messages[0].method.as_deref(), Some("abc😀"));
    }
}

#[test]
fn the_first_32_capabilities_are_kept_in_any_order() {
    let names: Vec<_> = (100..200).map(|n| n.to_string()).collect();
    for order in [names.clone(), names.iter().rev().cloned().collect()] {
        let members: Vec<_> = order.iter().map(|name| format!("\"{name}\":1")).collect();
        let body = format!(
            r#"{{"params":{{"capabilities":{{{}}}}}}}"#,
            members.join(",")
        );
        let (messages, _) = read(Reader::of_request(), body.as_bytes(), &[7]);
        let kept = messages[0].params.capabilities.as_ref().unwrap();
        assert_eq!(kept.names().collect::<Vec<_>>(), names[..32]);
    }
}
