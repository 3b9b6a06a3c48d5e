//! Validating, repairing and splitting.

use mcp_identity_proto::otlp::validate::{Invalid, MAX_DEPTH, repair, validate};
use mcp_identity_proto::otlp::wire::{self, Value};
use mcp_identity_proto::otlp::{Signal, request};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::requests::{canonical, request};

/// Each item, with all else that its resource and scope hold.
fn in_context(bytes: &[u8]) -> Vec<(Vec<&[u8]>, &[u8])> {
    let others = |message| wire::fields(message).filter(|field| field.number != 2);
    let mut all = Vec::new();
    for resource in wire::children(bytes, 1) {
        for scope in wire::children(resource, 2) {
            let context =
                Vec::from_iter(others(resource).chain(others(scope)).map(|field| field.raw));
            all.extend(wire::children(scope, 2).map(|item| (context.clone(), item)));
        }
    }
    all
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn what_prost_reads_is_valid_and_nothing_else(
        (signal, mut bytes) in request(),
        damage in prop::collection::vec(any::<(Index, u8)>(), 0..3),
    ) {
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        let verdict = validate(signal.request(), &bytes);
        prop_assert_eq!(verdict == Ok(0), canonical(signal, &bytes).is_some(), "{:?}", verdict);
        if verdict.is_ok() {
            let mut repaired = Vec::new();
            repair(signal.request(), &bytes, &mut repaired);
            prop_assert!(canonical(signal, &repaired).is_some());
            prop_assert_eq!(repaired == bytes, verdict == Ok(0));
        }
    }

    #[test]
    fn splitting_keeps_every_item_under_its_resource_and_scope(
        (signal, bytes) in request(),
        limit in 1..4000usize,
    ) {
        let parts = request::split(&bytes, limit);
        let joined = parts.concat();
        prop_assert!(canonical(signal, &joined).is_some());
        prop_assert_eq!(in_context(&joined), in_context(&bytes));
        let counted: u64 = parts.iter().map(|part| request::count(signal, part)).sum();
        prop_assert_eq!(counted, request::count(signal, &bytes));
        for part in parts.iter().filter(|part| part.len() > limit) {
            let items = in_context(part);
            let context = |(context, _): &(Vec<&[u8]>, _)| context.concat().len();
            prop_assert!(items.len() == 1 || items.iter().map(context).max() > Some(limit / 3));
        }
    }
}

#[test]
fn nesting_is_limited() {
    let nest = |numbers: &[u32]| {
        numbers.iter().rev().fold(Vec::new(), |inner, &number| {
            let mut outer = Vec::new();
            wire::put(&mut outer, number, Value::Bytes(&inner));
            outer
        })
    };
    // A span's attribute, whose value is an array of an array of an array...
    let path = [&[1, 2, 2, 9, 2][..], &[5, 1].repeat(MAX_DEPTH)].concat();
    let verdict = |depth: usize| validate(Signal::Traces.request(), &nest(&path[..depth - 1]));
    assert_eq!(verdict(MAX_DEPTH), Ok(0));
    assert_eq!(verdict(MAX_DEPTH + 1), Err(Invalid::TooDeep));
}
