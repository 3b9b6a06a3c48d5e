//! The one byte budget that bounds the memory of all telemetry in the collector.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

/// What a request costs beside its bytes: its stream, its task and its place in a queue.
const REQUEST_OVERHEAD: usize = 4096;

pub struct Budget {
    limit: usize,
    held: AtomicUsize,
}

/// The budget cannot cover a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exhausted {
    /// It could, once others are done.
    ForNow,
    /// It never could.
    ForGood,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        let held = AtomicUsize::new(0);
        Arc::new(Self { limit, held })
    }

    pub fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    /// Lets a new request in while half the budget is free, so that those inside can finish.
    pub fn admit(self: &Arc<Self>) -> Result<Lease, Exhausted> {
        match self.held() < self.limit / 2 {
            true => Ok(self.charge(REQUEST_OVERHEAD)),
            false => Err(Exhausted::ForNow),
        }
    }

    /// Counts bytes that are in memory already, even past the limit.
    pub fn charge(self: &Arc<Self>, size: usize) -> Lease {
        self.held.fetch_add(size, Relaxed);
        let budget = Arc::clone(self);
        Lease { budget, size }
    }

    /// Counts `buffer`, even past the limit, for as long as it lives.
    pub fn hold(self: &Arc<Self>, buffer: Vec<u8>) -> Bytes {
        self.charge(0).attach(buffer)
    }
}

/// A share of the budget, given back when dropped.
pub struct Lease {
    budget: Arc<Budget>,
    size: usize,
}

impl Lease {
    /// Takes `more` bytes before they are allocated.
    pub fn grow(&mut self, more: usize) -> Result<(), Exhausted> {
        let Budget { limit, held } = &*self.budget;
        if self.size.saturating_add(more) > *limit {
            return Err(Exhausted::ForGood);
        }
        let add = |held: usize| Some(held + more).filter(|total| total <= limit);
        (held.fetch_update(Relaxed, Relaxed, add)).map_err(|_| Exhausted::ForNow)?;
        self.size += more;
        Ok(())
    }

    /// Makes this the lease of a request that now holds just `size` bytes.
    pub fn settle(&mut self, size: usize) {
        let size = size + REQUEST_OVERHEAD;
        let change = size.wrapping_sub(std::mem::replace(&mut self.size, size));
        self.budget.held.fetch_add(change, Relaxed);
    }

    /// Ties the lease to `buffer`, so that it ends when the last slice of that is dropped.
    pub fn attach(mut self, buffer: Vec<u8>) -> Bytes {
        self.settle(buffer.len());
        Bytes::from_owner(Leased {
            buffer,
            _lease: self,
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.budget.held.fetch_sub(self.size, Relaxed);
    }
}

struct Leased {
    buffer: Vec<u8>,
    _lease: Lease,
}

impl AsRef<[u8]> for Leased {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_requests_wait_while_those_inside_may_finish() {
        let budget = Budget::new(100_000);
        let mut first = budget.admit().unwrap();
        let mut second = budget.admit().unwrap();
        first.grow(50_000).unwrap();
        assert_eq!(budget.admit().err(), Some(Exhausted::ForNow));
        assert_eq!(second.grow(50_000), Err(Exhausted::ForNow));
        assert_eq!(second.grow(100_000), Err(Exhausted::ForGood));
        second.grow(40_000).unwrap();

        let slice = first.attach(vec![0; 10]).slice(..5);
        drop(second);
        assert_eq!(budget.held(), 10 + REQUEST_OVERHEAD);
        drop(slice);
        assert_eq!(budget.held(), 0);
    }
}
