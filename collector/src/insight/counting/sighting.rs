//! One span, reduced to the few numbers that tell whether another is of the same call.

use crate::call::{Call, Origin, SpanLink};
use crate::insight::recent::digest;

/// How far apart two spans of one call may start, when no parent link ties them.
pub(super) const TOLERANCE_MILLIS: u64 = 1000;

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
pub(super) struct Hop {
    pub(super) service: u16,
    pub(super) rank: Rank,
}

/// Who made a span, and of what.
#[derive(Clone, Copy, Debug)]
pub(super) struct Witness {
    pub(super) method: u16,
    pub(super) target: u16,
    pub(super) hop: Hop,
}

impl Witness {
    pub(super) fn same_operation(&self, other: &Self) -> bool {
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
    pub(super) parent: u64,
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
    micros: u32,
    pub(super) trace: u32,
    pub(super) operation: u32,
    request: u16,
    user: u16,
    pub(super) witness: Witness,
}

impl Sighting {
    pub fn of(call: &Call<'_>) -> Self {
        let target = call.tool.or(call.prompt);
        let [method, target] = [call.method, target].map(|text| text.map_or(0, digest));
        let shorten = |digest: u64| (digest as u16).max(u16::from(digest != 0));
        Self {
            ids: Ids::of(&call.link),
            start_millis: call.start_unix_nanos / 1_000_000,
            micros: call.duration().as_micros().min(u32::MAX.into()) as u32,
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
    pub(super) fn list_key(&self, is_record: bool, at_millis: u64) -> u64 {
        let slot = at_millis / (2 * TOLERANCE_MILLIS);
        (u64::from(self.operation) << 32) ^ (slot << 1) ^ u64::from(is_record)
    }

    pub(super) fn outline(&self, is_single: bool) -> Outline {
        Outline {
            start_millis: self.start_millis as u32,
            micros: self.micros,
            trace: self.trace,
            parent: self.ids.parent as u32,
            request: self.request,
            user: self.user,
            service: self.witness.hop.service,
            rank: self.rank(),
            is_single,
        }
    }

    /// Whether `inner` could be the next hop's span of this call. A sibling or a root cannot.
    pub(super) fn encloses(&self, inner: &Outline) -> bool {
        let later = inner.start_millis.wrapping_sub(self.start_millis as u32);
        inner.trace == self.trace
            && ![0, self.ids.parent as u32].contains(&inner.parent)
            && inner.micros < self.micros
            && later <= (self.micros - inner.micros).div_ceil(1000)
            && self.distance(inner).is_some()
    }

    /// How long before or after `other` this started, if the two can be one call.
    pub(super) fn distance(&self, other: &Outline) -> Option<u32> {
        let apart = (self.start_millis as u32).wrapping_sub(other.start_millis) as i32;
        let alike = agree(self.request, other.request) && agree(self.user, other.user);
        Some(apart.unsigned_abs()).filter(|&it| alike && u64::from(it) <= TOLERANCE_MILLIS)
    }
}

/// Enough of a span to know another of the same call, when no parent link ties them.
pub(super) struct Outline {
    /// Wraps around, as only differences matter.
    start_millis: u32,
    micros: u32,
    pub(super) trace: u32,
    pub(super) parent: u32,
    request: u16,
    user: u16,
    pub(super) service: u16,
    pub(super) rank: Rank,
    /// Whether it stands for its call, and has yet to meet the other kind of span.
    pub(super) is_single: bool,
}

impl Outline {
    pub(super) fn hop(&self) -> Hop {
        Hop {
            service: self.service,
            rank: self.rank,
        }
    }
}
