//! A few large buffers that are used again, since the allocator would hand each one back to the
//! system and then fault its pages in anew.

use std::ops::RangeInclusive;

use parking_lot::Mutex;

const SIZES: RangeInclusive<usize> = 64 << 10..=2 << 20;
/// All of them together, on top of the budget.
const MOST_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Spares(Mutex<Vec<Vec<u8>>>);

impl Spares {
    /// An empty buffer with room for `size`, and not for twice that, which no lease would cover.
    pub fn take(&self, size: usize) -> Vec<u8> {
        if !SIZES.contains(&size) {
            return Vec::with_capacity(size);
        }
        let mut spares = self.0.lock();
        match (spares.iter()).rposition(|spare| (size..2 * size).contains(&spare.capacity())) {
            Some(at) => spares.remove(at),
            // A request's own buffer can then serve for an enriched one, which is larger.
            None => Vec::with_capacity(size + size / 3),
        }
    }

    pub fn give(&self, mut buffer: Vec<u8>) {
        if !SIZES.contains(&buffer.capacity()) {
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
