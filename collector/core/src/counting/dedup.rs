//! Decides which of a call's spans counts. docs/counting.md states the rule for users.
//!
//! Take a gateway's record G, its upstream span U, a sidecar's record S and the server's span X:
//!
//! ```text
//! G ── U ── S        X (in the caller's trace, with no link to S)
//! ```
//!
//! The links tie S to G, so whichever of the two is decided first counts. X has the same method,
//! tool and request id and starts within a second, so it is matched to that record and does not
//! count. If S arrives before U, nothing ties it to G yet. It lies inside G in time, so it waits.

use super::fingerprint::{Fingerprint, Ids, Rank};
use super::links::{Links, Node, State};
use super::nearby::{Entry, Nearby, TOLERANCE_MILLIS};
use crate::recent::{Recent, digest};

/// How far two proxies' clocks may differ for one span to still seem to lie inside the other.
const CLOCK_SKEW_MILLIS: i64 = 10;
/// The most spans of one service that wait for records without any of them being matched.
const MAX_CREDIT: u32 = 4096;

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

/// Remembers recent spans, to count each call once. It takes spans in any order.
pub struct Deduplicator {
    links: Links,
    records: Nearby,
    sdk_spans: Nearby,
    /// Each trace, operation and request id that a record has had. Only a second one is searched for.
    traces: Recent<()>,
    has_upstream_spans: bool,
    has_sdk_spans: bool,
    /// For each service that seems to be behind the filter, how many more of its spans may wait.
    /// A matched span earns two and a waiting span costs one, so a chance match costs little.
    credits: Recent<u32>,
}

impl Deduplicator {
    /// It remembers at least the last `remembered_spans`.
    pub fn new(remembered_spans: usize) -> Self {
        Self {
            links: Links::new(remembered_spans),
            records: Nearby::new(remembered_spans),
            sdk_spans: Nearby::new(remembered_spans),
            traces: Recent::new(remembered_spans),
            has_upstream_spans: false,
            has_sdk_spans: false,
            credits: Recent::new(remembered_spans),
        }
    }

    /// Notes an upstream span, which stands between a proxy's span and the next hop's.
    pub fn upstream(&mut self, ids: Ids) {
        self.has_upstream_spans = true;
        self.links.add_upstream(ids);
    }

    /// Decides on a span at once, from the spans that have come so far.
    pub fn count(&mut self, span: &Fingerprint) -> Count {
        match self.note(span) {
            Some(_) => Count::Retry,
            None => self.decide(span),
        }
    }

    /// Adds a span's links. If the span has come before, returns what was decided then.
    pub(super) fn note(&mut self, span: &Fingerprint) -> Option<State> {
        self.links.add(span)
    }

    /// Decides on a span that has been noted.
    pub(super) fn decide(&mut self, span: &Fingerprint) -> Count {
        self.settle_if_repeat(span)
            .unwrap_or_else(|| self.settle_as_call(span))
    }

    /// Decides on a noted span if another span of its call has been decided.
    pub(super) fn settle_if_repeat(&mut self, span: &Fingerprint) -> Option<Count> {
        let mut other = match span.rank() {
            Rank::Plain => self.repeated_by_sdk_span(span)?,
            _ => self.counted_hop(span)?,
        };
        if other == Rank::Unfiltered && span.rank().is_record() && self.has_counted_sdk_span(span) {
            other = Rank::Plain;
        }
        self.links.set_state(span.ids.own, State::Repeat);
        if span.rank().is_record() {
            self.list_record(span, other == Rank::Unfiltered);
        }
        Some(Count::Repeat(other))
    }

    /// Decides on a noted span that repeats no decided one by any link.
    pub(super) fn settle_as_call(&mut self, span: &Fingerprint) -> Count {
        let counted_before = span.rank().is_record() && self.has_counted_sdk_span(span);
        if span.rank().is_record() {
            self.list_record(span, !counted_before);
        } else if span.rank() == Rank::Plain {
            self.has_sdk_spans = true;
            self.sdk_spans.add(span, true);
        }
        let (state, count) = match counted_before {
            true => (State::CountedAsSdkSpan, Count::Repeat(Rank::Plain)),
            false => (State::Counted, Count::First),
        };
        self.links.set_state(span.ids.own, state);
        count
    }

    /// The rank of a proxy's span that is linked to this one and stands for the call.
    fn counted_hop(&self, span: &Fingerprint) -> Option<Rank> {
        let (own, operation) = (span.ids.own, span.operation);
        // A server that calls another server puts its own span between two separate calls.
        let is_proxys = |node: &&Node| node.rank != Some(Rank::Plain);
        let above = self.links.above(own, operation).take_while(is_proxys);
        let below = self.links.below(own, operation);
        // A span that the filter never saw says nothing that the server's own span does not.
        let below = below.take_while(|node| is_proxys(node) || !span.rank().is_record());
        let mut hops = above.chain(below);
        hops.find(|node| matches!(node.state, State::Counted | State::CountedAsSdkSpan))?
            .rank
    }

