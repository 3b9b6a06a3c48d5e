//! The one byte budget that bounds the memory of all telemetry in the collector.

mod spares;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

pub use self::spares::Spares;

/// What a request costs beside its bytes: its stream, its task and its place in a queue.
const REQUEST_OVERHEAD: usize = 4096;
/// A request larger than this is an SDK's batch, which is sent again. Envoy's small ones never are.
const LARGE: usize = 128 << 10;

pub struct Budget {
    limit: usize,
    held: AtomicUsize,
    pub spares: Spares,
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
        Arc::new(Self {
            limit,
            held,
            spares: Spares::default(),
        })
    }

    pub fn limit(&self) -> usize {
        self.limit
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
        self.charge(0).attach(buffer.into())
    }
}

/// A share of the budget, given back when dropped.
pub struct Lease {
    budget: Arc<Budget>,
    size: usize,
}

impl Lease {
    /// An empty buffer with room for `size`. It counts only as far as the lease grows.
    pub fn buffer(&self, size: usize) -> Vec<u8> {
        self.budget.spares.take(size)
    }

    /// Puts `next`, which was made from `buffer`, in its place, and holds just that from now on.
    pub fn swap(&mut self, buffer: &mut Buffer, next: Vec<u8>) {
        self.settle(next.len());
        self.budget
            .spares
            .give(std::mem::replace(buffer, next.into()).bytes);
    }

    /// Takes `more` bytes before they are allocated. A request turns large only while two thirds
    /// of the budget are free, which keeps room for small ones.
    pub fn grow(&mut self, more: usize) -> Result<(), Exhausted> {
        let Budget { limit, held, .. } = &*self.budget;
        if self.size.saturating_add(more) > *limit {
            return Err(Exhausted::ForGood);
        }
        let turns_large = self.size < LARGE && self.size + more >= LARGE;
        if turns_large && held.load(Relaxed) - self.size > limit / 3 {
            return Err(Exhausted::ForNow);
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
    pub fn attach(mut self, buffer: Buffer) -> Bytes {
        self.settle(buffer.len());
        Bytes::from_owner(Leased {
            buffer,
            lease: self,
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.budget.held.fetch_sub(self.size, Relaxed);
    }
}

/// A request's bytes, which may follow a transport's prefix.
pub struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Buffer {
    pub fn skip(&mut self, prefix: usize) {
        self.start += prefix;
    }
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, start: 0 }
    }
}

impl std::ops::Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

struct Leased {
    buffer: Buffer,
    lease: Lease,
}

impl AsRef<[u8]> for Leased {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Drop for Leased {
    fn drop(&mut self) {
        self.lease
            .budget
            .spares
            .give(std::mem::take(&mut self.buffer.bytes));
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

        let slice = first.attach(vec![0; 10].into()).slice(..5);
        drop(second);
        assert_eq!(budget.held(), 10 + REQUEST_OVERHEAD);
        drop(slice);
        assert_eq!(budget.held(), 0);
    }

    #[test]
    fn large_requests_are_shed_before_small_ones() {
        let budget = Budget::new(16 << 20);
        let mut first = budget.admit().unwrap();
        first.grow(6 << 20).unwrap();
        assert_eq!(budget.admit().unwrap().grow(LARGE), Err(Exhausted::ForNow));
        assert_eq!(budget.admit().unwrap().grow(8000), Ok(()));
        assert_eq!(first.grow(5 << 20), Ok(()));
    }
}
