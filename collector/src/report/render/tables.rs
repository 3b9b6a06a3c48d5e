//! The report's tables, with every cell already text.

use serde::Serialize;

use super::numbers::{count, counted, duration, percent, time};
use crate::report::store::{Client, Outcome};
use crate::report::summary::Summary;
use crate::report::summary::figures::{Figures, Latency};

/// The error rate from which the page draws the eye to a row.
const HIGH_ERROR_RATE: f64 = 0.1;

#[derive(Serialize)]
pub struct Table {
    pub title: &'static str,
    /// What the rows add up to, with any that were left out.
    pub total: Option<String>,
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    pub note: Option<String>,
}

#[derive(Serialize)]
pub struct Column {
    pub name: &'static str,
    pub is_number: bool,
}

#[derive(Default, Serialize)]
pub struct Row {
    pub cells: Vec<String>,
    /// Whether it is a part of the row above.
    pub is_detail: bool,
    has_many_errors: bool,
    /// Its size against the largest row's, from 0 to 100.
    bar: Option<f64>,
}

impl<const N: usize> From<[String; N]> for Row {
    fn from(cells: [String; N]) -> Self {
        Self {
            cells: cells.into(),
            ..Self::default()
        }
    }
}

#[derive(Serialize)]
pub struct Tables {
    clients: Table,
    days: Table,
    several: Table,
    protocols: Table,
    mismatches: Table,
    first_seen: Table,
    tools: Table,
    other: Table,
}

impl Tables {
    pub fn of(summary: &Summary) -> Self {
        let table = |title, list, texts: &[_], numbers: &[_], rows| {
            let column = |is_number| move |&name| Column { name, is_number };
            let columns = texts.iter().map(column(false));
            let omitted = summary.omitted.get(list);
            Table {
                title,
                total: match list {
                    "client_combinations" => Some((summary.users_on_several_clients, "user")),
                    "mismatches" => Some((summary.mismatched_calls, "call")),
                    _ => None,
                }
                .and_then(|(total, noun)| (total > 0).then(|| counted(total, noun))),
                columns: columns.chain(numbers.iter().map(column(true))).collect(),
                rows,
                note: omitted.map(|&rows| {
                    let rows = counted(rows as u64, "smaller row");
                    format!("Left out {rows}; raise --limit to see all.")
                }),
            }
        };
        Self {
            clients: table(
                "Clients",
                "versions",
                &["Family and version"],
                &["Calls", "Errors", "Users", "Accounts", "p50", "p95", "p99"],
                clients(summary),
            ),
            days: table(
                "Users by day",
                "days",
                &["Day"],
                &["Calls", "New", "Returning"],
                rows(&summary.days, |day| {
                    let [calls, new, returning] =
                        [day.calls, day.new_users, day.returning_users].map(count);
                    [day.date.to_string(), calls, new, returning]
                }),
            ),
            several: table(
                "Users on several clients",
                "client_combinations",
                &["Clients"],
                &["Users"],
                rows(&summary.client_combinations, |it| {
                    [it.clients.join(" + "), count(it.users)]
                }),
            ),
            protocols: table(
                "Protocol revisions",
                "protocols",
                &["Revision", "Client"],
                &["Calls", "Users", "Last seen"],
                rows(&summary.protocols, |it| {
                    let [calls, users] = [it.calls, it.users].map(count);
                    let (revision, client) = (it.revision.clone(), it.client.label());
                    [revision, client, calls, users, time(it.last_seen)]
                }),
            ),
            mismatches: table(
                "Protocol mismatches",
                "mismatches",
                &["Client", "Requested", "Served"],
                &["Calls"],
                rows(&summary.mismatches, |it| {
                    let requested = it.requested.clone().unwrap_or_else(|| "-".into());
                    let served = it.served.clone().unwrap_or_else(|| "refused".into());
                    [it.client.label(), requested, served, count(it.calls)]
                }),
            ),
            first_seen: table(
                "First appearances",
                "first_seen",
                &["Time", "Client", "New", "Capabilities"],
                &[],
                first_seen(summary),
            ),
            tools: table(
                "Outcomes by tool",
                "tools",
                &["Tool"],
                &[
                    "Calls",
                    "Errors",
                    "OK",
                    "Tool error",
                    "RPC error",
                    "HTTP error",
                    "No answer",
                    "Other",
                    "p95",
                ],
                tools(summary),
            ),
            other: table(
                "Commonest names in other",
                "other_names",
                &["Name"],
                &["Calls", "Users"],
                rows(&summary.other_names, |it| {
                    [it.name.clone(), count(it.calls), count(it.users)]
                }),
            ),
        }
    }