    /// The rank of the span that an SDK's span repeats, if there is one.
    fn repeated_by_sdk_span(&mut self, span: &Fingerprint) -> Option<Rank> {
        let (own, operation) = (span.ids.own, span.operation);
        let is_an_sdks = |node: &&Node| node.rank == Some(Rank::Plain);
        // Two libraries in one server may each make a span for the call.
        let above = self.links.above(own, operation).take_while(is_an_sdks);
        let mut nested = above.chain(self.links.below(own, operation).take_while(is_an_sdks));
        if nested.any(|node| node.state != State::Undecided) {
            return Some(Rank::Plain);
        }
        drop(nested);
        let parent = self
            .links
            .above(own, operation)
            .find(|node| !is_an_sdks(node));
        let parent =
            parent.filter(|it| it.rank != Some(Rank::Unfiltered) || it.state == State::Counted);
        let parent = parent.and_then(|node| node.rank);
        let other = self.records.take_match(span).map(|it| it.rank).or(parent)?;
        self.earn_credit(span.service);
        Some(other)
    }

    /// Whether an SDK's span was counted for this record's call before the record came.
    fn has_counted_sdk_span(&mut self, record: &Fingerprint) -> bool {
        if !self.has_sdk_spans {
            return false;
        }
        if let Some(service) = self.sdk_spans.take_match(record).map(|it| it.service) {
            self.earn_credit(service);
            return true;
        }
        // A span that could be matched above may have been matched to another record already.
        let cannot_be_matched = |node: &Node| {
            let apart =
                (node.start_millis.wrapping_sub(record.start_millis as u32) as i32).unsigned_abs();
            u64::from(apart) > TOLERANCE_MILLIS || node.operation.target != record.operation.target
        };
        let mut below = self.links.below(record.ids.own, record.operation);
        below.any(|it| {
            it.rank == Some(Rank::Plain) && it.state == State::Counted && cannot_be_matched(it)
        })
    }

    fn list_record(&mut self, span: &Fingerprint, is_unmatched: bool) {
        self.records.add(span, is_unmatched);
        self.traces.insert(trace_key(span), ());
    }

    /// Whether a span that is still to come may tie this record to one that has been decided.
    pub(super) fn may_be_another_hop(&mut self, span: &Fingerprint) -> bool {
        if self.traces.get(trace_key(span)).is_none() {
            return false;
        }
        let (links, skew) = (
            &self.links,
            self.has_upstream_spans.then_some(CLOCK_SKEW_MILLIS),
        );
        // A record that has its neighbouring hop cannot be this span's. One that waits is not listed.
        let is_record =
            |node: &Node| node.rank.is_some_and(Rank::is_record) && node.state != State::Undecided;
        let is_hop = |other: &Entry| {
            let delay = i64::from(other.delay_after(span));
            let shorter_by = i64::from(span.duration_micros) - i64::from(other.duration_micros);
            let is_inner = other.parent != 0
                && lies_inside(delay, shorter_by, skew)
                && !links.above(other.own, span.operation).any(is_record);
            let is_outer = span.ids.parent != 0
                && lies_inside(-delay, -shorter_by, skew)
                && !links.below(other.own, span.operation).any(is_record);
            is_inner || is_outer
        };
        let mut others = self.records.like(span);
        others.any(|it| it.trace == span.trace && it.parent != span.ids.parent && is_hop(it))
    }

    fn earn_credit(&mut self, service: u32) {
        let credit = self.credits.get(service.into()).copied().unwrap_or(0);
        self.credits
            .insert(service.into(), MAX_CREDIT.min(credit.max(1) + 2));
    }

    /// Whether an SDK's span is likely to be followed by a record of its call.
    pub(super) fn expects_record(&self, span: &Fingerprint) -> bool {
        self.credits
            .get(span.service.into())
            .is_some_and(|&credit| credit > 0)
    }

    /// Notes a new, unmatched span of an SDK. Returns true if that ends its service's waiting.
    pub(super) fn spend_credit(&mut self, span: &Fingerprint) -> bool {
        let credit = self
            .credits
            .get_mut(span.service.into())
            .filter(|credit| **credit > 0);
        credit.is_some_and(|credit| {
            *credit -= 1;
            *credit == 0
        })
    }
}

/// Whether a span that starts `delay` ms after another, and is `shorter_by` µs, lies inside it.
fn lies_inside(delay: i64, shorter_by: i64, skew_millis: Option<i64>) -> bool {
    let skew = skew_millis.unwrap_or(0);
    // Starts are rounded down to the millisecond.
    (shorter_by > 0 || shorter_by == 0 && skew > 0)
        && (-skew..=shorter_by / 1000 + 1 + skew).contains(&delay)
}

fn trace_key(span: &Fingerprint) -> u64 {
    digest((span.trace, span.operation))
}
