//! Counts one call once, however many spans describe it. docs/events.md states the rule.
//!
//! The collector and the report share it. It takes spans in any order, and has no clock.

use super::recent::{Recent, digest};
use crate::call::{Call, Origin, SpanLink};

/// How far apart two spans of one call may start, when no parent link ties them.
const TOLERANCE_MILLIS: u64 = 1000;
/// How long a server's spans are passed over after one of them repeated the filter's.
const BEHIND_FILTER_MILLIS: u64 = 60 * 60 * 1000;
/// The most spans of a list that one lookup compares, which bounds the cost of a span.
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

/// Who made a span. Here and below, text is a short digest, and zero when the span does not say.
#[derive(Clone, Copy, Debug)]
struct Hop {
    service: u16,
    rank: Rank,
}

/// Who made a span, and of what.
#[derive(Clone, Copy, Debug)]
struct Witness {
    method: u16,
    target: u16,
    hop: Hop,
}

impl Witness {
    fn same_operation(&self, other: &Self) -> bool {
        agree(self.method, other.method) && agree(self.target, other.target)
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
    pub start_millis: u64,
    trace: u32,
    operation: u32,
    request: u16,
    user: u16,
    witness: Witness,
}

impl Sighting {
    pub fn of(call: &Call<'_>) -> Self {
        let target = call.tool.or(call.prompt);
        let [method, target] = [call.method, target].map(|text| text.map_or(0, digest));
        let shorten = |digest: u64| (digest as u16).max(u16::from(digest != 0));
        Self {
            ids: Ids::of(&call.link),
            start_millis: call.start_unix_nanos / 1_000_000,
            trace: digest(u128::from_le_bytes(call.link.trace_id)) as u32,
            operation: (method ^ target.rotate_left(32)) as u32,
            request: short(call.request_id),
            user: short(call.user_pid),
            witness: Witness {
                method: shorten(method),
                target: shorten(target),
                hop: Hop {
                    service: short(call.service),
                    rank: match call.origin {
                        Origin::Record if call.user_pid.is_some() => Rank::RecordWithUser,
                        Origin::Record => Rank::Record,
                        Origin::Plain => Rank::Plain,
                        Origin::Unfiltered => Rank::Unfiltered,
                    },
                },
            },
        }
    }

    pub fn rank(&self) -> Rank {
        self.witness.hop.rank
    }

    /// Where the spans of this operation and this kind are listed, that started about then.
    fn list_key(&self, is_record: bool, at_millis: u64) -> u64 {
        let slot = at_millis / (2 * TOLERANCE_MILLIS);
        (u64::from(self.operation) << 32) ^ (slot << 1) ^ u64::from(is_record)
    }

