//! Counts one call once, however many spans describe it. docs/events.md states the rule.
//!
//! The collector and the report share it. It takes spans in any order, and has no clock.

use super::recent::{Recent, digest};
use crate::call::{Call, Origin, SpanLink};

/// How far apart two spans of one call may start, when no parent link ties them.
const TOLERANCE_MILLIS: u64 = 1000;
/// How long a server's spans are passed over after one of them repeated the filter's.
const BEHIND_FILTER_MILLIS: u64 = 60 * 60 * 1000;
/// The most waiting spans that one lookup compares, which bounds the cost of a span.
const MOST_COMPARED: usize = 1024;

/// How much a span knows about its call, most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    RecordWithUser,
    Record,
    Plain,
    Unfiltered,
}

impl Rank {
    pub const ALL: [Self; 4] = [
        Self::RecordWithUser,
        Self::Record,
        Self::Plain,
        Self::Unfiltered,
    ];

    pub fn is_record(self) -> bool {
        self <= Self::Record
    }
}

/// Who made a span, and of what. Each number is a digest, and zero when the span does not say.
#[derive(Clone, Copy, Debug)]
struct Witness {
    method: u16,
    target: u16,
    service: u16,
    rank: Rank,
}

impl Witness {
    fn same_operation(&self, other: &Self) -> bool {
        agree(self.method, other.method) && agree(self.target, other.target)
    }

    fn same_hop(&self, other: &Self) -> bool {
        self.service == other.service && self.rank.is_record() == other.rank.is_record()
    }
}

fn agree(a: u16, b: u16) -> bool {
    a == b || a == 0 || b == 0
}

fn short(text: Option<&str>) -> u16 {
    text.map_or(0, |text| (digest(text) as u16).max(1))
}

/// Digests of a span's ids. Zero stands for a missing id.
#[derive(Clone, Copy, Debug)]
pub struct Ids {
    pub own: u64,
    parent: u64,
}

impl Ids {
    pub fn of(link: &SpanLink) -> Self {
        let trace = u128::from_le_bytes(link.trace_id);
        let [own, parent] = [link.span_id, link.parent_id].map(|id| match u64::from_le_bytes(id) {
            0 => 0,
            id => digest((trace, id)),
        });
        Self { own, parent }
    }
}

/// What the rule needs to know of one span.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub ids: Ids,
    /// The trace and the tool or prompt. Zero without one, since an agent does send the same
    /// `initialize` to several servers in one trace.
    call_in_trace: u64,
    pub start_millis: u64,
    operation: u32,
    request: u16,
    user: u16,
    witness: Witness,
}

impl Sighting {
    pub fn of(call: &Call<'_>) -> Self {
        let target = call.tool.or(call.prompt);
        let [method, name] = [call.method, target].map(|text| text.map_or(0, digest));
        let shorten = |digest: u64| (digest as u16).max(u16::from(digest != 0));
        let trace = u128::from_le_bytes(call.link.trace_id);
        Self {
            ids: Ids::of(&call.link),
            call_in_trace: match target {
                Some(_) if trace != 0 => digest((trace, name)),
                _ => 0,
            },
            start_millis: call.start_unix_nanos / 1_000_000,
            operation: (method ^ name.rotate_left(32)) as u32,
            request: short(call.request_id),
            user: short(call.user_pid),
            witness: Witness {
                method: shorten(method),
                target: shorten(name),
                service: short(call.service),
                rank: match call.origin {
                    Origin::Record if call.user_pid.is_some() => Rank::RecordWithUser,
                    Origin::Record => Rank::Record,
                    Origin::Plain => Rank::Plain,
                    Origin::Unfiltered => Rank::Unfiltered,
                },
            },
        }
    }

    pub fn rank(&self) -> Rank {
        self.witness.rank
    }

    fn waiting_key(&self, is_record: bool, at_millis: u64) -> u64 {
        let slot = at_millis / (2 * TOLERANCE_MILLIS);
        (u64::from(self.operation) << 32) ^ (slot << 1) ^ u64::from(is_record)
    }

    fn outline(&self) -> Outline {
        Outline {
            start_millis: self.start_millis as u32,
            request: self.request,
            user: self.user,
            witness: self.witness,
        }
    }
}

/// Enough of a span to know another of the same call, when no parent link ties them.
#[derive(Clone, Copy)]
struct Outline {
    /// Wraps around, as only differences matter.
    start_millis: u32,
    request: u16,
    user: u16,
    witness: Witness,
}

impl Outline {
    /// How far apart the two started, if they can be one call.
    fn distance(&self, other: &Self) -> Option<u32> {
        let apart = (self.start_millis.wrapping_sub(other.start_millis) as i32).unsigned_abs();
        let alike = agree(self.request, other.request) && agree(self.user, other.user);
        (alike && u64::from(apart) <= TOLERANCE_MILLIS).then_some(apart)
    }
}

/// What a span adds to the count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// It is the first of its call.
    First,
    /// This very span came before.
    Retry,
    /// Another hop's span of this rank stands for its call.
    Repeat(Rank),
}

