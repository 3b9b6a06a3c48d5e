//! A request, as protobuf or JSON, through validation, enrichment, repair, splitting and JSON.
//! Whatever is accepted must come out as a request that prost reads, with no raw identity.
#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use mcp_identity::budget::Budget;
use mcp_identity::config::Config;
use mcp_identity::enrich::Enricher;
use mcp_identity::family::Rules;
use mcp_identity::insight::Insights;
use mcp_identity::pseudonym::Key;
use mcp_identity::reload::fixed;
use mcp_identity_proto::otlp::validate::{repair, validate};
use mcp_identity_proto::otlp::wire::{self, Value};
use mcp_identity_proto::otlp::{Signal, attribute, json, request};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;

const RAW: [&str; 4] = ["mcp.record", "mcp.auth.issuer", "mcp.auth.subject", "mcp.auth.tenant"];

static STAGES: LazyLock<(Enricher, Insights)> = LazyLock::new(|| {
    let mut config = Config::default();
    config.mcp_paths.push("/mcp".parse().unwrap());
    config.events.output = Some("-".into());
    config.events.otlp = true;
    let key = fixed(Some(Key::new(&[7; 32]).unwrap()));
    let insights = Insights::new(&config.events, &config.metrics, &config.counting);
    (Enricher::new(&config, key, fixed(Rules::built_in())), insights)
});

/// Nested lengths rarely survive a mutation, so most inputs describe just one span.
fn request_from(input: &[u8]) -> Option<Vec<u8>> {
    let (kind, bytes) = input.split_first()?;
    let mut out = Vec::new();
    match kind % 4 {
        0 => return Some(bytes.to_vec()),
        1 => return json::to_protobuf(Signal::Traces.request(), bytes, &mut out).ok().map(|()| out),
        2 => out.extend_from_slice(bytes),
        _ => {
            for line in bytes.split(|&byte| byte == b'\n') {
                let mut halves = line.splitn(2, |&byte| byte == b'=');
                let (key, text) = (halves.next()?, halves.next().unwrap_or_default());
                attribute::put(&mut out, 9, key, &attribute::Value::Text(text.into()));
            }
        }
    }
    Some([2, 2, 1].into_iter().fold(out, |inner, number| {
        let mut outer = Vec::new();
        wire::put(&mut outer, number, Value::Bytes(&inner));
        outer
    }))
}

fuzz_target!(|input: &[u8]| {
    let message = Signal::Traces.request();
    let Some(sent) = request_from(input) else { return };
    let Ok(bad_strings) = validate(message, &sent) else { return };
    assert_eq!(bad_strings == 0, ExportTraceServiceRequest::decode(&sent[..]).is_ok());

    let (enricher, insights) = &*STAGES;
    let mut lease = Budget::new(usize::MAX).admit().unwrap();
    let enriched = enricher.enrich(&sent, insights, &mut lease, &mut drop).unwrap();
    assert!(!enricher.leaves_alone(&sent) || request::items(&sent).eq(request::items(&enriched.request)));
    let mut out = enriched.request.clone();
    if bad_strings > 0 || enriched.needs_check {
        out.clear();
        repair(message, &enriched.request, &mut out);
    }
    let decoded = ExportTraceServiceRequest::decode(&request::split(&out, 64).concat()[..]).unwrap();
    let scopes = decoded.resource_spans.iter().flat_map(|resource| &resource.scope_spans);
    let spans: Vec<_> = scopes.flat_map(|scope| &scope.spans).collect();
    assert_eq!(spans.len(), request::items(&sent).count());
    for span in spans {
        let nested = span.events.iter().flat_map(|event| &event.attributes);
        assert!(span.attributes.iter().chain(nested).all(|pair| !RAW.contains(&&*pair.key)));
    }
    let mut line = Vec::new();
    json::write_json(message, &out, &mut line).unwrap();
    serde_json::from_slice::<serde::de::IgnoredAny>(&line).unwrap();
});