    pub fn in_order(self) -> [Table; 8] {
        [
            self.clients,
            self.tools,
            self.first_seen,
            self.days,
            self.several,
            self.protocols,
            self.mismatches,
            self.other,
        ]
    }
}

fn rows<T, R: Into<Row>>(items: &[T], row: impl Fn(&T) -> R) -> Vec<Row> {
    items.iter().map(|item| row(item).into()).collect()
}

fn percentiles(latency: Option<&Latency>) -> [String; 3] {
    match latency {
        Some(latency) => [latency.p50, latency.p95, latency.p99].map(duration),
        None => ["-"; 3].map(String::from),
    }
}

fn weighed(row: impl Into<Row>, calls: u64, most: u64, error_rate: f64) -> Row {
    Row {
        bar: Some((1000 * calls / most.max(1)) as f64 / 10.0),
        has_many_errors: error_rate >= HIGH_ERROR_RATE,
        ..row.into()
    }
}

fn clients(summary: &Summary) -> Vec<Row> {
    let most = summary.families.first().map_or(0, |it| it.figures.calls);
    let row = |name, figures: &Figures| {
        let [calls, users, accounts] = [figures.calls, figures.users, figures.accounts].map(count);
        let [p50, p95, p99] = percentiles(figures.latency_ms.as_ref());
        let errors = percent(figures.error_rate);
        let cells = [name, calls, errors, users, accounts, p50, p95, p99];
        weighed(cells, figures.calls, most, figures.error_rate)
    };
    let within_family = |client: &Client| match (&client.name, &client.version) {
        (Some(_), _) => Some(client.label()),
        (None, version) => version.clone(),
    };
    let mut rows = Vec::new();
    for family in &summary.families {
        if let [only] = &family.versions[..]
            && only.figures.calls == family.figures.calls
            && only.client.name.is_none()
        {
            rows.push(row(only.client.label(), &only.figures));
            continue;
        }
        rows.push(row(family.family.clone(), &family.figures));
        rows.extend(family.versions.iter().map(|version| {
            let name = within_family(&version.client).unwrap_or_else(|| "no version".into());
            Row {
                is_detail: true,
                ..row(name, &version.figures)
            }
        }));
    }
    rows
}

fn tools(summary: &Summary) -> Vec<Row> {
    use Outcome::*;
    let most = summary.tools.first().map_or(0, |tool| tool.calls);
    rows(&summary.tools, |tool| {
        let named = [Ok, ToolError, RpcError, HttpError, Interrupted];
        let named = named.map(|outcome| tool.outcomes.get(&outcome).copied().unwrap_or(0));
        let other = tool.calls - named.iter().sum::<u64>();
        let [_, p95, _] = percentiles(tool.latency_ms.as_ref());
        let cells = [
            tool.tool.clone(),
            count(tool.calls),
            percent(tool.error_rate),
        ];
        let mut row = weighed(cells, tool.calls, most, tool.error_rate);
        row.cells
            .extend(named.into_iter().chain([other]).map(count));
        row.cells.push(p95);
        row
    })
}

fn first_seen(summary: &Summary) -> Vec<Row> {
    rows(&summary.first_seen, |it| {
        let new = match (it.is_new_version, &it.client.version) {
            (true, Some(_)) => "version",
            (true, None) => "client",
            (false, _) => "capabilities",
        };
        let capabilities = match it.capabilities.as_deref() {
            None => "-".into(),
            Some([]) => "none".into(),
            Some(names) => names.join(", "),
        };
        [time(it.time), it.client.label(), new.into(), capabilities]
    })
}