    /// How long before or after `other` this started, if the two can be one call.
    fn distance(&self, other: &Outline) -> Option<u32> {
        let apart = (self.start_millis as u32).wrapping_sub(other.start_millis) as i32;
        let alike = agree(self.request, other.request) && agree(self.user, other.user);
        Some(apart.unsigned_abs()).filter(|&it| alike && u64::from(it) <= TOLERANCE_MILLIS)
    }
}

/// Enough of a span to know another of the same call, when no parent link ties them.
struct Outline {
    /// Wraps around, as only differences matter.
    start_millis: u32,
    trace: u32,
    request: u16,
    user: u16,
    service: u16,
    rank: Rank,
    /// Whether it stands for its call, and has yet to meet the other kind of span.
    is_single: bool,
}

impl Outline {
    fn hop(&self) -> Hop {
        Hop {
            service: self.service,
            rank: self.rank,
        }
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
    /// By operation, time and kind. Appending to a list touches less memory than a table's entry.
    lists: Recent<Vec<Outline>>,
    /// For plain spans and for the filter's, the first service seen and whether there was a second.
    /// With one Envoy and nothing else, no list is ever searched.
    services: [Option<(u16, bool)>; 2],
    /// When each server last repeated one of the filter's spans.
    behind_filter: Recent<u64>,
}

impl Ledger {
    pub fn new(remembered_spans: usize) -> Self {
        Self {
            spans: Recent::new(remembered_spans),
            children: Recent::new(remembered_spans),
            upstreams: Recent::new(remembered_spans),
            lists: Recent::new(remembered_spans),
            services: [None; 2],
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
        let is_listed = span.rank() != Rank::Unfiltered && span.witness.method != 0;
        let mut other = self.linked(span, parent);
        let is_certain = other.is_some() || span.witness.target != 0;
        if is_listed {
            other = other.or_else(|| self.same_kind_in_trace(span));
            // One of the filter's spans pairs with one plain span, even when a link has tied them.
            if other.is_none_or(|it| it.rank.is_record() != span.rank().is_record()) {
                other = other.or(self.take_twin(span));
            }
        }
        match other {
            Some(other) if is_certain => self.learn(span, other),
            None if self.is_behind_filter(span) => return Count::Repeat(Rank::Record),
            _ => {}
        }

        if own != 0 {
            self.spans.insert(own, span.witness);
        }
        if parent != 0 {
            self.children.insert(parent, span.witness);
        }
        if is_listed {
            self.list(span, other.is_none());
        }
        other.map_or(Count::First, |other| Count::Repeat(other.rank))
    }

    fn linked(&self, span: &Sighting, parent: u64) -> Option<Hop> {
        let parent = (parent != 0).then(|| self.spans.get(parent)).flatten();
        let mut linked = parent.into_iter().chain(self.children.get(span.ids.own));
        Some(linked.find(|it| it.same_operation(&span.witness))?.hop)
    }

    /// Only for a tool or prompt: an agent does send one `initialize` to several servers in a trace.
    fn same_kind_in_trace(&mut self, span: &Sighting) -> Option<Hop> {
        let (is_record, service) = (span.rank().is_record(), span.witness.hop.service);
        let (first, several) = self.services[usize::from(is_record)]?;
        (span.witness.target != 0 && (several || first != service)).then_some(())?;
        let is_next_hop = |it: &Outline| it.trace == span.trace && it.service != service;
        Some(self.nearest(span, is_record, is_next_hop)?.hop())
    }

    /// A plain span for one of the filter's, or the reverse, in any trace.
    fn take_twin(&mut self, span: &Sighting) -> Option<Hop> {
        let other_kind = !span.rank().is_record();
        self.services[usize::from(other_kind)]?;
        let twin = self.nearest(span, other_kind, |it| it.is_single)?;
        twin.is_single = false;
        Some(twin.hop())
    }

    /// Prefers the same trace, then the nearest in time.
    fn nearest(
        &mut self,
        span: &Sighting,
        is_record: bool,
        test: impl Fn(&Outline) -> bool,
    ) -> Option<&mut Outline> {
        let earliest = span.start_millis.saturating_sub(TOLERANCE_MILLIS);
        let keys =
            [earliest, earliest + 2 * TOLERANCE_MILLIS].map(|at| span.list_key(is_record, at));
        let lists = self.lists.lists(keys);
        let found = lists.flat_map(|list| list.iter_mut().rev().take(MOST_COMPARED));
        let found = found.filter(|it| test(it));
        let found = found.filter_map(|it| Some(((it.trace != span.trace, span.distance(it)?), it)));
        Some(found.min_by_key(|(order, _)| *order)?.1)
    }

    fn list(&mut self, span: &Sighting, is_single: bool) {
        let Hop { service, rank } = span.witness.hop;
        let (first, several) =
            self.services[usize::from(rank.is_record())].get_or_insert((service, false));
        *several |= *first != service;
        let outline = Outline {
            start_millis: span.start_millis as u32,
            trace: span.trace,
            request: span.request,
            user: span.user,
            service,
            rank,
            is_single,
        };
        let key = span.list_key(rank.is_record(), span.start_millis);
        self.lists.push(key, outline);
    }

    /// Notes a server that is behind the filter. Its spans often arrive first and know less.
    fn learn(&mut self, span: &Sighting, other: Hop) {
        let mut pair = [span.witness.hop, other];
        pair.sort_by_key(|hop| hop.rank);
        let [proxy, server] = pair;
        if proxy.rank.is_record() && server.rank == Rank::Plain && proxy.service != server.service {
            self.behind_filter
                .insert(server.service.into(), span.start_millis);
        }
    }

    fn is_behind_filter(&self, span: &Sighting) -> bool {
        span.rank() == Rank::Plain
            && (self.behind_filter.get(span.witness.hop.service.into()))
                .is_some_and(|at| at.abs_diff(span.start_millis) < BEHIND_FILTER_MILLIS)
    }
}
