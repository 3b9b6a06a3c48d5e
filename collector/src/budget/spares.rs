//! A few large buffers that are used again, since the allocator would hand each one back to the
//! system and then fault its pages in anew.

use std::ops::RangeInclusive;

use parking_lot::Mutex;

const SIZES: RangeInclusive<usize> = 64 << 10..=2 << 20;
/// All of them together, on top of the budget.
const MOST_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Spares(Mutex<Vec<Vec<u8>>>);

impl Spares {
    /// An empty buffer with room for `size`. Large ones come in few sizes, so that one request's fits
    /// the next, and the heap does not fragment. Pages that are never written cost nothing.
    pub fn take(&self, size: usize) -> Vec<u8> {
        if !SIZES.contains(&size) {
            return Vec::with_capacity(size);
        }
        let size = size.next_power_of_two();
        let mut spares = self.0.lock();
        match spares.iter().rposition(|spare| spare.capacity() == size) {
            Some(at) => spares.remove(at),
            None => Vec::with_capacity(size),
        }
    }

    pub fn give(&self, mut buffer: Vec<u8>) {
        if !SIZES.contains(&buffer.capacity()) || !buffer.capacity().is_power_of_two() {
            return;
        }
        buffer.clear();
        let mut spares = self.0.lock();
        spares.push(buffer);
        while spares.iter().map(Vec::capacity).sum::<usize>() > MOST_BYTES {
            spares.remove(0);
        }
    }
}
