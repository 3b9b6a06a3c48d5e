//! Ties the parts of a request, wherever they go, to its one answer.

use std::sync::Arc;

use bytes::Bytes;
use mcp_identity_proto::otlp::{Signal, request};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::refusal::Refusal;
use crate::stats::Stats;

/// What a sender is told when its request was taken, in whole or in part.
#[derive(Clone, Debug, Default)]
pub struct Accepted {
    pub rejected: u64,
    pub message: String,
}

/// What became of all of a request's parts.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// Why a part may be sent again. This outranks all else: a duplicate is better than a loss.
    pub retry: Option<Refusal>,
    /// How the backend failed on a part, without blaming the data and without allowing a retry.
    pub failed: Option<Refusal>,
    /// Why a part's data will never be taken.
    pub fatal: Option<Refusal>,
    /// How many items the parts of those two kinds held.
    pub fatal_items: u64,
    /// Items that the backend rejected while taking others.
    pub partial: Accepted,
    /// Items that it rejected among those of several senders, put down here for the counters alone.
    pub unattributed: u64,
    /// Whether the spool has the request, and so accounts for it from now on.
    pub spooled: bool,
}

impl Outcome {
    /// How many of `items` will never be delivered.
    pub fn rejected(&self, items: u64) -> u64 {
        items.min((self.fatal_items + self.unattributed).saturating_add(self.partial.rejected))
    }

    pub fn into_answer(self, items: u64) -> Result<Accepted, Refusal> {
        match (self.retry.or(self.failed), self.fatal) {
            (Some(refusal), _) => Err(refusal),
            (None, Some(refusal)) if self.fatal_items >= items => Err(refusal),
            (None, fatal) => Ok(Accepted {
                rejected: items.min(self.fatal_items.saturating_add(self.partial.rejected)),
                message: fatal.map_or(self.partial.message, |refusal| refusal.to_string()),
            }),
        }
    }
}

/// How long a destination keeps trying.
#[derive(Clone, Copy)]
pub enum Patience {
    Until(Instant),
    /// One attempt, for data that is safe elsewhere.
    Once,
}

/// Reports the outcome when its last [`Part`] is dropped, even if the sender has gone.
pub struct Ticket {
    pub signal: Signal,
    pub patience: Patience,
    /// The counters, and the spans to put down in them.
    account: Option<(Arc<Stats>, u64)>,
    outcome: Mutex<Outcome>,
    reply: Option<oneshot::Sender<Outcome>>,
}

impl Ticket {
    pub fn new(
        signal: Signal,
        patience: Patience,
        account: Option<(Arc<Stats>, u64)>,
    ) -> (Arc<Self>, oneshot::Receiver<Outcome>) {
        let (reply, outcome) = oneshot::channel();
        let ticket = Self {
            signal,
            patience,
            account,
            outcome: Mutex::default(),
            reply: Some(reply),
        };
        (Arc::new(ticket), outcome)
    }

    /// A share of the request for one destination.
    pub fn part(self: &Arc<Self>, bytes: Bytes, items: u64) -> Part {
        Part {
            bytes,
            items,
            ticket: Arc::clone(self),
            settled: false,
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let outcome = std::mem::take(self.outcome.get_mut());
        match &self.account {
            Some((stats, spans)) if !outcome.spooled && outcome.retry.is_some() => {
                stats.refused.inc_by(*spans);
            }
            Some((stats, spans)) if !outcome.spooled => {
                stats.count_ended(*spans, outcome.rejected(*spans))
            }
            _ => {}
        }
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(outcome);
        }
    }
}

/// A valid export request on its way to one destination. Dropped unsettled, it counts as not sent.
pub struct Part {
    pub bytes: Bytes,
    /// Its spans, log records or data points.
    pub items: u64,
    pub ticket: Arc<Ticket>,
    settled: bool,
}

impl Part {
    pub fn delivered(mut self) {
        self.settled = true;
    }

    pub fn spooled(self) {
        self.settle(|outcome| outcome.spooled = true);
    }

    pub fn refused(self, refusal: Refusal) {
        let items = self.items;
        self.settle(|outcome| match refusal.retry_after() {
            Some(_) => outcome.retry = Some(refusal),
            None => {
                outcome.fatal_items += items;
                match refusal {
                    Refusal::Failed(_) => outcome.failed = Some(refusal),
                    _ => outcome.fatal = Some(refusal),
                }
            }
        });
    }

    pub fn settle(mut self, note: impl FnOnce(&mut Outcome)) {
        note(&mut self.ticket.outcome.lock());
        self.settled = true;
    }

    /// Parts of at most `limit` bytes, where items allow it. `hold` puts each on the budget.
    pub fn split(self, limit: usize, hold: impl Fn(Vec<u8>) -> Bytes) -> Vec<Self> {
        let pieces = request::split(&self.bytes, limit);
        if pieces.len() < 2 {
            return vec![self];
        }
        let part = |piece: Vec<u8>| {
            let items = request::count(self.ticket.signal, &piece);
            self.ticket.part(hold(piece), items)
        };
        let parts = pieces.into_iter().map(part).collect();
        self.delivered();
        parts
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        if !self.settled {
            let refusal = Refusal::unavailable("the destination has stopped");
            self.ticket.outcome.lock().retry = Some(refusal);
        }
    }
}
