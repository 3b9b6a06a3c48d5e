//! Events. A call's fields are written before the lock is taken, and chosen under it.

mod fields;
mod formats;
mod memory;

use self::fields::Field;
use self::formats::{Format, Heading, JsonLines, LogRecords};
pub use self::memory::Memory;
use self::memory::{TRAITS, Traits};
use super::KeyedHash;
use super::recent::digest;
use crate::call::{Call, SpanLink};

/// The events of one batch. A format that is turned off, or has no events, is empty.
#[derive(Debug, Default)]
pub struct Events {
    /// One JSON object a line.
    pub lines: Vec<u8>,
    /// An encoded `ExportLogsServiceRequest`.
    pub logs: Vec<u8>,
}

/// The events that one span may cause.
struct Draft {
    link: SpanLink,
    unix_nanos: u64,
    operation: Option<&'static str>,
    caller: Option<u64>,
    traits: Traits,
    due: Due,
}

#[derive(Default)]
struct Due {
    caller: bool,
    traits: [bool; TRAITS.len()],
    operation: bool,
}

/// One format's drafts and finished events.
#[derive(Default)]
struct Output<F> {
    fields: F,
    /// For each draft, where its fields begin, where those of its operation do, and where they end.
    bounds: Vec<[usize; 3]>,
    events: F,
}

impl<F: Format> Output<F> {
    fn draft(&mut self, call: &Call<'_>, correlation_id: Option<&str>, with_operation: bool) {
        let out = &mut self.fields;
        let start = out.bytes().len();
        fields::client(out, call);
        fields::caller(out, call, correlation_id);
        let operation = out.bytes().len();
        if with_operation {
            fields::operation(out, call);
        }
        let end = out.bytes().len();
        self.bounds.push([start, operation, end]);
    }

    fn write(&mut self, drafts: &[Draft]) {
        let fields = self.fields.bytes();
        for (draft, [start, operation, end]) in drafts.iter().zip(self.bounds.drain(..)) {
            let mut write = |event, fields: &[u8], first_seen: Option<Field<'_>>| {
                let heading = Heading {
                    event,
                    unix_nanos: draft.unix_nanos,
                    link: &draft.link,
                };
                self.events.event(&heading, |out| {
                    out.maybe("first_seen", first_seen);
                    out.bytes().extend_from_slice(fields);
                });
            };
            let new = TRAITS.into_iter().zip(draft.due.traits);
            let new: Vec<_> = new.filter_map(|(name, new)| new.then_some(name)).collect();
            if !new.is_empty() {
                let new = Some(Field::Texts(&new));
                write("client_first_seen", &fields[start..operation], new);
            }
            if draft.due.caller {
                write("caller_identified", &fields[start..operation], None);
            }
            if let Some(event) = draft.operation.filter(|_| draft.due.operation) {
                write(event, &fields[start..end], None);
            }
        }
    }
}

/// The events of a batch in the making.
pub struct Drafts {
    drafts: Vec<Draft>,
    lines: Option<Output<JsonLines>>,
    logs: Option<Output<LogRecords>>,
    caller: Vec<u8>,
}

impl Drafts {
    /// `None` when no format is wanted.
    pub fn new(lines: bool, logs: bool) -> Option<Self> {
        (lines || logs).then(|| Self {
            drafts: Vec::new(),
            lines: lines.then(Output::default),
            logs: logs.then(Output::default),
            caller: Vec::new(),
        })
    }

    pub fn add(&mut self, call: &Call<'_>, keyed_hash: KeyedHash<'_>) {
        let caller = spell_caller(call, &mut self.caller).and_then(keyed_hash);
        let mut digits = [0; 32];
        let correlation_id = caller.and_then(|hash| {
            hex::encode_to_slice(&hash[..16], &mut digits).ok()?;
            str::from_utf8(&digits).ok()
        });
        let operation = match call.method {
            Some("initialize") => Some("mcp_initialize"),
            Some("tools/call") => Some("tool_call"),
            _ => None,
        };
        if let Some(lines) = &mut self.lines {
            lines.draft(call, correlation_id, operation.is_some());
        }
        if let Some(logs) = &mut self.logs {
            logs.draft(call, correlation_id, operation.is_some());
        }
        self.drafts.push(Draft {
            link: call.link,
            unix_nanos: call.start_unix_nanos,
            operation,
            caller: caller.map(digest),
            traits: memory::traits(call),
            due: Due::default(),
        });
    }

    /// Decides the events of draft number `at`. Only the first span of a call reports its operation.
    pub fn decide(&mut self, at: usize, is_first: bool, memory: &mut Memory) {
        let draft = &mut self.drafts[at];
        draft.due = Due {
            caller: (draft.caller).is_some_and(|it| memory.caller_is_due(it, draft.unix_nanos)),
            traits: memory.new_traits(draft.traits),
            operation: is_first,
        };
    }

    /// Turns the drafts into events.
    pub fn write(&mut self) {
        if let Some(lines) = &mut self.lines {
            lines.write(&self.drafts);
        }
        if let Some(logs) = &mut self.logs {
            logs.write(&self.drafts);
        }
    }

    pub fn into_events(self) -> Events {
        Events {
            lines: self.lines.map(|it| it.events.0).unwrap_or_default(),
            logs: (self.logs.map(|it| it.events.into_request())).unwrap_or_default(),
        }
    }
}

/// The bytes that stand for a call's caller. `None` for an anonymous call.
fn spell_caller<'a>(call: &Call<'_>, out: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    call.user_pid.or(call.oauth_client_id)?;
    let mut sorted = Vec::new();
    let context = if call.context.is_sorted() {
        &call.context
    } else {
        sorted.clone_from(&call.context);
        sorted.sort_unstable();
        &sorted
    };
    let named = [call.user_pid, call.oauth_client_id, call.client_name];
    let named = named.map(Option::unwrap_or_default);
    out.clear();
    for part in (named.into_iter()).chain(context.iter().flat_map(|&(name, text)| [name, text])) {
        // No text has this byte, so no two callers, and no tenant or user, spell the same.
        out.push(0xff);
        out.extend_from_slice(part.as_bytes());
    }
    Some(out)
}
