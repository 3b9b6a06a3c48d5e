//! The report's answers. This is also the shape of its JSON.
//!
//! Each part sorts the rows its own way, which takes no more memory however many users there are.

pub mod changes;
pub mod figures;
mod other;
mod protocols;
pub mod timeline;
mod users;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use self::changes::Change;
use self::figures::Figures;
use self::other::OtherName;
use self::protocols::{Mismatch, Revision};
use self::timeline::{Appearance, Timeline, Tool};
use self::users::{Day, Several};
use super::catalogue::Id;
use super::input::Damage;
use super::store::{Calls, Client, Row, SpanCounts};

#[derive(Debug, Serialize)]
pub struct Summary {
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub totals: Figures,
    pub changes: Vec<Change>,
    pub families: Vec<Family>,
    pub days: Vec<Day>,
    pub users_on_several_clients: u64,
    pub client_combinations: Vec<Several>,
    pub protocols: Vec<Revision>,
    pub mismatched_calls: u64,
    pub mismatches: Vec<Mismatch>,
    pub first_seen: Vec<Appearance>,
    pub tools: Vec<Tool>,
    pub timeline: Timeline,
    pub other_names: Vec<OtherName>,
    /// A rules file that gives each of `other_names` a family.
    pub suggested_rules: String,
    /// How many rows each list lost to the limit.
    pub omitted: BTreeMap<&'static str, usize>,
    pub spans: SpanCounts,
    pub damaged_lines: Damage,
    pub warnings: Vec<&'static str>,
}

#[derive(Debug, Serialize)]
pub struct Family {
    pub family: String,
    #[serde(flatten)]
    pub figures: Figures,
    pub versions: Vec<Version>,
}

#[derive(Debug, Serialize)]
pub struct Version {
    #[serde(flatten)]
    pub client: Client,
    #[serde(flatten)]
    pub figures: Figures,
}

/// Cuts lists short, and remembers by how much.
struct Limit {
    rows: usize,
    omitted: BTreeMap<&'static str, usize>,
}

impl Limit {
    fn cut<T>(&mut self, list: &'static str, mut rows: Vec<T>) -> Vec<T> {
        if rows.len() > self.rows {
            *self.omitted.entry(list).or_default() += rows.len() - self.rows;
            rows.truncate(self.rows);
        }
        rows
    }

    /// The keys with the highest counts, highest first.
    fn top<K: Ord>(
        &mut self,
        list: &'static str,
        counts: impl IntoIterator<Item = (K, u64)>,
    ) -> Vec<(K, u64)> {
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        self.cut(list, counts)
    }
}

impl Summary {
    pub fn of(mut calls: Calls, damaged_lines: Damage, rows: usize) -> Self {
        let limit = &mut Limit {
            rows,
            omitted: BTreeMap::new(),
        };
        let (days, users_on_several_clients, client_combinations) = users::of(&mut calls, limit);
        let Calls { rows, names, .. } = &mut calls;
        let totals = Figures::of(rows);

        // From here on, each family, product and version is one run of rows, in order of time.
        let mut order: Vec<Id> = (0..names.clients.count() as Id).collect();
        order.sort_by_cached_key(|&id| {
            let client = &names.clients[id];
            (client.product(), changes::version_order(client), client)
        });
        let mut place = vec![0; order.len()];
        for (at, &id) in order.iter().enumerate() {
            place[id as usize] = at;
        }
        rows.sort_unstable_by_key(|row| (place[row.client as usize], row.unix_millis));

        let times = || rows.iter().map(|row| row.unix_millis);
        let (from, to) = (times().min(), times().max());
        let changes = changes::of(&calls, limit);
        let (protocols, mismatched_calls, mismatches) = protocols::of(&calls, limit);
        let (timeline, tools) = timeline::of(&calls, from.zip(to), &changes, limit);
        let other_names = other::commonest(&calls, limit);
        Self {
            from: from.map(timestamp),
            to: to.map(timestamp),
            totals,
            changes,
            families: families(&calls, limit),
            days,
            users_on_several_clients,
            client_combinations,
            protocols,
            mismatched_calls,
            mismatches,
            first_seen: timeline::appearances(&calls, limit),
            tools,
            timeline,
            suggested_rules: other::rules(&other_names),
            other_names,
            omitted: std::mem::take(&mut limit.omitted),
            warnings: warnings(&calls),
            spans: calls.spans,
            damaged_lines,
        }
    }
}

/// Runs of the sorted rows.
impl Calls {
    fn client(&self, run: &[Row]) -> &Client {
        &self.names.clients[run[0].client]
    }

    fn by_client<'a, K: PartialEq>(
        &'a self,
        key: impl Fn(&'a Client) -> K,
    ) -> impl Iterator<Item = &'a [Row]> {
        let key = move |row: &Row| key(&self.names.clients[row.client]);
        (self.rows).chunk_by(move |a, b| a.client == b.client || key(a) == key(b))
    }
}

fn versions(rows: &[Row]) -> impl Iterator<Item = &[Row]> {
    rows.chunk_by(|a, b| a.client == b.client)
}

fn longest_first<'a>(runs: impl Iterator<Item = &'a [Row]>) -> Vec<&'a [Row]> {
    let mut runs: Vec<_> = runs.collect();
    runs.sort_by_key(|run| Reverse(run.len()));
    runs
}

fn timestamp(unix_millis: u64) -> Timestamp {
    Timestamp::from_millisecond(unix_millis as i64).unwrap_or_default()
}

/// Every family is listed: the rules bound their number, unless the file was made by other means.
fn families(calls: &Calls, limit: &mut Limit) -> Vec<Family> {
    let runs = longest_first(calls.by_client(|client| &client.family));
    let family = |run: &[Row]| {
        let runs = limit.cut("versions", longest_first(versions(run)));
        let version = |run| Version {
            client: calls.client(run).clone(),
            figures: Figures::of(run),
        };
        Family {
            family: calls.client(run).family.clone(),
            figures: Figures::of(run),
            versions: runs.into_iter().map(version).collect(),
        }
    };
    runs.into_iter().map(family).collect()
}

fn warnings(calls: &Calls) -> Vec<&'static str> {
    let names = &calls.names;
    let overflowed = names.clients.overflowed
        || names.tools.overflowed
        || names.protocols.overflowed
        || names.capabilities.overflowed;
    let warnings = [
        (
            calls.key_ids.len() > 1,
            "The pseudonyms come from more than one key, so a user may be counted once for each.",
        ),
        (
            overflowed,
            "There are too many distinct names to list. The rarest are counted under __overflow__.",
        ),
    ];
    let due = warnings.into_iter().filter(|(due, _)| *due);
    due.map(|(_, text)| text).collect()
}