/// The spans seen lately.
pub struct Ledger {
    spans: Recent<Witness>,
    /// Each span under its parent's id, for parents that arrive later.
    children: Recent<Witness>,
    /// The parent of each of Envoy's upstream spans.
    upstreams: Recent<u64>,
    in_trace: Recent<Outline>,
    /// Counted spans, by operation and time, that may yet have a twin in another trace.
    waiting: Recent<Vec<Outline>>,
    /// When each server last repeated one of the filter's spans.
    behind_filter: Recent<u64>,
}

impl Ledger {
    pub fn new(remembered_spans: usize) -> Self {
        Self {
            spans: Recent::new(remembered_spans),
            children: Recent::new(remembered_spans),
            upstreams: Recent::new(remembered_spans),
            in_trace: Recent::new(remembered_spans),
            waiting: Recent::new(remembered_spans),
            behind_filter: Recent::new(remembered_spans),
        }
    }

    /// Notes an upstream span, which stands between a proxy's span and the next hop's.
    pub fn upstream(&mut self, ids: Ids) {
        if ids.own == 0 || ids.parent == 0 {
            return;
        }
        self.upstreams.insert(ids.own, ids.parent);
        if let Some(&child) = self.children.get(ids.own) {
            self.children.insert(ids.parent, child);
        }
    }

    pub fn count(&mut self, span: &Sighting) -> Count {
        let Ids { own, parent } = span.ids;
        if self.spans.get(own).is_some() {
            return Count::Retry;
        }
        let parent = self.upstreams.get(parent).copied().unwrap_or(parent);
        let in_trace = self.relative(span, parent);
        // One of the filter's spans pairs with one plain span, even when a link has tied them.
        let pairs = span.rank() != Rank::Unfiltered && span.witness.method != 0;
        let same_kind = in_trace.is_some_and(|it| it.rank.is_record() == span.rank().is_record());
        let twin = (pairs && !same_kind).then(|| self.take_twin(span));
        let other = in_trace.or(twin.flatten());

        match other {
            Some(other) if in_trace.is_some() || span.witness.target != 0 => {
                self.learn(span, other);
            }
            None if self.is_behind_filter(span) => return Count::Repeat(Rank::Record),
            None if pairs => {
                let key = span.waiting_key(span.rank().is_record(), span.start_millis);
                self.waiting.push(key, span.outline());
            }
            _ => {}
        }
        if own != 0 {
            self.spans.insert(own, span.witness);
        }
        if parent != 0 {
            self.children.insert(parent, span.witness);
        }
        if span.call_in_trace != 0 && in_trace.is_none() {
            self.in_trace.insert(span.call_in_trace, span.outline());
        }
        other.map_or(Count::First, |other| Count::Repeat(other.rank))
    }

    /// Another hop's span of the same call, in the same trace.
    fn relative(&self, span: &Sighting, parent: u64) -> Option<Witness> {
        let linked = [self.spans.get(parent), self.children.get(span.ids.own)];
        let mut linked = linked.into_iter().flatten();
        let found = linked.find(|other| other.same_operation(&span.witness));
        found.copied().or_else(|| {
            let other = self.in_trace.get(span.call_in_trace)?;
            other.distance(&span.outline())?;
            (!other.witness.same_hop(&span.witness)).then_some(other.witness)
        })
    }

    /// Takes the nearest in time of the other kind of span: a plain one for the filter's, or the reverse.
    fn take_twin(&mut self, span: &Sighting) -> Option<Witness> {
        let outline = span.outline();
        let keys = [
            span.start_millis.saturating_sub(TOLERANCE_MILLIS),
            span.start_millis + TOLERANCE_MILLIS,
        ]
        .map(|at| span.waiting_key(!span.rank().is_record(), at));
        let mut nearest = None;
        for key in keys {
            for (generation, list) in self.waiting.lists(key).enumerate() {
                let found = list.iter().take(MOST_COMPARED).enumerate();
                let found = found.filter_map(|(at, other)| {
                    Some((other.distance(&outline)?, key, generation, at))
                });
                nearest = found.chain(nearest).min();
            }
        }
        let (_, key, generation, at) = nearest?;
        let list = self.waiting.lists(key).nth(generation)?;
        Some(list.swap_remove(at).witness)
    }

    /// Notes a server that is behind the filter. Its spans often arrive first and know less.
    fn learn(&mut self, span: &Sighting, other: Witness) {
        let mut pair = [span.witness, other];
        pair.sort_by_key(|witness| witness.rank);
        let [proxy, server] = pair;
        if proxy.rank.is_record() && server.rank == Rank::Plain && proxy.service != server.service {
            self.behind_filter
                .insert(server.service.into(), span.start_millis);
        }
    }

    fn is_behind_filter(&self, span: &Sighting) -> bool {
        span.rank() == Rank::Plain
            && (self.behind_filter.get(span.witness.service.into()))
                .is_some_and(|at| at.abs_diff(span.start_millis) < BEHIND_FILTER_MILLIS)
    }
}
