//! `mcp-identity report`: answers questions about clients and users from stored spans.
//!
//! `input` streams the files, `span` and `store` keep a few numbers for each call, `summary` works
//! out the answers, and `render` writes them.

mod catalogue;
mod input;
mod render;
mod span;
mod store;
mod summary;

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::ensure;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use self::store::{Selection, Store};
use self::summary::Summary;
use crate::family::Rules;

/// Report on clients, users and changes from stored spans
#[derive(clap::Args, Debug)]
pub struct Args {
    /// OTLP/JSON, one export request a line, plain or gzip; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to write to standard output
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// Only calls from this time on: 2026-03-01, 2026-03-01T09:30:00Z, or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Only calls before this time. A date means its first moment, in UTC
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Only the spans of this `service.name`
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Name the families afresh, with these rules over the built-in ones
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// The most rows in a list [default: 25, or 1000 for JSON]
    #[arg(long, value_name = "ROWS")]
    limit: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Html,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if let (Some(since), Some(until)) = (args.since, args.until) {
        ensure!(
            since < until,
            "--since {since} is not before --until {until}"
        );
    }
    let nanos = |time: Timestamp| time.as_nanosecond().clamp(0, u64::MAX.into()) as u64;
    let selection = Selection {
        period: args.since.map_or(0, nanos)..args.until.map_or(u64::MAX, nanos),
        service: args.service,
    };
    let rules = Rules::load(args.rules.as_deref())?;
    let mut store = Store::new(selection, rules, args.rules.is_some());
    let damage = input::read(&args.files, |request| store.add_request(request))?;

    let default_limit = if args.format == Format::Json {
        1000
    } else {
        25
    };
    let limit = args.limit.map_or(default_limit, NonZeroUsize::get);
    let summary = Summary::of(store.into_calls(), damage, limit);
    let report = match args.format {
        Format::Text => render::text(&summary),
        Format::Json => serde_json::to_string_pretty(&summary)?,
        Format::Html => render::html(&summary)?,
    };
    Ok(writeln!(std::io::stdout(), "{report}")?)
}

fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let in_utc = || {
        let time: civil::DateTime = text.parse().ok()?;
        TimeZone::UTC.to_timestamp(time).ok()
    };
    let ago = || {
        let age = text.parse::<jiff::Span>().ok()?.abs();
        let now = Timestamp::now().to_zoned_datetime(TimeZone::UTC);
        Some(now.checked_sub(age).ok()?.timestamp())
    };
    (text.parse().ok().or_else(in_utc).or_else(ago))
        .ok_or("use a date (2026-03-01), a time (2026-03-01T09:30:00Z) or an age (90m, 12h, 7d)")
}
