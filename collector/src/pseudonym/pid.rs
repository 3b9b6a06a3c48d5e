//! `mcp-identity pid`: one user's or account's pseudonym under every key.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;

use super::{Key, VARIABLE};
use crate::config::Flags;

/// Print a pseudonym under the current key, then under each retired key
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("who").required(true).args(["subject", "tenant"]))]
pub struct Args {
    /// The token's issuer (`iss`)
    #[arg(long, value_name = "ISS", requires = "subject")]
    issuer: Option<String>,
    /// The user (`sub`), for `user_pid`
    #[arg(
        long,
        value_name = "SUB",
        requires = "issuer",
        allow_hyphen_values = true
    )]
    subject: Option<String>,
    /// The tenant, for `account_pid`
    #[arg(
        long,
        value_name = "ID",
        conflicts_with = "issuer",
        allow_hyphen_values = true
    )]
    tenant: Option<String>,
    /// The collector's configuration file, for its current and retired keys
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The current key [default: the key in $MCP_IDENTITY_KEY]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// A key that was in use before; may be repeated
    #[arg(long, value_name = "FILE")]
    retired_key_file: Vec<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let keys = Flags::only_file(args.config).with_config(|config| {
        let mut config = config.pseudonyms;
        config.retired_key_files.extend(args.retired_key_file);
        let current = Key::current(
            args.key_file
                .as_ref()
                .or(config.key_file.as_ref())
                .map(PathBuf::as_path),
        )?
        .with_context(|| {
            format!("there is no key: pass --key-file or --config, or set {VARIABLE}")
        })?;
        Ok([current].into_iter().chain(Key::retired(&config)?))
    })?;
    let [issuer, subject] = [args.issuer, args.subject].map(Option::unwrap_or_default);
    for key in keys {
        let pid = match &args.tenant {
            Some(tenant) => key.account(tenant.as_bytes()).context("an empty tenant has no pseudonym"),
            None => key.user(issuer.as_bytes(), subject.as_bytes()).context(
                "a user has no pseudonym when the issuer or subject is empty, or the issuer has `|`",
            ),
        }?;
        writeln!(std::io::stdout(), "{}", pid.as_str())?;
    }
    Ok(())
}
