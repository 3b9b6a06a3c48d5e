//! Counts one call once, however many spans describe it. docs/events.md states the rule.
//!
//! The collector and the report share it. It takes spans in any order, and has no clock.

mod sighting;
mod upstream;

use std::collections::VecDeque;

use self::sighting::{Hop, Outline, TOLERANCE_MILLIS, Witness};
pub use self::sighting::{Ids, Rank, Sighting};
use self::upstream::Upstreams;
pub use self::upstream::is_upstream;
use super::recent::Recent;

/// How long a server's spans are passed over after one of them repeated the filter's.
const BEHIND_FILTER_MILLIS: u64 = 60 * 60 * 1000;
/// A lookup compares all of a list, so this bounds the cost of a span.
const LONGEST_LIST: usize = 1024;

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
    upstreams: Upstreams,
    /// For each trace, the last span that came ahead of its upstream span.
    ahead: Recent<Sighting>,
    /// By operation, time and kind. Appending to a list touches less memory than a table's entry.
    lists: Recent<VecDeque<Outline>>,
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
            upstreams: Upstreams::new(remembered_spans),
            ahead: Recent::new(remembered_spans.div_ceil(16)),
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
        let service = self.spans.get(ids.parent).map(|it| it.hop.service);
        self.upstreams.add(ids.own, ids.parent, service);
        if let Some(&child) = self.children.get(ids.own) {
            self.children.insert(ids.parent, child);
        }
    }

    pub fn count(&mut self, span: &Sighting) -> Count {
        let Ids { own, parent } = span.ids;
        if self.spans.get(own).is_some() {
            return Count::Retry;
        }
        let parent = self.upstreams.skip(parent);
        let is_listed = span.rank() != Rank::Unfiltered && span.witness.method != 0;
        let mut other = self.linked(span, parent);
        let is_certain = other.is_some() || span.witness.target != 0;
        if is_listed && span.rank().is_record() {
            other = other.or(self.across_missing_upstream(span));
        }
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
        let linked = parent.into_iter().chain(self.children.get(span.ids.own));
        let same = linked.filter(|it| it.same_operation(&span.witness));
        same.map(|it| it.hop)
            .min_by_key(|hop| hop.rank == Rank::Unfiltered)
    }

    /// While an upstream span is awaited, nesting in time stands in for the link that it will bring.
    fn across_missing_upstream(&mut self, span: &Sighting) -> Option<Hop> {
        let outer = self.ahead.get(span.trace.into()).filter(|outer| {
            outer.operation == span.operation
                && outer.encloses(&span.outline(false))
                && !self.upstreams.has_one(outer.ids.own)
        });
        let outer = outer.map(|outer| outer.witness.hop);
        let is_awaited = self
            .upstreams
            .is_awaited(span.ids.own, span.witness.hop.service);
        if outer.is_some() || !is_awaited {
            return outer;
        }
        self.ahead.insert(span.trace.into(), *span);
        Some(
            self.nearest(span, true, |inner| span.encloses(inner))?
                .hop(),
        )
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
        let found = lists.flat_map(|list| list.iter_mut().rev());
        let found = found.filter(|it| test(it));
        let found = found.filter_map(|it| Some(((it.trace != span.trace, span.distance(it)?), it)));
        Some(found.min_by_key(|(order, _)| *order)?.1)
    }

    fn list(&mut self, span: &Sighting, is_single: bool) {
        let Hop { service, rank } = span.witness.hop;
        let (first, several) =
            self.services[usize::from(rank.is_record())].get_or_insert((service, false));
        *several |= *first != service;
        let key = span.list_key(rank.is_record(), span.start_millis);
        self.lists.push(key, span.outline(is_single), LONGEST_LIST);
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
