//! The wire-level path against the same rules applied to a full prost decode.

use std::collections::BTreeMap;

use hmac::{Hmac, KeyInit, Mac};
use mcp_identity_proto::otlp::wire::{self, Value as Wire};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, span::Event};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use prost::Message;
use serde_json::{Value as Json, json};

use super::attributes::MAX_UNKNOWN;
use super::*;
use crate::budget::Budget;
use crate::family::Signals;
use crate::reload::fixed;

const KEY: &[u8] = b"0123456789abcdef0123456789abcdef";
const RAW: [&str; 4] = [
    "mcp.record",
    "mcp.auth.issuer",
    "mcp.auth.subject",
    "mcp.auth.tenant",
];
const PRIVATE: [&str; 3] = ["peer.address", "gen_ai.tool.call.arguments.q", "url.query"];

type Pairs = Vec<(&'static str, Json)>;

fn enrich_within(request: &[u8], memory: usize) -> Result<Vec<u8>, Exhausted> {
    let config = Config::default();
    let key = fixed(Some(Key::new(KEY).unwrap()));
    let enricher = Enricher::new(&config, key, fixed(Rules::built_in()));
    let insights = Insights::new(&config.events, &config.metrics, &config.counting);
    let mut lease = Budget::new(memory).admit().unwrap();
    if enricher.leaves_alone(request) {
        return Ok(request.to_vec());
    }
    Ok(enricher
        .enrich(request, &insights, &mut lease, &mut drop)?
        .request)
}

fn enrich(request: &ExportTraceServiceRequest) -> ExportTraceServiceRequest {
    let enriched = enrich_within(&request.encode_to_vec(), usize::MAX).unwrap();
    ExportTraceServiceRequest::decode(&enriched[..]).unwrap()
}

fn any_value(json: &Json) -> AnyValue {
    let value = match json {
        Json::String(text) => Some(Value::StringValue(text.clone())),
        Json::Bool(flag) => Some(Value::BoolValue(*flag)),
        Json::Array(items) => Some(Value::ArrayValue(ArrayValue {
            values: items.iter().map(any_value).collect(),
        })),
        other => other.as_i64().map(Value::IntValue),
    };
    AnyValue { value }
}

fn key_values<K: ToString>(pairs: impl IntoIterator<Item = (K, Json)>) -> Vec<KeyValue> {
    let key_value = |(key, value): (K, Json)| KeyValue {
        key: key.to_string(),
        value: Some(any_value(&value)),
        ..KeyValue::default()
    };
    pairs.into_iter().map(key_value).collect()
}

fn request(resource: Pairs, spans: Vec<Span>) -> ExportTraceServiceRequest {
    let resource_spans = vec![ResourceSpans {
        resource: Some(Resource {
            attributes: key_values(resource),
            ..Resource::default()
        }),
        scope_spans: vec![ScopeSpans {
            spans,
            ..ScopeSpans::default()
        }],
        schema_url: "schema".into(),
    }];
    ExportTraceServiceRequest { resource_spans }
}

#[derive(Clone, Debug)]
struct Sample {
    name: &'static str,
    plain: Pairs,
    record: Option<Pairs>,
    event: Pairs,
}

impl Sample {
    fn span(&self, name: &str, attributes: Vec<KeyValue>, event: Pairs) -> Span {
        Span {
            name: name.into(),
            trace_id: vec![7; 16],
            end_time_unix_nano: 9,
            dropped_attributes_count: 3,
            attributes,
            events: vec![Event {
                attributes: key_values(event),
                ..Event::default()
            }],
            ..Span::default()
        }
    }

    fn sent(&self) -> Span {
        let record = self
            .record
            .clone()
            .map(|pairs| ("mcp.record", Json::from_iter(pairs).to_string().into()));
        self.span(
            self.name,
            key_values(self.plain.iter().cloned().chain(record)),
            self.event.clone(),
        )
    }

    /// The contract's rules, written for clarity alone.
    fn expected(&self) -> Span {
        let names_mcp = |(key, _): &(&str, Json)| key.starts_with("mcp.") && !RAW.contains(key);
        let is_mcp = self.record.is_some() || self.plain.iter().any(names_mcp);
        let event = scrubbed(&self.event, is_mcp);
        if !is_mcp || self.name.starts_with("router ") {
            return self.span(self.name, key_values(scrubbed(&self.plain, is_mcp)), event);
        }
        let all: BTreeMap<_, _> = self
            .plain
            .iter()
            .chain(self.record.iter().flatten())
            .cloned()
            .collect();
        let text = |key| all.get(key).and_then(Json::as_str);
        let mut out = BTreeMap::from_iter(scrubbed(&Vec::from_iter(all.clone()), true));
        out.remove("user_pid");
        if let Some((issuer, subject)) = text("mcp.auth.issuer").zip(text("mcp.auth.subject"))
            && !issuer.contains('|')
        {
            out.insert("user_pid", hmac(&format!("{issuer}|{subject}")));
        }
        out.extend(text("mcp.auth.tenant").map(|tenant| ("account_pid", hmac(tenant))));
        if out.contains_key("user_pid") || out.contains_key("account_pid") {
            out.insert("mcp.pid.key_id", Key::new(KEY).unwrap().id().into());
        }
        let signals = Signals {
            name: text("mcp.client.name"),
            user_agent: text("user_agent"),
            ..Signals::default()
        };
        out.insert(
            "mcp.client.family",
            Rules::built_in().classify(&signals).family.into(),
        );
        let name = match (text("mcp.method.name"), text("gen_ai.tool.name")) {
            _ if self.record.is_none() && text("component").is_none() => self.name.to_owned(),
            (Some(method), Some(tool)) => format!("{method} {tool}"),
            (method, _) => method.unwrap_or(self.name).to_owned(),
        };
        self.span(&name, key_values(out), event)
    }
}

fn scrubbed(pairs: &Pairs, is_mcp: bool) -> Pairs {
    let stays = |(key, _): &&(&str, Json)| !(RAW.contains(key) || is_mcp && PRIVATE.contains(key));
    let cut = |(key, value): &(&'static str, Json)| match value
        .as_str()
        .and_then(|text| text.split_once('?'))
    {
        Some((url, query)) if *key == "http.url" && (is_mcp || query.contains("sessionId")) => {
            (*key, url.into())
        }
        _ => (*key, value.clone()),
    };
    pairs.iter().filter(stays).map(cut).collect()
}

fn hmac(text: &str) -> Json {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(KEY)
        .unwrap()
        .chain_update(text);
    hex::encode(mac.finalize().into_bytes()).into()
}

fn pairs(most: usize) -> impl Strategy<Value = Pairs> {
    let choices = [
        ("mcp.auth.issuer", json!(["https://idp", "a|b"])),
        ("mcp.auth.subject", json!([" alice\n", "é".repeat(300)])),
        ("mcp.auth.tenant", json!(["acme"])),
        ("mcp.client.name", json!(["Cursor", "node", "客户端"])),
        ("mcp.client.family", json!(["forged"])),
        ("mcp.method.name", json!(["tools/call", "ping"])),
        ("mcp.auth.scopes", json!([["a", "b\""], []])),
        ("mcp.future", json!([true, 5, "x".repeat(200)])),
        ("gen_ai.tool.name", json!(["search"])),
        ("gen_ai.tool.call.arguments.q", json!(["payload"])),
        ("user_pid", json!(["forged"])),
        ("user_agent", json!(["-", "claude-code/2.1 (cli)"])),
        ("component", json!(["proxy"])),
        (
            "http.url",
            json!([
                "http://h/mcp",
                "http://h/?a=1",
                "http://h/m?a=1&sessionId=s"
            ]),
        ),
        ("url.query", json!(["a=1"])),
        ("peer.address", json!(["10.0.0.1"])),
        ("db.statement", json!(["SELECT ?", -1, ""])),
    ];
    let each = |(key, values): (&'static str, Json)| {
        Vec::from_iter(
            values
                .as_array()
                .unwrap()
                .iter()
                .map(|value| (key, value.clone())),
        )
    };
    prop::collection::vec(
        select(Vec::from_iter(choices.into_iter().flat_map(each))),
        0..most,
    )
}

fn sample() -> impl Strategy<Value = Sample> {
    let name = select(&["ingress", "ingress", "GET /", "router mcp egress"]);
    (name, pairs(8), prop::option::of(pairs(16)), pairs(3)).prop_map(
        |(name, plain, record, event)| Sample {
            name,
            plain,
            record,
            event,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn it_agrees_with_a_full_decode(resource in pairs(4), samples in prop::collection::vec(sample(), 0..6)) {
        let sent = request(resource.clone(), samples.iter().map(Sample::sent).collect());
        let mut enriched = enrich(&sent);
        prop_assert_eq!(&enrich(&enriched).encoded_len(), &enriched.encoded_len(), "a second collector changed it");
        let mut expected = request(scrubbed(&resource, false), samples.iter().map(Sample::expected).collect());
        for request in [&mut enriched, &mut expected] {
            for span in &mut request.resource_spans[0].scope_spans[0].spans {
                span.attributes.sort_by(|one, other| one.key.cmp(&other.key));
            }
        }
        prop_assert_eq!(enriched, expected);
    }
}

fn wrapped(span: &[u8]) -> Vec<u8> {
    [2, 2, 1].into_iter().fold(span.to_vec(), |inner, number| {
        let mut outer = Vec::new();
        wire::put(&mut outer, 99, Wire::Varint(1));
        wire::put(&mut outer, number, Wire::Bytes(&inner));
        outer
    })
}

#[test]
fn unknown_fields_survive_on_every_span() {
    const UNKNOWN: &[u8] = b"\xa2\x06\x03new";
    let span = |pairs: Pairs| {
        let known = Span {
            attributes: key_values(pairs),
            ..Span::default()
        };
        wrapped(&[UNKNOWN, &known.encode_to_vec()].concat())
    };
    let other = span(vec![("a", json!(1)), ("a", json!(2))]);
    assert_eq!(enrich_within(&other, usize::MAX).unwrap(), other);
    let enriched = enrich_within(&span(vec![("mcp.record", json!("{}"))]), usize::MAX).unwrap();
    assert_eq!(
        enriched,
        span(vec![("mcp.client.family", json!("unknown"))])
    );
}

#[test]
fn attributes_past_the_limit_are_counted_and_identity_is_still_read() {
    let filler = (0..MAX_UNKNOWN + 5).map(|number| (format!("a{number}"), json!(1)));
    let record = (
        "mcp.record".to_owned(),
        json!(r#"{"mcp.auth.tenant":"acme"}"#),
    );
    let span = Span {
        attributes: key_values(filler.chain([record])),
        ..Span::default()
    };
    let enriched = enrich(&request(vec![], vec![span]));
    let span = &enriched.resource_spans[0].scope_spans[0].spans[0];
    assert_eq!(span.dropped_attributes_count, 5);
    assert!(
        span.attributes
            .contains(&key_values([("account_pid", hmac("acme"))])[0])
    );
}

#[test]
fn growth_stops_at_the_budget() {
    let span = Span {
        attributes: key_values([("mcp.record", json!(r#"{"mcp.auth.tenant":"a"}"#))]),
        ..Span::default()
    };
    let sent = request(vec![], vec![span; 2000]).encode_to_vec();
    assert_eq!(
        enrich_within(&sent, 2 * sent.len()).err(),
        Some(Exhausted::ForGood)
    );
    assert!(enrich_within(&sent, 5 * sent.len()).is_ok());
}
