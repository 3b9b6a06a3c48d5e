//! When each version and set of capabilities appeared, beside how each tool fared.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;

use super::changes::Change;
use super::figures::{Latency, Share};
use super::{Limit, longest_first, timestamp, versions};
use crate::report::store::{Calls, Client, Outcome, Row};

const MOST_STEPS: u64 = 64;
// In milliseconds.
const SECOND: u64 = 1000;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;
pub const DAY: u64 = 24 * HOUR;
#[rustfmt::skip]
pub const ROUND_STEPS: [u64; 25] = [
    10, 20, 50, 100, 200, 500, SECOND, 2 * SECOND, 5 * SECOND, 10 * SECOND, 30 * SECOND,
    MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE,
    HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 4 * DAY, 7 * DAY,
];

/// Calls and errors in equal steps of time.
#[derive(Debug, Default, Serialize)]
pub struct Timeline {
    pub start: Timestamp,
    pub step_ms: u64,
    pub steps: usize,
    pub clients: Vec<Lane>,
    pub tools: Vec<Lane>,
}

#[derive(Debug, Serialize)]
pub struct Lane {
    pub name: String,
    pub calls: Vec<u64>,
    pub errors: Vec<u64>,
    /// When the client first appeared, and when each later set of its capabilities did.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub appearances: Vec<Timestamp>,
}

#[derive(Debug, Serialize)]
pub struct Tool {
    pub tool: String,
    pub calls: u64,
    pub errors: u64,
    pub error_rate: f64,
    pub outcomes: BTreeMap<Outcome, u64>,
    pub latency_ms: Option<Latency>,
}

#[derive(Debug, Serialize)]
pub struct Appearance {
    pub time: Timestamp,
    #[serde(flatten)]
    pub client: Client,
    /// False when the version was known, and only its capabilities are new.
    pub is_new_version: bool,
    pub capabilities: Option<Vec<String>>,
}

impl Timeline {
    fn over(from: u64, to: u64) -> Self {
        let fits = |step: &u64| to / step - from / step < MOST_STEPS;
        let whole_days = ((to - from) / (MOST_STEPS - 1))
            .next_multiple_of(DAY)
            .max(DAY);
        let step_ms = ROUND_STEPS.into_iter().find(fits).unwrap_or(whole_days);
        Self {
            start: timestamp(from - from % step_ms),
            step_ms,
            steps: (to / step_ms - from / step_ms + 1) as usize,
            ..Self::default()
        }
    }

    fn lane<'a>(&self, name: String, rows: impl IntoIterator<Item = &'a Row>) -> Lane {
        let (mut calls, mut errors) = (vec![0; self.steps], vec![0; self.steps]);
        let start = self.start.as_millisecond() as u64;
        for row in rows {
            let step = ((row.unix_millis - start) / self.step_ms) as usize;
            calls[step] += 1;
            errors[step] += u64::from(row.outcome.is_error());
        }
        Lane {
            name,
            calls,
            errors,
            appearances: Vec::new(),
        }
    }
}

/// Lanes go first to the clients and tools that `changes` finds fault with, then to the busiest.
pub(super) fn of(
    calls: &Calls,
    period: Option<(u64, u64)>,
    changes: &[Change],
    limit: &mut Limit,
) -> (Timeline, Vec<Tool>) {
    let Some((from, to)) = period else {
        return Default::default();
    };
    let mut timeline = Timeline::over(from, to);
    let notable = || changes.iter().filter(|change| !change.findings.is_empty());

    let mut runs = longest_first(versions(&calls.rows));
    runs.sort_by_cached_key(|run| {
        let client = calls.client(run);
        let found = notable().position(|it| it.client == *client || it.previous == *client);
        found.unwrap_or(usize::MAX)
    });
    runs.truncate(limit.rows);
    // The versions of a product stand together, oldest first, where the first of them was.
    let products: Vec<_> = runs.iter().map(|run| calls.client(run).product()).collect();
    runs.sort_by_cached_key(|run| {
        let product = calls.client(run).product();
        let place = products.iter().position(|it| *it == product);
        (place, run[0].unix_millis)
    });
    for run in runs {
        let later = capability_sets(run).into_iter().skip(1);
        let times = [0].into_iter().chain(later);
        timeline.clients.push(Lane {
            appearances: times.map(|at| timestamp(run[at].unix_millis)).collect(),
            ..timeline.lane(calls.client(run).label(), run)
        });
    }

    let mut by_tool = HashMap::<u16, Vec<&Row>>::default();
    for row in &calls.rows {
        if let Some(tool) = row.tool {
            by_tool.entry(tool).or_default().push(row);
        }
    }
    let named = |(tool, rows): (u16, _)| (&calls.names.tools[tool.into()], rows);
    let mut by_tool: Vec<_> = by_tool.into_iter().map(named).collect();
    let found: Vec<_> = notable().flat_map(|change| &change.findings).collect();
    by_tool.sort_by_cached_key(|&(name, ref rows)| {
        let found = found.iter().position(|it| it.tool.as_ref() == Some(name));
        (found.unwrap_or(usize::MAX), Reverse(rows.len()), name)
    });
    let mut tools = Vec::new();
    for (name, rows) in limit.cut("tools", by_tool) {
        tools.push(tool(name, &rows));
        timeline.tools.push(timeline.lane(name.clone(), rows));
    }
    tools.sort_by_key(|tool| Reverse(tool.calls));
    (timeline, tools)
}

fn tool(name: &str, rows: &[&Row]) -> Tool {
    let mut outcomes = BTreeMap::new();
    let mut errors = Share::default();
    for row in rows {
        *outcomes.entry(row.outcome).or_default() += 1;
        errors.add(row.outcome.is_error());
    }
    Tool {
        tool: name.to_owned(),
        calls: errors.of,
        errors: errors.count,
        error_rate: errors.rate(),
        outcomes,
        latency_ms: Latency::of(rows.iter().filter_map(|row| row.micros).collect()),
    }
}

/// Where in one version's rows each of its first few sets of capabilities appears.
pub(super) fn capability_sets(run: &[Row]) -> Vec<usize> {
    const MOST: usize = 16;
    let mut seen = Vec::new();
    let is_new = |&at: &usize| {
        let new = run[at].capabilities.filter(|set| !seen.contains(set));
        seen.extend(new);
        new.is_some()
    };
    (0..run.len()).filter(is_new).take(MOST).collect()
}

/// In order of time. Past the limit, those with the fewest calls since are left out.
pub(super) fn appearances(calls: &Calls, limit: &mut Limit) -> Vec<Appearance> {
    let mut all = Vec::new();
    for run in versions(&calls.rows) {
        let sets = capability_sets(run);
        all.push((run, true, sets.first().and_then(|&at| run[at].capabilities)));
        let later = sets.iter().skip(1);
        all.extend(later.map(|&at| (&run[at..], false, run[at].capabilities)));
    }
    all.sort_by_key(|(since, ..)| Reverse(since.len()));
    let mut kept = limit.cut("first_seen", all);
    kept.sort_by_key(|(since, ..)| since[0].unix_millis);
    let describe = |(since, is_new_version, set): (&[Row], _, Option<u16>)| Appearance {
        time: timestamp(since[0].unix_millis),
        client: calls.client(since).clone(),
        is_new_version,
        capabilities: set.map(|set| calls.names.capabilities[set.into()].clone()),
    };
    kept.into_iter().map(describe).collect()
}
