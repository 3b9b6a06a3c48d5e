use std::num::NonZeroUsize;

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use prost::Message;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::*;

const MILLI: u64 = 1_000_000;
const MINUTE: u64 = 60_000 * MILLI;
const START: u64 = 1_800_000_000_000 * MILLI;

fn insights() -> Insights {
    configured(MetricsConfig::default(), CountingConfig::default())
}

fn configured(metrics: MetricsConfig, counting: CountingConfig) -> Insights {
    let events = EventsConfig {
        output: Some("-".into()),
        otlp: true,
        ..EventsConfig::default()
    };
    Insights::new(&events, &metrics, &counting)
}

fn link(trace: u64, span: u64, parent: u64) -> SpanLink {
    SpanLink {
        trace_id: u128::from(trace).to_be_bytes(),
        span_id: span.to_be_bytes(),
        parent_id: parent.to_be_bytes(),
    }
}

/// The gateway's span of call number `number`.
fn call(number: u64) -> Call<'static> {
    Call {
        link: link(number, 1, 99),
        start_unix_nanos: START,
        end_unix_nanos: START + 30 * MILLI,
        service: Some("gateway"),
        family: "cursor",
        family_version: Some("3.9"),
        client_name: Some("Cursor"),
        method: Some("tools/call"),
        tool: Some("search"),
        request_id: Some("1"),
        outcome: Some("ok"),
        user_pid: Some("ada"),
        ..Call::default()
    }
}

fn servers(link: SpanLink) -> Call<'static> {
    Call {
        link,
        origin: Origin::Plain,
        start_unix_nanos: START + 2 * MILLI,
        service: Some("server"),
        family: "unknown",
        family_version: None,
        user_pid: None,
        ..call(0)
    }
}

