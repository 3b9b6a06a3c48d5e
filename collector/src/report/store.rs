//! Keeps a few numbers for each MCP span, then counts each call once.

use std::borrow::Cow;
use std::num::NonZeroU64;
use std::ops::Range;

use foldhash::HashSet;
use mcp_identity_proto::otlp::request::{CONTENTS, RESOURCES};
use mcp_identity_proto::otlp::wire;
use serde::Serialize;

use super::catalogue::{Catalogue, Id};
use super::span::{self, Names, Raw, Revisions, Span};
use crate::call::Call;
use crate::family::{OTHER, Rules, SDK, Signals};
use crate::insight::counting::{Count, Ids, Ledger, Sighting};
use crate::insight::recent::digest;

const OVERFLOW: &str = "__overflow__";
/// Spans are counted in order of time, so this need only cover a few seconds of traffic.
const REMEMBERED_SPANS: usize = 100_000;
/// How long a span waits for one of its call that knows more, at each step of rank.
const RANK_DELAY_MILLIS: u64 = 1000;

/// One version of one product.
#[derive(Clone, Debug, Hash, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Client {
    pub family: String,
    /// Set in the families that hold many products: `other` and `sdk`.
    pub name: Option<String>,
    pub version: Option<String>,
}

impl Client {
    /// What the versions of one product share.
    pub fn product(&self) -> (&str, Option<&str>) {
        (&self.family, self.name.as_deref())
    }

    pub fn label(&self) -> String {
        let product = self.name.as_ref().unwrap_or(&self.family);
        match &self.version {
            Some(version) => format!("{product} {version}"),
            None => product.clone(),
        }
    }

    pub fn is_overflow(&self) -> bool {
        self.version.as_deref() == Some(OVERFLOW)
    }
}

#[derive(Debug, Hash)]
pub struct Protocol {
    pub in_force: Option<String>,
    /// The revisions requested and served, when the first was not granted.
    pub mismatch: Option<[Option<String>; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    ToolError,
    RpcError,
    HttpError,
    InputRequired,
    Accepted,
    Interrupted,
    Unread,
}

impl Outcome {
    fn named(name: &str) -> Self {
        match name {
            "ok" => Self::Ok,
            "tool_error" => Self::ToolError,
            "rpc_error" => Self::RpcError,
            "http_error" => Self::HttpError,
            "input_required" => Self::InputRequired,
            "accepted" => Self::Accepted,
            "interrupted" => Self::Interrupted,
            _ => Self::Unread,
        }
    }

    pub fn is_error(self) -> bool {
        matches!(self, Self::ToolError | Self::RpcError | Self::HttpError)
    }
}

/// One call.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub unix_millis: u64,
    pub user: Option<NonZeroU64>,
    pub account: Option<NonZeroU64>,
    pub micros: Option<u32>,
    pub client: Id,
    pub protocol: Id,
    /// Set for `tools/call`.
    pub tool: Option<u16>,
    pub capabilities: Option<u16>,
    pub outcome: Outcome,
    /// Whether this user's last tool call, just before, was to the same tool. The summary sets it.
    pub is_repeat: bool,
}

#[derive(Default)]
pub struct Catalogues {
    pub clients: Catalogue<Client>,
    pub protocols: Catalogue<Protocol>,
    pub tools: Catalogue<String>,
    pub capabilities: Catalogue<Vec<String>>,
}

/// What became of the spans that were read.
#[derive(Debug, Default, Serialize)]
pub struct SpanCounts {
    pub read: u64,
    pub not_mcp: u64,
    pub not_selected: u64,
    pub retries: u64,
    pub other_hops: u64,
}

/// The calls of the chosen period, in no order.
#[derive(Default)]
pub struct Calls {
    pub rows: Vec<Row>,
    pub names: Catalogues,
    pub spans: SpanCounts,
    /// Users who called before the period, and so are not new in it.
    pub earlier_users: HashSet<NonZeroU64>,
    pub key_ids: HashSet<u64>,
}

pub struct Selection {
    pub period: Range<u64>,
    pub service: Option<String>,
}

pub struct Store {
    selection: Selection,
    rules: Rules,
    rename_families: bool,
    spans: Vec<(Sighting, Row)>,
    upstreams: Vec<(u64, Ids)>,
    calls: Calls,
}

impl Store {
    pub fn new(selection: Selection, rules: Rules, rename_families: bool) -> Self {
        Self {
            selection,
            rules,
            rename_families,
            spans: Vec::new(),
            upstreams: Vec::new(),
            calls: Calls::default(),
        }
    }

    pub fn add_request(&mut self, request: &[u8]) {
        for resource in wire::children(request, RESOURCES) {
            let service = span::service(resource);
            let scopes = wire::children(resource, CONTENTS);
            for span in scopes.flat_map(|scope| wire::children(scope, CONTENTS)) {
                self.add_span(&Span::read(span), service.unchecked());
            }
        }
    }

    /// Counts each call once, by the collector's rule. Having all the spans, it can always let the
    /// one that knows most stand for a call.
    pub fn into_calls(mut self) -> Calls {
        let turn = |span: &Sighting| span.start_millis + span.rank() as u64 * RANK_DELAY_MILLIS;
        (self.spans).sort_unstable_by_key(|(span, _)| (turn(span), span.ids.own));
        self.upstreams.sort_unstable_by_key(|&(start, _)| start);
        let mut upstreams = self.upstreams.into_iter().peekable();
        let mut ledger = Ledger::new(REMEMBERED_SPANS);
        let counts = &mut self.calls.spans;
        self.spans.retain(|(span, _)| {
            let horizon = turn(span) + RANK_DELAY_MILLIS;
            while let Some((_, ids)) = upstreams.next_if(|&(start, _)| start <= horizon) {
                ledger.upstream(ids);
            }
            let count = ledger.count(span);
            counts.retries += u64::from(count == Count::Retry);
            counts.other_hops += u64::from(matches!(count, Count::Repeat(_)));
            count == Count::First
        });
        self.calls.rows = self.spans.into_iter().map(|(_, row)| row).collect();
        self.calls.rows.shrink_to_fit();
        self.calls
    }

