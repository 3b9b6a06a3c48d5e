use anyhow::anyhow;
use mcp_identity_proto::otlp::Signal;

use super::file::File;
use super::*;

fn file(text: &str) -> File {
    File {
        path: "c.yaml".into(),
        text: text.to_owned(),
    }
}

fn error_of(text: &str) -> String {
    format!("{:#}", file(text).parse().err().unwrap())
}

fn route(signal: Signal, yaml: &str, variables: &[(&str, &str)]) -> anyhow::Result<Option<Route>> {
    let variable = |name: &str| {
        let ending = name.strip_prefix("OTEL_EXPORTER_OTLP_")?;
        Some(
            variables
                .iter()
                .find(|(known, _)| *known == ending)?
                .1
                .to_owned(),
        )
    };
    Route::resolve(signal, &file(yaml).parse()?.forward, &variable)
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "forward:\n  url: http://b:1\n  protocol: grpc\nlimits:\n  memory: 1MiB\n";
    let variants = [
        clean.to_owned(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("\n---\n{}", clean.replace('\n', "  \n\n")),
        clean
            .replace("grpc", "GRPC")
            .replace("http:", "HTTP:")
            .replace("1MiB", "1 mib"),
        clean.replace("1MiB", "1048576") + "listen:\n  # grpc: off\nmcp_paths:\nevents:\n",
    ];
    for text in variants {
        let config = file(&text).parse().unwrap();
        assert_eq!(config.forward.url.unwrap().0, "http://b:1/");
        assert_eq!(config.forward.protocol, Some(Protocol::Grpc));
        assert_eq!(config.limits.memory.0, MIB);
    }
    for empty in ["", "\n", "# nothing yet\n", "\u{feff}", "---\n"] {
        assert_eq!(file(empty).parse().unwrap().limits.memory.0, 256 * MIB);
    }
}

#[test]
fn an_error_names_the_key_and_line_and_never_the_value() {
    for (text, start) in [
        (
            "spool: {}\nforward:\n  ulr: hunter2\n",
            "line 3: forward.ulr: unknown field `ulr`",
        ),
        ("\n\nkey: hunter2\n", "line 3: key: unknown field `key`"),
        (
            "limits:\n\n  memory: hunter2\n",
            "line 3: limits.memory: expected a size",
        ),
        (
            "limits:\n  connections: hunter2\n",
            "line 2: limits.connections: ",
        ),
        (
            "limits:\n  connections: 0\n",
            "line 2: limits.connections: ",
        ),
        (
            "privacy:\n  keep_payloads: hunter2\n",
            "line 2: privacy.keep_payloads: ",
        ),
        (
            "forward:\n  timeout: 5\n",
            "line 2: forward.timeout: expected a time",
        ),
        (
            "forward:\n  headers: hunter2\n",
            "line 2: forward.headers: ",
        ),
        (
            "forward:\n  headers:\n    a b: hunter2\n",
            "line 3: forward.headers: a header's name",
        ),
        (
            "forward:\n  url: https://u:hunter2@h\n",
            "line 2: forward.url: a URL cannot hold",
        ),
        (
            "forward:\n  url: tempo:4317\n",
            "line 2: forward.url: expected a URL",
        ),
        (
            "mcp_paths:\n  - /a\n  - b\n",
            "line 3: mcp_paths[1]: expected a path",
        ),
        ("rules: a\nrules: hunter2\n", "line 2: "),
        ("forward:\n  headers: {a: \"hunter2\n", "line "),
    ] {
        let error = error_of(text);
        assert!(error.starts_with(&format!("c.yaml, {start}")), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_later_error_gets_its_line() {
    let file = file("spool: {}\nlisten:\n  tls:\n    key_file: k\n");
    let locate = |key| format!("{:#}", file.locate(anyhow!("bad").context(Setting(key))));
    assert_eq!(
        locate("listen.tls.key_file"),
        "c.yaml, line 4: listen.tls.key_file: bad"
    );
    assert_eq!(locate("spool.dir"), "spool.dir: bad");
}

#[test]
fn a_base_url_gets_the_signals_path_and_a_signals_own_does_not() {
    let url = |signal, endpoint| {
        let route = route(signal, "", &[("PROTOCOL", "http/protobuf"), endpoint]);
        route.unwrap().map(|route| route.url.to_string())
    };
    for base in ["http://h/otlp", "http://h/otlp/", "http://h/otlp/v1/traces"] {
        assert_eq!(
            url(Signal::Logs, ("ENDPOINT", base)).unwrap(),
            "http://h/otlp/v1/logs"
        );
    }
    let own = ("TRACES_ENDPOINT", "http://h/in?x=1");
    assert_eq!(url(Signal::Traces, own).unwrap(), own.1);
    assert_eq!(url(Signal::Logs, own), None);
    assert_eq!(url(Signal::Logs, ("ENDPOINT", " ")), None);
}

#[test]
fn the_file_outranks_the_environment() {
    let variables = [
        ("ENDPOINT", "http://environment"),
        ("HEADERS", "a=1, B = x%20y=,"),
        ("COMPRESSION", "none"),
        ("TRACES_COMPRESSION", "gzip"),
        ("TIMEOUT", "1500"),
    ];
    let yaml = "forward: {url: 'https://[::1]', headers: {A: 2}}";
    let route = route(Signal::Traces, yaml, &variables).unwrap().unwrap();
    assert_eq!(route.host_and_port(), ("::1", 443));
    assert_eq!([&route.headers["a"], &route.headers["b"]], ["2", "x y="]);
    assert_eq!(route.compression, Compression::Gzip);
    assert_eq!(route.timeout, Duration::from_millis(1500));
}

#[test]
fn a_bad_variable_is_named() {
    for bad in [
        ("PROTOCOL", "http/json"),
        ("HEADERS", "hunter2"),
        ("TIMEOUT", "5s"),
        ("ENDPOINT", "h:4317"),
    ] {
        let error = route(Signal::Traces, "", &[bad, ("ENDPOINT", "http://h")])
            .err()
            .unwrap();
        assert!(
            error
                .to_string()
                .starts_with(&format!("OTEL_EXPORTER_OTLP_{}: ", bad.0))
        );
        assert!(!error.to_string().contains("hunter2"));
    }
    let plain = route(
        Signal::Traces,
        "",
        &[("ENDPOINT", "h:4317"), ("INSECURE", "TRUE")],
    );
    assert_eq!(plain.unwrap().unwrap().origin(), "http://h:4317");
}
