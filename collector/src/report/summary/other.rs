//! The commonest names that no rule knows, and rules that would.

use foldhash::HashSet;
use serde::Serialize;

use super::figures::distinct;
use super::{Limit, longest_first};
use crate::family::{OTHER, SDK, UNKNOWN};
use crate::report::store::{Calls, Client, Row};

#[derive(Debug, Serialize)]
pub struct OtherName {
    pub name: String,
    pub calls: u64,
    pub users: u64,
}

pub(super) fn commonest(calls: &Calls, limit: &mut Limit) -> Vec<OtherName> {
    let products = calls.by_client(Client::product);
    let named = products.filter(|run| matches!(calls.client(run).product(), (OTHER, Some(_))));
    let describe = |run: &[Row]| OtherName {
        name: calls.client(run).name.clone().unwrap_or_default(),
        calls: run.len() as u64,
        users: distinct(run.iter().filter_map(|row| row.user)),
    };
    let runs = limit.cut("other_names", longest_first(named));
    runs.into_iter().map(describe).collect()
}

/// Only a name's letters and digits go into the file, so a name cannot add YAML of its own.
pub fn rules(names: &[OtherName]) -> String {
    // No rule is offered for these: three are not products, and every browser sends the fourth.
    let mut taken: HashSet<_> = [OTHER, SDK, UNKNOWN, "mozilla"]
        .map(String::from)
        .into_iter()
        .collect();
    let mut file = String::new();
    for (number, OtherName { name, .. }) in (1..).zip(names) {
        let before_comment = name.split('(').next().unwrap_or_default();
        let words = before_comment.split(|c: char| !c.is_alphanumeric());
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        if words.is_empty() || !taken.insert(words.concat().to_lowercase()) {
            continue;
        }
        let pattern = words.join("-");
        let family = match pattern.is_ascii() && pattern.len() <= 64 {
            true => pattern.to_lowercase(),
            false => format!("client_{number}"),
        };
        // One word may be an everyday one, which would claim every name that starts with it.
        let kind = if words.len() == 1 { "exact" } else { "starts" };
        file += &format!("\"{family}\":\n  {kind}: [\"{pattern}\"]\n");
    }
    file
}
