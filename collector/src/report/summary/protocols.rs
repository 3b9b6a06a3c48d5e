//! Who speaks which protocol revision, and who did not get the one they asked for.

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;

use super::figures::distinct;
use super::{Limit, timestamp, versions};
use crate::report::store::{Calls, Client, Row};

#[derive(Debug, Serialize)]
pub struct Revision {
    pub revision: String,
    #[serde(flatten)]
    pub client: Client,
    pub calls: u64,
    pub users: u64,
    pub last_seen: Timestamp,
}

#[derive(Debug, Serialize)]
pub struct Mismatch {
    #[serde(flatten)]
    pub client: Client,
    pub requested: Option<String>,
    pub served: Option<String>,
    pub calls: u64,
}

/// Revisions by client, the number of mismatched calls, and those by client.
pub(super) fn of(calls: &Calls, limit: &mut Limit) -> (Vec<Revision>, u64, Vec<Mismatch>) {
    let protocol = |row: &Row| &calls.names.protocols[row.protocol];
    let mut used = HashMap::default();
    let mut mismatched = HashMap::default();
    for (number, run) in versions(&calls.rows).enumerate() {
        for same in run.chunk_by(|a, b| a.protocol == b.protocol) {
            let protocol = protocol(&same[0]);
            if let Some(revision) = &protocol.in_force {
                *used.entry((revision, number)).or_default() += same.len() as u64;
            }
            if let Some(handshake) = &protocol.mismatch {
                *mismatched.entry((number, handshake)).or_default() += same.len() as u64;
            }
        }
    }
    let runs: Vec<_> = versions(&calls.rows).collect();

    // The few who still need an old revision matter most, so each revision has the limit to itself.
    let mut by_revision = HashMap::<&String, Vec<(usize, u64)>>::default();
    for ((revision, number), count) in used {
        by_revision
            .entry(revision)
            .or_default()
            .push((number, count));
    }
    let totals =
        (by_revision.iter()).map(|(&name, users)| (name, users.iter().map(|it| it.1).sum()));
    let mut names = limit.top("protocols", totals);
    names.sort_unstable();
    let mut revisions = Vec::new();
    for (name, _) in names {
        let clients = by_revision.remove(name).unwrap_or_default();
        for (number, count) in limit.top("protocols", clients) {
            let rows = runs[number].iter();
            let mut rows = rows.filter(|row| protocol(row).in_force.as_ref() == Some(name));
            revisions.push(Revision {
                revision: name.clone(),
                client: calls.client(runs[number]).clone(),
                calls: count,
                users: distinct(rows.clone().filter_map(|row| row.user)),
                last_seen: timestamp(rows.next_back().map_or(0, |row| row.unix_millis)),
            });
        }
    }

    let total = mismatched.values().sum();
    let mismatches = limit.top("mismatches", mismatched).into_iter();
    let mismatches = mismatches.map(|((number, [requested, served]), count)| Mismatch {
        client: calls.client(runs[number]).clone(),
        requested: requested.clone(),
        served: served.clone(),
        calls: count,
    });
    (revisions, total, mismatches.collect())
}
