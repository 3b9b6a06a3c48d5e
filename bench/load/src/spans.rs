//! Export requests with the fields, order and sizes of those from Envoy's OpenTelemetry tracer.
//!
//! Each kind of span is encoded once. Ids, times and the user are then written over placeholders
//! of the same width, so no two spans are alike and one costs little more than a copy.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Context;
use mcp_identity_proto::attr;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ScopeSpans, Span, span::SpanKind};
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, message};
use serde_json::json;

/// Name, version and User-Agent. Further names are invented, and belong to no family.
const CLIENTS: [(&str, &str, &str); 6] = [
    ("claude-code", "2.1.210", "claude-code/2.1.210 (cli)"),
    ("Cursor", "1.0.0", "Cursor/1.0.0 (darwin arm64)"),
    (
        "Visual Studio Code",
        "1.128.0",
        "Visual Studio Code/1.128.0",
    ),
    ("codex-mcp-client", "0.163.0", "codex-mcp-client/0.163.0"),
    ("openai-mcp", "1.0.0", "openai-mcp/1.0.0 (ChatGPT)"),
    ("python-httpx", "0.28.1", "python-httpx/0.28.1"),
];
const TOOLS: [&str; 4] = ["search", "read_file", "list_issues", "create_issue"];
const SAMPLED_ROOT: u32 = 0x101;
const USERS_PER_TENANT: u32 = 20;
const ENVOY_VERSION: &str =
    "0000000000000000000000000000000000000000/1.40.2/Clean/RELEASE/BoringSSL";

const TRACE_ID: &[u8; 16] = b"@trace-id-------";
const SPAN_ID: &[u8; 8] = b"@span-id";
const START: &[u8; 8] = b"@start--";
const END: &[u8; 8] = b"@end----";
const GUID: &str = "@guid---";
const USER: &str = "@user---";
const TENANT: &str = "@tenant-";

#[derive(clap::Args)]
pub struct Shape {
    /// Spans in each request.
    #[arg(long, default_value_t = 512)]
    pub batch: u32,
    /// Leave out the `mcp.record` tag, as for traffic that is not MCP.
    #[arg(long)]
    no_record: bool,
    /// Distinct subjects.
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..))]
    users: u32,
    /// Distinct client names.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    names: u32,
}

/// An endless supply of encoded export requests.
pub struct Requests {
    shape: Shape,
    /// By client name, then tool.
    templates: Vec<Template>,
    resource: Vec<u8>,
    scope: Vec<u8>,
    random: fastrand::Rng,
}

impl Requests {
    pub fn new(shape: Shape) -> anyhow::Result<Self> {
        let templates = (0..shape.names as usize)
            .flat_map(|name| TOOLS.map(|tool| Template::new(span(name, tool, !shape.no_record))))
            .collect::<anyhow::Result<_>>()?;
        let mut resource = Vec::new();
        message::encode(1, &envoy_resource(), &mut resource);
        let scope = InstrumentationScope {
            name: "envoy".into(),
            version: ENVOY_VERSION.into(),
            ..Default::default()
        };
        let scope = ScopeSpans {
            scope: Some(scope),
            ..Default::default()
        }
        .encode_to_vec();
        Ok(Self {
            shape,
            templates,
            resource,
            scope,
            random: fastrand::Rng::new(),
        })
    }

    pub fn next(&mut self) -> anyhow::Result<Vec<u8>> {
        let now = u64::try_from(SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos())?;
        let mut scope_spans = Vec::with_capacity(self.shape.batch as usize * 1536);
        scope_spans.extend_from_slice(&self.scope);
        for _ in 0..self.shape.batch {
            let user = self.random.u32(..self.shape.users);
            let name = (user % self.shape.names) as usize;
            let template = &self.templates[name * TOOLS.len() + self.random.usize(..TOOLS.len())];
            template.append(&mut scope_spans, user, now, &mut self.random)?;
        }
        let mut resource_spans = self.resource.clone();
        append_field(2, &scope_spans, &mut resource_spans);
        let mut request = Vec::new();
        append_field(1, &resource_spans, &mut request);
        Ok(request)
    }
}

/// One span as a field of `ScopeSpans`, with the places of its placeholders.
struct Template {
    bytes: Vec<u8>,
    trace_id: usize,
    span_id: usize,
    start: usize,
    end: usize,
    guid: usize,
    user_and_tenant: Option<(usize, usize)>,
}

impl Template {
    fn new(span: Span) -> anyhow::Result<Self> {
        let mut bytes = Vec::new();
        message::encode(2, &span, &mut bytes);
        let find = |mark: &[u8]| memchr::memmem::find(&bytes, mark).context("no placeholder");
        Ok(Self {
            trace_id: find(TRACE_ID)?,
            span_id: find(SPAN_ID)?,
            start: find(START)?,
            end: find(END)?,
            guid: find(GUID.as_bytes())?,
            user_and_tenant: find(USER.as_bytes()).ok().zip(find(TENANT.as_bytes()).ok()),
            bytes,
        })
    }

