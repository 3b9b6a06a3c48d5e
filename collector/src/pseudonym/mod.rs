//! The key, and the pseudonyms made with it.
//!
//! Users store pseudonyms, so nothing computed here may ever change.

pub mod pid;

use std::path::Path;

use anyhow::{Context, bail, ensure};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::config::{Pseudonyms, Setting};
use crate::reload::{self, Live, Reloader};
use crate::secret;

const VARIABLE: &str = "MCP_IDENTITY_KEY";
const MIN_KEY_SIZE: usize = 32;
const MAKE_ONE: &str = "make one with `mcp-identity keygen > pid.key` and pass --key-file pid.key";

/// The first `BYTES` of a digest, in lower-case hex.
pub struct Hex<const BYTES: usize>(const_hex::Buffer<BYTES>);

impl<const BYTES: usize> Hex<BYTES> {
    #[inline]
    pub fn of(digest: &[u8; 32]) -> Self {
        let mut digits = const_hex::Buffer::new();
        digits.format_slice(&digest[..BYTES]);
        Self(digits)
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// Whether `text` could be one.
    pub fn fits(text: &str) -> bool {
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        text.len() == 2 * BYTES && text.bytes().all(is_digit)
    }
}

pub type Pid = Hex<32>;
pub type KeyId = Hex<8>;

pub struct Key {
    pseudonyms: Hmac<Sha256>,
    correlation: Hmac<Sha256>,
    id: KeyId,
}

impl Key {
    pub fn new(bytes: &[u8]) -> anyhow::Result<Self> {
        ensure!(
            bytes.len() >= MIN_KEY_SIZE,
            "the key is too short: it has {} bytes and needs at least {MIN_KEY_SIZE}; {MAKE_ONE}",
            bytes.len()
        );
        let pseudonyms = Hmac::new_from_slice(bytes)?;
        // No UTF-8 text starts with 0xFF, so no tenant's pseudonym can equal these.
        let derive = |label: &[u8]| digest(&pseudonyms, &[b"\xff", label]);
        Ok(Self {
            correlation: Hmac::new_from_slice(&derive(b"correlation"))?,
            id: Hex::of(&derive(b"key id")),
            pseudonyms,
        })
    }

    fn read(path: &Path) -> anyhow::Result<Self> {
        Self::new(&secret::read(path)?).with_context(|| path.display().to_string())
    }

    /// The key in `file`, or else in the environment.
    fn current(file: Option<&Path>) -> anyhow::Result<Option<Self>> {
        match (file, std::env::var_os(VARIABLE)) {
            (Some(path), _) => Self::read(path).context(Setting("pseudonyms.key_file")),
            (None, Some(key)) if !key.is_empty() => {
                Self::new(key.as_encoded_bytes()).context(VARIABLE)
            }
            _ => return Ok(None),
        }
        .map(Some)
    }

    /// Whether the settings or the environment name a key.
    pub fn is_named(config: &Pseudonyms) -> bool {
        config.key_file.is_some() || std::env::var_os(VARIABLE).is_some_and(|key| !key.is_empty())
    }

    /// The keys that are no longer in use.
    pub fn retired(config: &Pseudonyms) -> anyhow::Result<Vec<Self>> {
        let keys = config.retired_key_files.iter().map(|path| Self::read(path));
        keys.collect::<Result<_, _>>()
            .context(Setting("pseudonyms.retired_key_files"))
    }

    /// The current key, as its file changes. `None` inside when pseudonyms are off.
    pub fn watch(
        config: &Pseudonyms,
        reloader: &mut Reloader,
    ) -> anyhow::Result<Live<Option<Self>>> {
        if config.disabled {
            return Ok(reload::fixed(None));
        }
        let file = config.key_file.clone();
        reloader.watch("the key", &config.key_file, move || {
            let Some(key) = Self::current(file.as_deref())? else {
                bail!(
                    "there is no key for pseudonyms: {MAKE_ONE}, or set {VARIABLE}, or run with \
                     --no-pseudonyms"
                );
            };
            tracing::info!(key_id = %key.id(), "read the key");
            Ok(Some(key))
        })
    }

    /// Names the key without revealing it.
    pub fn id(&self) -> &str {
        self.id.as_str()
    }

    /// `None` where two different users could get the same pseudonym.
    pub fn user(&self, issuer: &[u8], subject: &[u8]) -> Option<Pid> {
        (!issuer.is_empty() && !subject.is_empty() && !issuer.contains(&b'|'))
            .then(|| Hex::of(&digest(&self.pseudonyms, &[issuer, b"|", subject])))
    }

    pub fn account(&self, tenant: &[u8]) -> Option<Pid> {
        (!tenant.is_empty()).then(|| Hex::of(&digest(&self.pseudonyms, &[tenant])))
    }

    /// A hash under a derived key, since callers choose part of `text`.
    pub fn correlate(&self, text: &[u8]) -> [u8; 32] {
        digest(&self.correlation, &[text])
    }
}

fn digest(keyed: &Hmac<Sha256>, parts: &[&[u8]]) -> [u8; 32] {
    let mut mac = keyed.clone();
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().into()
}

/// 256 random bits, as text.
pub fn generate_key() -> anyhow::Result<String> {
    let mut bits = [0; 32];
    getrandom::fill(&mut bits).context("the system gave no random bytes")?;
    Ok(const_hex::encode(bits))
}
