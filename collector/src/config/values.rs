//! Values that flags, the file and the environment spell alike.
//!
//! Errors never repeat the value, since a secret may have been put in the wrong place.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use serde::{Deserialize, Deserializer, de};
use tracing::Level;

/// Implements `FromStr` with the given body, and `Deserialize` through it.
macro_rules! parsed {
    ($type:ty, |$text:ident| $parse:expr) => {
        impl FromStr for $type {
            type Err = &'static str;

            fn from_str($text: &str) -> Result<Self, Self::Err> {
                $parse
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                text.parse().map_err(de::Error::custom)
            }
        }
    };
}

/// Where to listen, unless the listener is `off`.
#[derive(Clone, Copy)]
pub struct Address(pub Option<SocketAddr>);

impl Address {
    pub fn loopback(port: u16) -> Self {
        Self(Some((Ipv4Addr::LOCALHOST, port).into()))
    }
}

parsed!(Address, |text| {
    if text.eq_ignore_ascii_case("off") {
        return Ok(Self(None));
    }
    let found = text.to_socket_addrs().into_iter().flatten();
    let address = found.min_by_key(SocketAddr::is_ipv6);
    let address = address.ok_or("expected HOST:PORT, such as 0.0.0.0:4317, or `off`")?;
    Ok(Self(Some(address)))
});

/// A backend's address.
#[derive(Clone)]
pub struct Url(pub Uri);

parsed!(Url, |text| {
    const EXPECTED: &str = "expected a URL that starts with http:// or https://";
    let uri: Uri = text.trim().parse().map_err(|_| EXPECTED)?;
    let (Some("http" | "https"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
        return Err(EXPECTED);
    };
    if authority.as_str().contains('@') {
        return Err("a URL cannot hold a user or password: send an `authorization` header instead");
    }
    if authority.host().is_empty() {
        return Err("the URL has no host");
    }
    if authority.as_str() != authority.host() && authority.port().is_none() {
        return Err("the URL's port is not a number up to 65535");
    }
    Ok(Self(uri))
});

#[derive(Clone)]
pub struct UrlPath(pub String);

parsed!(UrlPath, |text| match text.starts_with('/') {
    true => Ok(Self(text.to_owned())),
    false => Err("expected a path that starts with /"),
});

#[derive(Clone)]
pub struct Issuer(pub String);

parsed!(Issuer, |text| match text.is_empty() || text.contains('|') {
    true => Err("an issuer cannot be empty or hold `|`"),
    false => Ok(Self(text.to_owned())),
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Grpc,
    HttpProtobuf,
}

parsed!(Protocol, |text| match &*text.to_ascii_lowercase() {
    "grpc" => Ok(Self::Grpc),
    "http/protobuf" => Ok(Self::HttpProtobuf),
    _ => Err("expected `grpc` or `http/protobuf`"),
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
}

parsed!(Compression, |text| match &*text.to_ascii_lowercase() {
    "none" => Ok(Self::None),
    "gzip" => Ok(Self::Gzip),
    _ => Err("expected `gzip` or `none`"),
});

#[derive(Clone, Copy)]
pub struct LogLevel(pub Level);

impl Default for LogLevel {
    fn default() -> Self {
        Self(Level::INFO)
    }
}

parsed!(LogLevel, |text| {
    let level = text.parse().map(Self);
    level.map_err(|_| "expected `error`, `warn`, `info` or `debug`")
});

/// A number of bytes, at least 1 KiB.
#[derive(Clone, Copy)]
pub struct Size(pub usize);

parsed!(Size, |text| {
    let size = text.parse::<bytesize::ByteSize>().ok();
    let size = size.and_then(|size| usize::try_from(size.0).ok());
    let size = size.filter(|&size| size >= 1024).map(Self);
    size.ok_or("expected a size of at least 1KiB, such as 64MiB")
});

/// A time of more than zero and at most a year.
#[derive(Clone, Copy)]
pub struct Period(pub Duration);

parsed!(Period, |text| {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let period = humantime::parse_duration(&text.to_ascii_lowercase()).ok();
    let period = period.filter(|period| !period.is_zero() && *period <= YEAR);
    period.map(Self).ok_or("expected a time, such as 10s or 5m")
});

/// Headers for the backend. Their values count as secrets.
#[derive(Clone, Default)]
pub struct Headers(pub HeaderMap);

impl Headers {
    pub(super) fn set(&mut self, name: &str, value: &[u8]) -> Result<(), String> {
        let name = HeaderName::from_str(name.trim())
            .map_err(|_| "a header's name is empty, or has a space or another sign".to_owned())?;
        let mut value = HeaderValue::from_bytes(value.trim_ascii())
            .map_err(|_| format!("the value of `{name}` has a control character"))?;
        value.set_sensitive(true);
        self.0.insert(name, value);
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut headers = Self::default();
        for (name, value) in BTreeMap::<String, String>::deserialize(deserializer)? {
            headers
                .set(&name, value.as_bytes())
                .map_err(de::Error::custom)?;
        }
        Ok(headers)
    }
}