fn finish(insights: &Insights, calls: &[Call<'_>]) -> Events {
    let mut batch = insights.batch();
    for call in calls {
        batch.call(call, &|bytes| Some(Sha256::digest(bytes).into()));
    }
    batch.finish()
}

fn send(insights: &Insights, calls: &[Call<'_>], event: &str) -> Vec<Value> {
    let lines = String::from_utf8(finish(insights, calls).lines).unwrap();
    let events = lines.lines().map(|it| serde_json::from_str(it).unwrap());
    events.filter(|it: &Value| it["event"] == event).collect()
}

fn series(insights: &Insights, name: &str, having: &str) -> Vec<f64> {
    let mut text = String::new();
    insights.encode_metrics(&mut text);
    let lines = text.lines();
    lines
        .filter(|line| line.starts_with(name) && line.contains(having))
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .collect()
}

fn requests(insights: &Insights, having: &str) -> f64 {
    series(insights, "mcp_requests_total", having).iter().sum()
}

fn orders(count: usize) -> Vec<Vec<usize>> {
    (0..count).fold(vec![vec![]], |shorter, last| {
        let places = shorter
            .iter()
            .flat_map(|it| (0..=last).map(move |at| (it, at)));
        places
            .map(|(order, at)| [&order[..at], &[last], &order[at..]].concat())
            .collect()
    })
}

/// Sends `spans` and the gateway's upstream span one at a time, twice over, in every order.
fn counts_once(spans: &[Call<'_>], event: &str) {
    for order in orders(spans.len() + 1) {
        let insights = insights();
        let mut events = 0;
        for &at in order.iter().chain(&order) {
            let Some(span) = spans.get(at) else {
                let mut batch = insights.batch();
                batch.upstream_span(&link(1, 2, 1));
                batch.finish();
                continue;
            };
            events += send(&insights, std::slice::from_ref(span), event).len();
        }
        assert_eq!((events, requests(&insights, "")), (1, 1.0), "{order:?}");
    }
}

#[test]
fn a_call_counts_once_in_whatever_order_its_spans_come() {
    let sidecar = Call {
        link: link(1, 3, 2),
        service: Some("sidecar"),
        ..call(1)
    };
    for server in [link(1, 4, 3), link(1, 4, 77), link(2, 4, 0)] {
        counts_once(&[call(1), sidecar.clone(), servers(server)], "tool_call");
    }
}

#[test]
fn a_hop_without_the_filter_does_not_hide_the_event() {
    let gateway = Call {
        link: link(1, 1, 99),
        origin: Origin::Unfiltered,
        ..Call::default()
    };
    let sidecar = Call {
        link: link(1, 3, 1),
        ..call(1)
    };
    let spans = [gateway, sidecar, servers(link(1, 4, 3))];
    for order in orders(spans.len()) {
        let insights = insights();
        let events = |&at: &usize| send(&insights, &spans[at..=at], "tool_call").len();
        assert_eq!(order.iter().map(events).sum::<usize>(), 1, "{order:?}");
    }
}

fn handshake(link: SpanLink, start_millis: u64, end_millis: u64) -> Call<'static> {
    Call {
        link,
        start_unix_nanos: START + start_millis * MILLI,
        end_unix_nanos: START + end_millis * MILLI,
        method: Some("initialize"),
        tool: None,
        ..call(0)
    }
}

#[test]
fn hops_with_one_service_name_count_once_even_before_the_upstream_span_links_them() {
    let hops = [
        handshake(link(1, 1, 0), 0, 9),
        handshake(link(1, 3, 2), 1, 8),
    ];
    counts_once(&hops, "mcp_initialize");
}

#[test]
fn nested_handshakes_are_two_where_no_upstream_span_is_awaited() {
    let insights = insights();
    finish(&insights, &(10..30).map(call).collect::<Vec<_>>());
    let fan_out = [
        handshake(link(1, 1, 98), 0, 9),
        handshake(link(1, 3, 97), 1, 8),
    ];
    assert_eq!(send(&insights, &fan_out, "mcp_initialize").len(), 2);
}

#[test]
fn separate_calls_are_not_merged() {
    let with = |link, service, method, tool| Call {
        link,
        service: Some(service),
        method: Some(method),
        tool,
        ..call(0)
    };
    let calls = [
        // Twice under one parent, as an agent does.
        with(link(1, 1, 99), "gateway", "tools/call", Some("search")),
        with(link(1, 2, 99), "gateway", "tools/call", Some("search")),
        // A tool that calls another.
        with(link(1, 3, 2), "sidecar", "tools/call", Some("fetch")),
        // A handshake with each of two servers.
        with(link(1, 4, 98), "notes", "initialize", None),
        with(link(1, 5, 97), "mail", "initialize", None),
        // Spans with no ids.
        with(link(0, 0, 0), "gateway", "ping", None),
        with(link(0, 0, 0), "gateway", "ping", None),
        // A server that no proxy is in front of.
        Call {
            request_id: Some("2"),
            ..servers(link(2, 1, 0))
        },
    ];
    let insights = insights();
    finish(&insights, &calls);
    assert_eq!(requests(&insights, ""), calls.len() as f64);
}

#[test]
fn a_server_behind_the_filter_stops_standing_for_its_calls() {
    let insights = insights();
    for number in 1..=50 {
        let later = |mut call: Call<'static>| {
            call.start_unix_nanos += number * 5000 * MILLI;
            [call]
        };
        finish(&insights, &later(servers(link(1000 + number, 1, 0))));
        finish(&insights, &later(call(number)));
    }
    assert_eq!(requests(&insights, "unknown"), 1.0);
    assert_eq!(requests(&insights, "cursor"), 49.0);
}

#[test]
fn the_span_that_knows_the_user_names_the_caller() {
    let together = send(&insights(), &[servers(link(1, 2, 1)), call(1)], "tool_call");
    assert_eq!(together.len(), 1);
    assert_eq!(together[0]["user_pid"], "ada");

    let insights = insights();
    finish(&insights, &[servers(link(1, 2, 1))]);
    assert_eq!(send(&insights, &[call(1)], "caller_identified").len(), 1);
}

#[test]
fn counting_can_be_kept_to_one_service() {
    let counting = CountingConfig {
        service: Some("gateway".into()),
        ..CountingConfig::default()
    };
    let insights = configured(MetricsConfig::default(), counting);
    finish(&insights, &[servers(link(2, 1, 0))]);
    finish(&insights, &[call(1)]);
    assert_eq!(series(&insights, "mcp_requests_total", "cursor"), [1.0]);
    assert_eq!(requests(&insights, ""), 1.0);
}

#[test]
fn a_caller_is_announced_every_thirty_minutes_of_span_time() {
    let insights = insights();
    let announced = [0, 10, 29, 30, 5, 59, 60, 100_000, 61].map(|minute| {
        let call = Call {
            start_unix_nanos: START + minute * MINUTE,
            ..call(minute + 1)
        };
        send(&insights, &[call], "caller_identified").len()
    });
    assert_eq!(announced, [1, 0, 0, 1, 0, 0, 1, 1, 1]);
}

#[test]
fn a_caller_is_its_user_oauth_client_name_and_context() {
    let (plan, team) = (("mcp.context.plan", "pro"), ("mcp.context.team", "a"));
    let changes: [&dyn Fn(&mut Call<'_>); 8] = [
        &|_| {},
        &|call| call.user_pid = Some("bob"),
        &|call| call.oauth_client_id = Some("app"),
        &|call| call.client_name = Some("Zed"),
        &|call| call.context = vec![plan, team],
        &|call| call.context = vec![team, plan],
        &|call| call.family_version = Some("4.0"),
        &|call| call.user_pid = None,
    ];
    let calls: Vec<_> = (1..)
        .zip(changes)
        .map(|(number, change)| {
            let mut call = call(number);
            change(&mut call);
            call
        })
        .collect();
    let ids = |event| -> Vec<_> {
        let events = send(&insights(), &calls, event);
        (events.iter().map(|it| it["correlation_id"].clone())).collect()
    };
    let callers = ids("caller_identified");
    assert_eq!(callers.len(), 5);
    let later = [callers[4].clone(), callers[0].clone(), Value::Null];
    assert_eq!(ids("tool_call"), [&callers[..], &later].concat());
}

#[test]
fn a_family_announces_what_it_has_not_shown_before() {
    let shows = |number, family, version, protocol, capabilities: Option<&[&'static str]>| Call {
        family,
        family_version: Some(version),
        protocol_version: Some(protocol),
        capabilities: capabilities.map(<[_]>::to_vec),
        ..call(number)
    };
    let calls = [
        shows(1, "zed", "1", "2025-06-18", Some(&["roots", "sampling"])),
        shows(2, "zed", "1", "2025-06-18", None),
        shows(3, "zed", "2", "2025-06-18", Some(&["sampling", "roots"])),
        shows(4, "zed", "1", "2026-07-28", Some(&[])),
        shows(5, "cline", "1", "2025-06-18", None),
    ];
    let events = send(&insights(), &calls, "client_first_seen");
    let new: Vec<_> = events.iter().map(|event| &event["first_seen"]).collect();
    let expected = json!([
        ["version", "protocol", "capabilities"],
        ["version"],
        ["protocol", "capabilities"],
        ["version", "protocol"]
    ]);
    assert_eq!(json!(new), expected);
}

#[test]
fn log_records_match_the_lines() {
    let events = finish(&insights(), &[call(7)]);
    let request = ExportLogsServiceRequest::decode(&events.logs[..]).unwrap();
    let records = &request.resource_logs[0].scope_logs[0].log_records;
    let lines = String::from_utf8(events.lines).unwrap();
    assert_eq!((records.len(), lines.lines().count()), (3, 3));
    for (record, line) in records.iter().zip(lines.lines()) {
        let line: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
        assert_eq!(line["event"], record.event_name);
        assert_eq!(line["time"], "2027-01-15T08:00:00.000000Z");
        assert_eq!(record.time_unix_nano, START);
        assert_eq!(line["trace_id"], hex::encode(&record.trace_id));
        assert_eq!(line["span_id"], hex::encode(&record.span_id));
        assert_eq!(record.attributes.len() + 3, line.len());
        assert!((record.attributes.iter()).all(|it| line.contains_key(&it.key)));
    }
}

/// Sends `count` invented clients and tools, each `repeats` times.
fn flood(insights: &Insights, count: u64, repeats: u64, outcome: &str) {
    let names: Vec<_> = (0..count).map(|number| format!("junk{number}")).collect();
    let calls: Vec<_> = (0..count * repeats)
        .map(|number| {
            let name = Some(names[(number / repeats) as usize].as_str());
            Call {
                family: "other",
                family_version: name,
                method: name,
                tool: name,
                protocol_version: name,
                requested_version: name,
                error_type: name,
                mismatch: Some(true),
                outcome: Some(outcome),
                ..call(1000 + number)
            }
        })
        .collect();
    finish(insights, &calls);
}

#[test]
fn junk_stays_bounded_and_does_not_lock_real_names_out() {
    for (count, repeats, outcome, needed) in [
        (10_000, 1, "rpc_error", 1),
        (10_000, 1, "ok", 2),
        (2000, 3, "ok", 8),
        (500, 12, "ok", 20),
    ] {
        let insights = insights();
        flood(&insights, count, repeats, outcome);
        finish(&insights, &(1..=needed).map(call).collect::<Vec<_>>());
        let real = r#"version="3.9",mcp_method_name="tools/call",gen_ai_tool_name="search""#;
        assert!(requests(&insights, real) >= 1.0, "{repeats} {outcome}");
        assert_eq!(requests(&insights, ""), (count * repeats + needed) as f64);
        assert!(series(&insights, "mcp_requests_total", "").len() < 400);
        assert!(series(&insights, "mcp_", "").len() < 5000);
    }
}

#[test]
fn junk_does_not_push_real_names_out() {
    let insights = insights();
    finish(&insights, &(1..=20).map(call).collect::<Vec<_>>());
    flood(&insights, 3000, 3, "ok");
    assert_eq!(series(&insights, "mcp_requests_total", "search"), [20.0]);
}

#[test]
fn past_the_cap_on_series_a_call_keeps_its_family_and_outcome() {
    let metrics = MetricsConfig {
        max_series: NonZeroUsize::MIN,
        ..MetricsConfig::default()
    };
    let insights = configured(metrics, CountingConfig::default());
    let spoof = Some("__overflow__");
    let calls = [
        call(1),
        Call {
            tool: Some("fetch"),
            ..call(2)
        },
        Call {
            family_version: spoof,
            method: spoof,
            tool: spoof,
            protocol_version: spoof,
            ..call(3)
        },
    ];
    finish(&insights, &calls);
    assert_eq!(series(&insights, "mcp_requests_total", "overflow"), [2.0]);
    assert_eq!(requests(&insights, "cursor"), 3.0);
}

#[test]
fn durations_fall_in_the_conventional_buckets_and_streams_are_left_out() {
    let lasting = |millis, method| Call {
        end_unix_nanos: START + millis * MILLI,
        method,
        ..call(millis)
    };
    let insights = insights();
    let timed = [10, 11, 400_000].map(|millis| lasting(millis, Some("tools/call")));
    finish(&insights, &timed);
    let streams = [lasting(1, None), lasting(2, Some("subscriptions/listen"))];
    finish(&insights, &streams);
    let buckets = series(&insights, "mcp_server_operation_duration_seconds_b", "");
    assert_eq!(buckets, [&[1.0][..], &[2.0; 13], &[3.0]].concat());
}

#[test]
fn only_a_post_that_succeeded_unseen_is_a_bypass() {
    let unseen = |link, method, status| Call {
        link,
        origin: Origin::Unfiltered,
        http_method: Some(method),
        http_status: Some(status),
        family: "unknown",
        ..Call::default()
    };
    let insights = insights();
    let calls = [
        unseen(link(1, 1, 0), "POST", 200),
        unseen(link(2, 1, 0), "POST", 401),
        unseen(link(3, 1, 0), "GET", 200),
        // An outer proxy with no filter, in front of one that has it.
        unseen(link(4, 99, 0), "POST", 200),
        call(4),
    ];
    finish(&insights, &calls);
    assert_eq!(series(&insights, "mcp_filter_bypassed_total", ""), [1.0]);
    assert_eq!(requests(&insights, "http_error"), 1.0);
    assert_eq!(series(&insights, "mcp_unnamed", ""), [0.0, 0.75]);
}
