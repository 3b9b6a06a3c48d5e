//! The parent links between recent spans. They are the only exact ties between two hops of a call.

use std::iter::successors;

use super::fingerprint::{Fingerprint, Ids, Operation, Rank};
use super::ring::Ring;

/// The most links that are followed in one direction. It also ends a forged cycle.
const LONGEST_CHAIN: usize = 16;

/// A span that has arrived.
#[derive(Clone, Copy)]
pub struct Node {
    parent: u64,
    pub operation: Operation,
    /// Wraps around, since only differences matter.
    pub start_millis: u32,
    /// `None` for Envoy's upstream span, which only passes a link on.
    pub rank: Option<Rank>,
    pub state: State,
}

/// What was decided about a span.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Undecided,
    /// It was counted.
    Counted,
    /// It is a record whose call an SDK's span was counted for. Later hops repeat it all the same.
    CountedAsSdkSpan,
    /// Another span stands for its call.
    Repeat,
}

pub struct Links {
    nodes: Ring<Node>,
    /// A child of each span. A span can have several, and a proxy's is preferred to an SDK's.
    children: Ring<u64>,
}

impl Links {
    pub fn new(remembered_spans: usize) -> Self {
        Self {
            nodes: Ring::new(remembered_spans),
            children: Ring::new(remembered_spans),
        }
    }

    /// Adds Envoy's upstream span.
    pub fn add_upstream(&mut self, ids: Ids) {
        let node = Node {
            parent: ids.parent,
            operation: Operation::default(),
            start_millis: 0,
            rank: None,
            state: State::Repeat,
        };
        self.insert(ids, node);
    }

    /// Adds a span. If it has come before, returns what was decided then.
    pub fn add(&mut self, span: &Fingerprint) -> Option<State> {
        let node = Node {
            parent: span.ids.parent,
            operation: span.operation,
            start_millis: span.start_millis as u32,
            rank: Some(span.rank()),
            state: State::Undecided,
        };
        self.insert(span.ids, node)
    }

    fn insert(&mut self, ids: Ids, node: Node) -> Option<State> {
        if ids.own == 0 {
            return None;
        }
        let is_plain = node.rank == Some(Rank::Plain);
        if ids.parent != 0 && !(is_plain && self.children.get(ids.parent).is_some()) {
            self.children.insert(ids.parent, ids.own);
        }
        match self.nodes.get_mut(ids.own) {
            // With the tag and the log both on, the span has the parent that the log record lacks.
            Some(known) => {
                known.parent = known.parent.max(ids.parent);
                Some(known.state)
            }
            None => {
                self.nodes.insert(ids.own, node);
                None
            }
        }
    }

    pub fn set_state(&mut self, own: u64, state: State) {
        if let Some(node) = self.nodes.get_mut(own) {
            node.state = state;
        }
    }

    /// The spans above `own` that agree with `operation`, nearest first.
    pub fn above(&self, own: u64, operation: Operation) -> impl Iterator<Item = &Node> {
        let chain = successors(self.nodes.get(own), |node| self.nodes.get(node.parent));
        of_one_call(chain.skip(1), operation)
    }

    /// The spans below `own` that agree with `operation`, nearest first.
    pub fn below(&self, own: u64, operation: Operation) -> impl Iterator<Item = &Node> {
        let ids = successors(self.children.get(own), |&&child| self.children.get(child));
        of_one_call(ids.map_while(|&id| self.nodes.get(id)), operation)
    }
}

fn of_one_call<'a>(
    chain: impl Iterator<Item = &'a Node>,
    operation: Operation,
) -> impl Iterator<Item = &'a Node> {
    (chain.take(LONGEST_CHAIN))
        .take_while(move |node| node.operation.agrees_with(operation))
        .filter(|node| node.rank.is_some())
}
