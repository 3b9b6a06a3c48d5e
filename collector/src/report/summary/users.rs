//! New and returning users, and those who use several clients.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::timeline::DAY;
use super::{Limit, timestamp};
use crate::family::OTHER;
use crate::report::store::{Calls, Row};

/// A second call to the same tool within this time is a repeat.
const REPEAT_MILLIS: u64 = 30_000;
/// A user with more clients than this is listed under the first of them.
const MOST_NAMED: usize = 8;

#[derive(Debug, Default, Serialize)]
pub struct Day {
    pub date: Date,
    pub calls: u64,
    pub new_users: u64,
    pub returning_users: u64,
}

#[derive(Debug, Serialize)]
pub struct Several {
    pub clients: Vec<String>,
    pub users: u64,
}

/// The days, how many users have several clients, and which. It also marks repeated tool calls.
pub(super) fn of(calls: &mut Calls, limit: &mut Limit) -> (Vec<Day>, u64, Vec<Several>) {
    let rows = &mut calls.rows;
    rows.sort_unstable_by_key(|row| (row.user, row.unix_millis));
    let day_of = |row: &Row| row.unix_millis / DAY;
    let mut days = BTreeMap::<u64, Day>::new();
    let mut combinations = HashMap::<Vec<&str>, u64>::default();
    for own in rows.chunk_by_mut(|a, b| a.user == b.user) {
        let user = own[0].user;
        let mut is_new = user.is_some_and(|user| !calls.earlier_users.contains(&user));
        for same_day in own.chunk_by(|a, b| day_of(a) == day_of(b)) {
            let day = days.entry(day_of(&same_day[0])).or_default();
            day.calls += same_day.len() as u64;
            day.new_users += u64::from(is_new);
            day.returning_users += u64::from(user.is_some() && !is_new);
            is_new = false;
        }
        if user.is_none() {
            continue;
        }
        mark_repeats(own);
        let mut clients: Vec<_> =
            (super::versions(own).map(|run| match calls.names.clients[run[0].client].product() {
                (OTHER, Some(name)) => name,
                (family, _) => family,
            }))
            .collect();
        clients.sort_unstable();
        clients.dedup();
        if clients.len() > 1 {
            let named = clients[..clients.len().min(MOST_NAMED)].to_vec();
            *combinations.entry(named).or_default() += 1;
        }
    }

    let dated = |(number, day): (u64, Day)| Day {
        date: (TimeZone::UTC.to_datetime(timestamp(number * DAY))).date(),
        ..day
    };
    let on_several = combinations.values().sum();
    let commonest = limit.top("client_combinations", combinations).into_iter();
    let commonest = commonest.map(|(clients, users)| Several {
        clients: clients.into_iter().map(str::to_owned).collect(),
        users,
    });
    let days = days.into_iter().map(dated).collect();
    (days, on_several, commonest.collect())
}

fn mark_repeats(one_users: &mut [Row]) {
    let mut last: Option<Row> = None;
    for row in one_users.iter_mut().filter(|row| row.tool.is_some()) {
        row.is_repeat = last.is_some_and(|last| {
            (last.tool, last.client) == (row.tool, row.client)
                && row.unix_millis - last.unix_millis <= REPEAT_MILLIS
        });
        last = Some(*row);
    }
}
