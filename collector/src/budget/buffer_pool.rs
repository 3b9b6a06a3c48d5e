//! A pool of large buffers. The allocator returns a freed one to the system, so without the pool
//! each request would pay a page fault for every page that it writes.

use std::ops::RangeInclusive;

use parking_lot::Mutex;

const SIZES: RangeInclusive<usize> = 64 << 10..=2 << 20;
/// Idle buffers are not counted in the budget.
const MAX_POOLED_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct BufferPool(Mutex<Vec<Vec<u8>>>);

impl BufferPool {
    /// Whether buffers of `size` bytes are reused.
    pub(crate) fn keeps(size: usize) -> bool {
        SIZES.contains(&size)
    }

    /// An empty buffer with room for `size`. Large sizes are rounded up to a power of two, so that
    /// buffers can be reused. Pages that are never written take no memory.
    pub fn take(&self, size: usize) -> Vec<u8> {
        if !Self::keeps(size) {
            return Vec::with_capacity(size);
        }
        let size = size.next_power_of_two();
        let mut pool = self.0.lock();
        match pool.iter().rposition(|buffer| buffer.capacity() == size) {
            Some(at) => pool.remove(at),
            None => Vec::with_capacity(size),
        }
    }

    /// Returns a buffer to the pool, and frees the oldest ones if the pool is full.
    pub fn give(&self, mut buffer: Vec<u8>) {
        if !Self::keeps(buffer.capacity()) || !buffer.capacity().is_power_of_two() {
            return;
        }
        buffer.clear();
        let mut pool = self.0.lock();
        pool.push(buffer);
        while pool.iter().map(Vec::capacity).sum::<usize>() > MAX_POOLED_BYTES {
            pool.remove(0);
        }
    }
}
