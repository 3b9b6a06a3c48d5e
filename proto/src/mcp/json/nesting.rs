//! The open containers, one bit each.

use super::Error;

/// The most containers that may be open at once.
pub const MAX_DEPTH: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Nesting {
    depth: usize,
    /// Set for an object, clear for an array.
    objects: [u32; MAX_DEPTH / 32],
    in_object: bool,
}

impl Nesting {
    #[inline]
    pub fn depth(&self) -> usize {
        self.depth
    }

    #[inline]
    pub fn in_object(&self) -> bool {
        self.in_object
    }

    #[inline]
    pub fn open(&mut self, is_object: bool) -> Result<(), Error> {
        let word = self
            .objects
            .get_mut(self.depth / 32)
            .ok_or(Error::TooDeep)?;
        let bit = self.depth % 32;
        *word = *word & !(1 << bit) | u32::from(is_object) << bit;
        self.depth += 1;
        self.in_object = is_object;
        Ok(())
    }

    #[inline]
    pub fn close(&mut self) {
        self.depth = self.depth.saturating_sub(1);
        let parent = self.depth.wrapping_sub(1);
        let word = self.objects.get(parent / 32);
        self.in_object = word.is_some_and(|word| word >> (parent % 32) & 1 == 1);
    }
}