    fn append(
        &self,
        out: &mut Vec<u8>,
        user: u32,
        now: u64,
        random: &mut fastrand::Rng,
    ) -> anyhow::Result<()> {
        let from = out.len();
        out.extend_from_slice(&self.bytes);
        let span = &mut out[from..];
        random.fill(&mut span[self.trace_id..][..16]);
        random.fill(&mut span[self.span_id..][..8]);
        let start = now - random.u64(1_000_000..300_000_000);
        span[self.start..][..8].copy_from_slice(&start.to_le_bytes());
        span[self.end..][..8].copy_from_slice(&now.to_le_bytes());
        let mut write =
            |at: usize, n: u32| hex::encode_to_slice(n.to_be_bytes(), &mut span[at..][..8]);
        write(self.guid, random.u32(..))?;
        write(self.guid + 28, random.u32(..))?;
        if let Some((user_at, tenant_at)) = self.user_and_tenant {
            write(user_at, user)?;
            write(tenant_at, user / USERS_PER_TENANT)?;
        }
        Ok(())
    }
}

fn span(name: usize, tool: &str, with_record: bool) -> Span {
    let invented = (
        format!("acme-agent-{name}"),
        format!("acme-agent-{name}/0.4.2"),
    );
    let (name, version, user_agent) =
        *CLIENTS
            .get(name)
            .unwrap_or(&(&invented.0, "0.4.2", &invented.1));
    let url = if with_record {
        "http://mcp.example.com/mcp"
    } else {
        "http://api.example.com/v1/items"
    };
    let mut attributes = strings(&[
        ("node_id", "gateway-7d9c6b5f4-x2k8q"),
        ("zone", ""),
        (
            "guid:x-request-id",
            &format!("{GUID}-5c1e-9a47-b3d2-6f0e8a91c4d7"),
        ),
        ("http.url", url),
        ("http.method", "POST"),
        ("downstream_cluster", "-"),
        ("user_agent", user_agent),
        ("http.protocol", "HTTP/1.1"),
        ("peer.address", "10.12.0.37"),
        ("request_size", "321"),
        ("response_size", "148"),
        ("component", "proxy"),
        ("upstream_cluster", "mcp_server"),
        ("upstream_cluster.name", "mcp_server"),
        ("http.status_code", "200"),
        ("response_flags", "-"),
    ]);
    if with_record {
        // The three tags of envoy/envoy.yaml.
        attributes.extend(strings(&[
            (attr::CLIENT_VERSION, version),
            (attr::RECORD, &record(name, version, tool)),
            (attr::CLIENT_NAME, name),
        ]));
    }
    Span {
        trace_id: TRACE_ID.to_vec(),
        span_id: SPAN_ID.to_vec(),
        name: "ingress".into(),
        kind: SpanKind::Server.into(),
        start_time_unix_nano: u64::from_le_bytes(*START),
        end_time_unix_nano: u64::from_le_bytes(*END),
        attributes,
        flags: SAMPLED_ROOT,
        ..Default::default()
    }
}

/// The filter's record of an authenticated `tools/call`, in the order that the filter writes it.
fn record(name: &str, version: &str, tool: &str) -> String {
    let subject = format!("{USER}-41d8-4c0a-9e55-27b3f1a6d90c");
    let members = [
        (attr::AUTH_MODE, json!("oauth")),
        (attr::AUTH_ISSUER, json!("https://login.example.com")),
        (attr::AUTH_SUBJECT, json!(subject)),
        (attr::AUTH_TENANT, json!(format!("org_{TENANT}"))),
        (attr::AUTH_CLIENT_ID, json!("desktop-app")),
        (attr::AUTH_SCOPES, json!(["mcp:read", "mcp:write"])),
        (attr::CLIENT_NAME, json!(name)),
        (attr::CLIENT_VERSION, json!(version)),
        (attr::CLIENT_SOURCE, json!("meta")),
        (attr::CLIENT_CAPABILITIES, json!(["elicitation", "roots"])),
        (attr::METHOD, json!("tools/call")),
        (attr::TOOL, json!(tool)),
        (attr::REQUEST_ID, json!("7")),
        (attr::OUTCOME, json!("ok")),
        (attr::PROTOCOL_VERSION, json!("2026-07-28")),
        (attr::REQUESTED_VERSION, json!("2026-07-28")),
    ];
    let members = members.map(|(key, value)| format!("\"{key}\":{value}"));
    format!("{{{}}}", members.join(","))
}

fn envoy_resource() -> Resource {
    let attributes = strings(&[
        ("service.name", "mcp-gateway"),
        ("telemetry.sdk.language", "cpp"),
        ("telemetry.sdk.name", "envoy"),
        ("telemetry.sdk.version", ENVOY_VERSION),
    ]);
    Resource {
        attributes,
        ..Default::default()
    }
}

fn strings(pairs: &[(&str, &str)]) -> Vec<KeyValue> {
    let pair = |&(key, value): &(&str, &str)| KeyValue {
        key: key.into(),
        value: Some(AnyValue {
            value: Some(any_value::Value::StringValue(value.into())),
        }),
        ..Default::default()
    };
    pairs.iter().map(pair).collect()
}

fn append_field(number: u32, content: &[u8], out: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, out);
    encode_varint(content.len() as u64, out);
    out.extend_from_slice(content);
}
