//! The shape that all export requests share: resources, which hold scopes, which hold items.
//!
//! Concatenating two requests merges them, so only splitting needs code.

use super::Signal;
use super::wire::{self, Value};

/// A request's field for its resources.
pub const RESOURCES: u32 = 1;
/// A resource's field for its description, and a scope's for its own.
pub const DESCRIPTION: u32 = 1;
/// A resource's field for its scopes, and a scope's for its items.
pub const CONTENTS: u32 = 2;

/// The spans, log records or metrics of a validated request.
pub fn items(request: &[u8]) -> impl Iterator<Item = &[u8]> {
    wire::children(request, RESOURCES)
        .flat_map(|resource| wire::children(resource, CONTENTS))
        .flat_map(|scope| wire::children(scope, CONTENTS))
}

/// How many spans, log records or data points a validated request has: what OTLP's answers count.
pub fn count(signal: Signal, request: &[u8]) -> u64 {
    /// A metric's fields for each kind of data, all of which list their points first.
    const DATA: [u32; 5] = [5, 7, 9, 10, 11];
    let points = |metric| {
        let data = DATA
            .iter()
            .flat_map(move |&kind| wire::children(metric, kind));
        data.flat_map(|data| wire::children(data, 1))
    };
    match signal {
        Signal::Metrics => items(request).flat_map(points).count() as u64,
        _ => items(request).count() as u64,
    }
}

/// Splits a validated request into requests of at most `limit` bytes, each item under its own
/// resource and scope.
///
/// An item is never cut, so a part can still be over the limit. A part also takes at least as many
/// bytes of items as of resource and scope, so that repeating those cannot multiply the request.
pub fn split(request: &[u8], limit: usize) -> Vec<Vec<u8>> {
    let mut parts = Parts {
        done: Vec::new(),
        open: Vec::new(),
        limit,
    };
    for resource in wire::children(request, RESOURCES) {
        if wire::field_size(resource.len()) <= limit {
            let out = parts.with_room_for(wire::field_size(resource.len()));
            wire::put(out, RESOURCES, Value::Bytes(resource));
        } else {
            parts.split_resource(resource);
        }
    }
    parts.close();
    parts.done
}

struct Parts {
    done: Vec<Vec<u8>>,
    open: Vec<u8>,
    limit: usize,
}

/// The most that two tags and their lengths add.
const FRAMING: usize = 12;

impl Parts {
    fn split_resource(&mut self, resource: &[u8]) {
        let resource_head = head(resource);
        let mut scopes = Vec::new();
        for scope in wire::children(resource, CONTENTS) {
            let scope_head = head(scope);
            let overhead = resource_head.len() + scope_head.len() + FRAMING;
            let room = self.limit.saturating_sub(overhead).max(overhead - FRAMING);
            let mut items = wire::fields(scope)
                .filter(|field| field.number == CONTENTS)
                .peekable();
            while let Some(first) = items.peek() {
                if scopes.len() + first.raw.len() > room {
                    self.put_resource(&resource_head, &mut scopes);
                }
                let mut used = scopes.len();
                wire::put_nested(&mut scopes, CONTENTS, |out| {
                    out.extend_from_slice(&scope_head);
                    while let Some(item) =
                        items.next_if(|item| used == 0 || used + item.raw.len() <= room)
                    {
                        used += item.raw.len();
                        out.extend_from_slice(item.raw);
                    }
                });
            }
        }
        self.put_resource(&resource_head, &mut scopes);
    }

    fn put_resource(&mut self, head: &[u8], scopes: &mut Vec<u8>) {
        if scopes.is_empty() {
            return;
        }
        let length = head.len() + scopes.len();
        let out = self.with_room_for(wire::field_size(length));
        wire::put_header(out, RESOURCES, length);
        out.extend_from_slice(head);
        out.append(scopes);
    }

    fn with_room_for(&mut self, size: usize) -> &mut Vec<u8> {
        if self.open.len() + size > self.limit {
            self.close();
        }
        &mut self.open
    }

    fn close(&mut self) {
        if !self.open.is_empty() {
            self.open.shrink_to_fit();
            self.done.push(std::mem::take(&mut self.open));
        }
    }
}

/// Everything in a resource or scope but its contents.
fn head(message: &[u8]) -> Vec<u8> {
    let others = wire::fields(message).filter(|field| field.number != CONTENTS);
    others.flat_map(|field| field.raw).copied().collect()
}
