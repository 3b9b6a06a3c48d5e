//! A resumable JSON scanner. It checks the whole grammar of RFC 8259, and decodes only the values
//! that its [`Visitor`] asks for.
//!
//! It accepts a leading byte order mark, and does not check that strings are UTF-8.

mod nesting;
mod number;
mod scanner;
mod string;

pub use nesting::MAX_DEPTH;
pub use scanner::Scanner;
pub use string::{plain_run, short_plain_run};

use super::Text;

/// The type of a JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Object,
    Array,
    String,
    Number,
    True,
    False,
    Null,
}

/// Why a document could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It breaks the grammar, or ends early.
    #[error("the body is not valid JSON")]
    Malformed,
    /// It nests deeper than [`MAX_DEPTH`].
    #[error("the body nests deeper than {MAX_DEPTH} levels")]
    TooDeep,
    /// More than white space follows it.
    #[error("the body goes on after its JSON document")]
    Trailing,
}

/// Chooses the values to read, and receives them. Offsets count from the start of the chunk that
/// is being fed.
///
/// Every `begin` is matched by one of `scalar`, `close` and `skipped`.
pub trait Visitor {
    /// A value starts at `at`: the root, or a member of a container that is being read. Returns
    /// whether to read it. Nothing inside a skipped value is reported.
    fn begin(&mut self, kind: Kind, at: usize) -> bool;

    /// The key of the next member of an object that is being read. Repeated keys are all reported.
    fn key(&mut self, key: Text<'_>);

    /// A string, number or literal that was being read ends before `end`. A literal has no text.
    fn scalar(&mut self, text: Text<'_>, end: usize);

    /// An object or array that was being read ends before `end`.
    fn close(&mut self, end: usize);

    /// A skipped value ends before `end`.
    fn skipped(&mut self, _end: usize) {}
}
