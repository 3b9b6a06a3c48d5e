//! Checks that a stream is UTF-8, wherever its chunks are cut.

#[derive(Debug, Default)]
pub struct Utf8 {
    /// The start of a character that the last chunk ended in.
    unfinished: Vec<u8>,
}

impl Utf8 {
    /// Whether the stream can still be UTF-8. One that ends inside a character is not JSON either,
    /// so its end needs no check.
    pub fn feed(&mut self, mut chunk: &[u8]) -> bool {
        while !self.unfinished.is_empty()
            && let Some(&byte) = chunk.split_off_first()
        {
            let mut character = std::mem::take(&mut self.unfinished);
            character.push(byte);
            if !self.check(&character) {
                return false;
            }
        }
        self.check(chunk)
    }

    fn check(&mut self, bytes: &[u8]) -> bool {
        let Err(error) = str::from_utf8(bytes) else {
            return true;
        };
        let is_unfinished = error.error_len().is_none();
        if is_unfinished {
            self.unfinished = bytes[error.valid_up_to()..].to_vec();
        }
        is_unfinished
    }
}
