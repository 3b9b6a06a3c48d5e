//! One spooled request as it is stored. A change here needs a new format version.

use mcp_identity_proto::otlp::Signal;

use crate::budget::Spares;

/// An id holds the signal in its top byte, so that each signal's rows lie together and in order.
const SIGNAL_SHIFT: u32 = 56;

/// The id before a signal's first.
pub fn floor(signal: Signal) -> i64 {
    (signal as i64) << SIGNAL_SHIFT
}

/// The id after a signal's last.
pub fn ceiling(signal: Signal) -> i64 {
    (signal as i64 + 1) << SIGNAL_SHIFT
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub id: i64,
    /// Its spans, log records or data points.
    pub items: u32,
    /// The CRC-32 of `items`, little-endian, and `body`. SQLite checks nothing within a value.
    pub checksum: u32,
    /// The export request as an LZ4 block, after its size in four little-endian bytes.
    pub body: Vec<u8>,
}

impl Row {
    /// A row with no id yet.
    pub fn pack(items: u32, request: &[u8], spares: &Spares) -> Self {
        let room = lz4_flex::block::get_maximum_output_size(request.len());
        let mut block = spares.take(room);
        block.resize(room, 0);
        // There is room for the worst case.
        let length = lz4_flex::compress_into(request, &mut block).unwrap_or(0);
        let body = [&(request.len() as u32).to_le_bytes(), &block[..length]].concat();
        spares.give(block);
        Self {
            id: 0,
            items,
            checksum: checksum(items, &body),
            body,
        }
    }

    /// The request, unless the row is damaged.
    pub fn unpack(&self, spares: &Spares) -> Option<Vec<u8>> {
        let block = self
            .body
            .get(4..)
            .filter(|_| self.checksum == checksum(self.items, &self.body))?;
        let mut request = spares.take(self.unpacked_size());
        request.resize(self.unpacked_size(), 0);
        (lz4_flex::decompress_into(block, &mut request).ok()? == request.len()).then_some(request)
    }

    /// What the row says that its request's size is.
    pub fn unpacked_size(&self) -> usize {
        let size = self.body.first_chunk().copied().map(u32::from_le_bytes);
        size.unwrap_or(0) as usize
    }

    pub fn spans(&self) -> u64 {
        u64::from(self.items) * u64::from(self.id < ceiling(Signal::Traces))
    }

    /// Reads `SELECT id, items, checksum, body`. A damaged column spoils the checksum.
    pub fn from_sql(columns: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: columns.get(0)?,
            items: columns.get(1).unwrap_or_default(),
            checksum: columns.get(2).unwrap_or_default(),
            body: columns.get(3).unwrap_or_default(),
        })
    }

    pub fn insert_into(&self, database: &rusqlite::Connection) -> rusqlite::Result<()> {
        let mut insert =
            database.prepare_cached("INSERT OR REPLACE INTO requests VALUES (?, ?, ?, ?)")?;
        insert
            .execute((self.id, self.items, self.checksum, &self.body))
            .map(drop)
    }
}

fn checksum(items: u32, body: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&items.to_le_bytes());
    hasher.update(body);
    hasher.finalize()
}
