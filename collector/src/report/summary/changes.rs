//! Finds each client update, and compares the client's behaviour before and after it.
//!
//! An update can break things with no error at the server, so this looks at which tools are called
//! and how often a call is repeated, as well as at failures.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;

use super::figures::{Share, distinct};
use super::timeline::capability_sets;
use super::{Limit, timestamp, versions};
use crate::report::store::{Calls, Client, Outcome, Row};

/// A version with fewer tool calls is a poor baseline, so the one before it serves.
const BASELINE_CALLS: u64 = 10;
/// The busiest tools of a version that are compared. It bounds the work that junk can cause.
const MOST_TOOLS: usize = 200;
const MOST_FINDINGS: usize = 4;

#[derive(Debug, Serialize)]
pub struct Change {
    pub time: Timestamp,
    pub client: Client,
    /// The same as `client` when its capabilities changed and its version did not.
    pub previous: Client,
    pub calls: u64,
    pub users: u64,
    pub capabilities_added: Vec<String>,
    pub capabilities_removed: Vec<String>,
    pub revisions_before: Vec<String>,
    pub revisions_after: Vec<String>,
    pub findings: Vec<Finding>,
}

/// A difference too large to be chance.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub measure: Measure,
    pub tool: Option<String>,
    pub before: Share,
    pub after: Share,
    /// Errors that every other client had with this tool since the change.
    pub others: Option<Share>,
}

/// Gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// Of a tool's calls, or with no tool of all other requests, those that ended in an error.
    Errors,
    /// Of a tool's calls, those that got no answer.
    Interrupted,
    /// Of a tool's calls, those that repeat the user's last.
    Repeats,
    /// Of all tool calls, those to this tool.
    ToolShare,
}

impl Measure {
    fn is_notable(self, before: Share, after: Share) -> bool {
        let (z_score, rise) = (after.z_score(before), after.rate() - before.rate());
        let factor = (after.rate() / before.rate()).max(before.rate() / after.rate());
        match self {
            // From never to always is worth a look on less evidence.
            Self::Errors | Self::Interrupted if rise == 1.0 => before.of.min(after.of) >= 3,
            Self::Errors | Self::Interrupted => z_score >= 2.8 && rise >= 0.05 && factor >= 1.5,
            // One user's calls are alike, so a mix of calls varies more than chance alone explains.
            Self::Repeats => z_score >= 4.0 && rise >= 0.2 && factor >= 1.5,
            Self::ToolShare => z_score.abs() >= 4.0 && rise.abs() >= 0.1 && factor >= 2.0,
        }
    }
}

/// Orders 1.9 before 1.10.
pub(super) fn version_order(client: &Client) -> Vec<u64> {
    let version = client.version.as_deref().unwrap_or_default();
    let numbers = version.split(|c: char| !c.is_ascii_digit());
    numbers.filter_map(|digits| digits.parse().ok()).collect()
}

#[derive(Clone, Copy, Default)]
struct Use {
    errors: Share,
    interrupted: Share,
    repeats: Share,
}

/// What a set of calls did.
#[derive(Default)]
struct Behaviour<'a> {
    /// Requests that call no tool are under `None`.
    uses: BTreeMap<Option<u16>, Use>,
    tool_calls: u64,
    revisions: BTreeSet<&'a str>,
}

impl<'a> Behaviour<'a> {
    fn of(rows: &[Row], calls: &'a Calls) -> Self {
        let mut all = Self::default();
        for row in rows {
            let used = all.uses.entry(row.tool).or_default();
            used.errors.add(row.outcome.is_error());
            if row.tool.is_some() {
                all.tool_calls += 1;
                used.interrupted.add(row.outcome == Outcome::Interrupted);
                if row.user.is_some() {
                    used.repeats.add(row.is_repeat);
                }
            }
            if all.revisions.len() < 4 {
                let protocol = &calls.names.protocols[row.protocol];
                all.revisions.extend(protocol.in_force.as_deref());
            }
        }
        if all.uses.len() > MOST_TOOLS {
            let mut uses: Vec<_> = all.uses.into_iter().collect();
            uses.sort_by_key(|(_, used)| used.errors.of);
            all.uses = uses.into_iter().rev().take(MOST_TOOLS).collect();
        }
        all
    }

    fn measures(&self, tool: Option<u16>) -> [(Measure, Share); 4] {
        let used = self.uses.get(&tool).copied().unwrap_or_default();
        let share = tool.map(|_| Share {
            count: used.errors.of,
            of: self.tool_calls,
        });
        [
            (Measure::Errors, used.errors),
            (Measure::Interrupted, used.interrupted),
            (Measure::Repeats, used.repeats),
            (Measure::ToolShare, share.unwrap_or_default()),
        ]
    }
}

/// One side of a change.
struct Side<'a> {
    rows: &'a [Row],
    behaviour: Behaviour<'a>,
    capabilities: Option<u16>,
}

struct Finder<'a> {
    calls: &'a Calls,
    /// For each tool, the times of all its calls and of its errors, in order.
    tool_times: HashMap<u16, [Vec<u64>; 2]>,
}

