//! A record that is printable ASCII, as nearly all are, so that its strings need no second look.

use std::borrow::Cow;

use mcp_identity_proto::sanitise;

/// Empty when the span has no such record.
#[derive(Clone, Copy, Default)]
pub struct Printable<'a>(&'a str);

impl<'a> Printable<'a> {
    /// Gives `None` for a record with an escape too, since that can spell anything.
    pub fn new(record: &'a [u8]) -> Option<Self> {
        // Without an early exit, the loop is vectorised.
        let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) & (byte != b'\\');
        let plain = record
            .iter()
            .fold(true, |plain, &byte| plain & is_plain(byte));
        str::from_utf8(record).ok().filter(|_| plain).map(Self)
    }

    /// [`sanitise::text`], with a short cut for a slice of the record.
    #[inline(always)]
    pub fn sanitise<'t>(self, text: &'t [u8], limit: usize) -> Option<Cow<'t, str>>
    where
        'a: 't,
    {
        let start = text.as_ptr().addr().wrapping_sub(self.0.as_ptr().addr());
        match self.0.get(start..start.wrapping_add(text.len())) {
            Some(known) if text.len() <= limit => Some(known.trim_ascii())
                .filter(|text| !text.is_empty())
                .map(Cow::Borrowed),
            _ => sanitise::text(text, limit),
        }
    }
}