    fn add_span(&mut self, span: &Span<'_>, service: Option<&str>) {
        let counts = &mut self.calls.spans;
        counts.read += 1;
        let start = span.start_unix_nanos;
        let in_service = (self.selection.service.as_deref()).is_none_or(|it| service == Some(it));
        let selected = in_service && self.selection.period.contains(&start);
        let Some(origin) = span.origin().filter(|_| !span.is_upstream) else {
            counts.not_mcp += 1;
            if span.is_upstream && selected {
                (self.upstreams).push((start / 1_000_000, Ids::of(&span.link)));
            }
            return;
        };
        let user = identity(&span.user, &span.issuer);
        if !selected {
            counts.not_selected += 1;
            let earlier = in_service && start < self.selection.period.start;
            self.calls.earlier_users.extend(user.filter(|_| earlier));
            return;
        }
        if span.key_id.is_set() {
            self.calls.key_ids.insert(digest(&span.key_id));
        }
        let call = Call {
            link: span.link,
            origin,
            start_unix_nanos: start,
            end_unix_nanos: span.end_unix_nanos,
            service,
            http_status: span.http_status.unchecked().and_then(|it| it.parse().ok()),
            method: span.method.unchecked(),
            tool: span.tool.unchecked(),
            prompt: span.prompt.unchecked(),
            request_id: span.request_id.unchecked(),
            outcome: span.outcome.unchecked(),
            error_type: span.error_type.unchecked(),
            user_pid: span.user.unchecked(),
            ..Call::default()
        };
        let names = &mut self.calls.names;
        let client = || client(&span.names, &self.rules, self.rename_families);
        let tool = || owned(span.tool.long()).unwrap_or_else(|| "(no name)".into());
        let row = Row {
            unix_millis: start / 1_000_000,
            user,
            account: identity(&span.account, &Raw::default()),
            micros: (call.operation_time()).map(|it| it.as_micros().min(u32::MAX.into()) as u32),
            client: names.clients.id(&span.names, client, overflowed_client),
            protocol: (names.protocols).id(
                &span.revisions,
                || protocol(&span.revisions),
                overflowed_protocol,
            ),
            // These two catalogues have one stand-in each, so their numbers stay small.
            tool: (call.method == Some("tools/call"))
                .then(|| names.tools.id(&span.tool, tool, |_| OVERFLOW.into()) as u16),
            capabilities: span.capabilities.as_ref().map(|raw| {
                let stand_in = |_| vec![OVERFLOW.into()];
                names.capabilities.id(raw, || raw.sorted(), stand_in) as u16
            }),
            outcome: Outcome::named(call.outcome_or_inferred()),
            is_repeat: false,
        };
        self.spans.push((Sighting::of(&call), row));
    }
}

fn identity(id: &Raw<'_>, issuer: &Raw<'_>) -> Option<NonZeroU64> {
    NonZeroU64::new(id.is_set().then(|| digest((id, issuer)))?)
}

fn owned(text: Option<Cow<'_, str>>) -> Option<String> {
    text.map(Cow::into_owned)
}

/// A span has its family, but only the rules know which of its names and versions are the product's.
fn client(names: &Names<'_>, rules: &Rules, rename: bool) -> Client {
    let user_agent = names.user_agent.user_agent();
    let [
        stored,
        hint,
        name,
        version,
        source,
        declared_name,
        declared_version,
    ] = [
        &names.family,
        &names.hint,
        &names.name,
        &names.version,
        &names.source,
        &names.declared_name,
        &names.declared_version,
    ]
    .map(Raw::short);
    let verdict = rules.classify(&Signals {
        hint: hint.as_deref(),
        user_agent: user_agent.as_deref(),
        name: name.as_deref(),
        version: version.as_deref(),
        source: source.as_deref(),
        declared_name: declared_name.as_deref(),
        declared_version: declared_version.as_deref(),
    });
    let family = (stored.as_deref().filter(|_| !rename)).unwrap_or(verdict.family);
    // The product that a browser's User-Agent named last may have been cut off. 5.0 is not its version.
    let is_cut_off = family != verdict.family && verdict.name == Some("Mozilla");
    let stated = version.as_deref().filter(|_| family != verdict.family);
    let version = verdict.version.or(stated).filter(|_| !is_cut_off);
    let name = verdict.name.filter(|_| matches!(family, OTHER | SDK));
    Client {
        family: family.to_owned(),
        name: name.map(str::to_owned),
        version: version.map(str::to_owned),
    }
}

fn overflowed_client(client: Client) -> Client {
    Client {
        name: None,
        version: Some(OVERFLOW.into()),
        ..client
    }
}

fn protocol(revisions: &Revisions<'_>) -> Protocol {
    let handshake = [&revisions.requested, &revisions.served];
    Protocol {
        in_force: owned(revisions.in_force.short()),
        mismatch: (revisions.mismatch).then(|| handshake.map(|it| owned(it.short()))),
    }
}

fn overflowed_protocol(protocol: Protocol) -> Protocol {
    Protocol {
        in_force: Some(OVERFLOW.into()),
        mismatch: protocol.mismatch.map(|_| [Some(OVERFLOW.into()), None]),
    }
}