/// The changes with findings come first, gravest first; then the busiest others, latest first.
pub(super) fn of(calls: &Calls, limit: &mut Limit) -> Vec<Change> {
    let finder = Finder::new(calls);
    let side = |rows, capabilities| Side {
        rows,
        behaviour: Behaviour::of(rows, calls),
        capabilities,
    };
    let mut changes = Vec::new();
    for product in calls.by_client(Client::product) {
        let mut baseline: Option<Side<'_>> = None;
        for run in versions(product).filter(|run| !calls.client(run).is_overflow()) {
            let sets = capability_sets(run);
            for pair in sets.windows(2) {
                let (before, after) = run.split_at(pair[1]);
                let before = side(before, run[pair[0]].capabilities);
                changes.push(finder.compare(&before, &side(after, after[0].capabilities)));
            }
            if calls.client(run).version.is_none() {
                continue;
            }
            let mut this = side(run, sets.first().and_then(|&at| run[at].capabilities));
            changes.extend((baseline.as_ref()).map(|before| finder.compare(before, &this)));
            this.capabilities = sets.last().and_then(|&at| run[at].capabilities);
            let worth = |side: &Side<'_>| side.behaviour.tool_calls.min(BASELINE_CALLS);
            if baseline.as_ref().is_none_or(|it| worth(&this) >= worth(it)) {
                baseline = Some(this);
            }
        }
    }
    changes.sort_by_key(|change| {
        let gravest = change.findings.first().map(|finding| finding.measure);
        (gravest.is_none(), gravest, Reverse(change.calls))
    });
    let mut changes = limit.cut("changes", changes);
    let notable = changes.partition_point(|change| !change.findings.is_empty());
    changes[notable..].sort_by_key(|change| Reverse(change.time));
    changes
}

impl<'a> Finder<'a> {
    fn new(calls: &'a Calls) -> Self {
        let mut tool_times = HashMap::<u16, [Vec<u64>; 2]>::default();
        for row in &calls.rows {
            if let Some(tool) = row.tool {
                let [all, errors] = tool_times.entry(tool).or_default();
                all.push(row.unix_millis);
                errors.extend(row.outcome.is_error().then_some(row.unix_millis));
            }
        }
        (tool_times.values_mut().flatten()).for_each(|times| times.sort_unstable());
        Self { calls, tool_times }
    }

    fn compare(&self, before: &Side<'_>, after: &Side<'_>) -> Change {
        let only_in = |side: &Side<'_>, other: &Side<'_>| {
            let sets = side.capabilities.zip(other.capabilities);
            let (own, other) = sets.map_or((&[][..], &[][..]), |(own, other)| {
                let sets = &self.calls.names.capabilities;
                (&sets[own.into()], &sets[other.into()])
            });
            let only = own.iter().filter(|name| !other.contains(name));
            only.cloned().collect()
        };
        let revisions = |side: &Side<'_>| {
            let revisions = side.behaviour.revisions.iter();
            revisions.map(|&it| it.to_owned()).collect()
        };
        Change {
            time: timestamp(after.rows[0].unix_millis),
            client: self.calls.client(after.rows).clone(),
            previous: self.calls.client(before.rows).clone(),
            calls: after.rows.len() as u64,
            users: distinct(after.rows.iter().filter_map(|row| row.user)),
            capabilities_added: only_in(after, before),
            capabilities_removed: only_in(before, after),
            revisions_before: revisions(before),
            revisions_after: revisions(after),
            findings: self.findings(&before.behaviour, after),
        }
    }

    fn findings(&self, before: &Behaviour<'_>, side: &Side<'_>) -> Vec<Finding> {
        // So few calls show nothing, and junk versions have so few.
        if side.rows.len() < 3 {
            return Vec::new();
        }
        let after = &side.behaviour;
        let tools: BTreeSet<_> = before.uses.keys().chain(after.uses.keys()).collect();
        let mut found = Vec::new();
        for &tool in tools {
            let pairs = before.measures(tool).into_iter().zip(after.measures(tool));
            for ((measure, before), (_, after)) in pairs {
                if measure.is_notable(before, after) {
                    let failing = tool.filter(|_| measure == Measure::Errors);
                    let since = side.rows[0].unix_millis;
                    found.push(Finding {
                        measure,
                        tool: tool.map(|tool| self.calls.names.tools[tool.into()].clone()),
                        before,
                        after,
                        others: failing.and_then(|tool| self.others(tool, since, after)),
                    });
                }
            }
        }
        let strength = |it: &Finding| it.after.z_score(it.before).abs();
        found.sort_by(|a, b| (a.measure.cmp(&b.measure)).then(strength(b).total_cmp(&strength(a))));
        found.truncate(MOST_FINDINGS);
        found
    }

    /// If the other clients fail as often, the server is more likely at fault than the update.
    fn others(&self, tool: u16, since: u64, own: Share) -> Option<Share> {
        let [all, errors] = (self.tool_times.get(&tool)?.each_ref())
            .map(|times| (times.len() - times.partition_point(|&time| time < since)) as u64);
        (all > own.of).then(|| Share {
            count: errors - own.count,
            of: all - own.of,
        })
    }
}
