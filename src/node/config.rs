//! `config.toml`, and the environment variables that override it.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
};

use serde::Deserialize;
use tracing::level_filters::LevelFilter;

use super::{Home, alerts::Routes};
use crate::model::{
    Code, Error, Name, Result,
    limits::{Limits, MAX_TEXT_BYTES},
    relay::RelayAddress,
};

/// All that a node takes from the environment of whoever starts it. Those of others find `git`,
/// the user's ignore rules and the desktop.
pub const ENVIRONMENT: [&str; 7] =
    [NAME, LISTEN, LOG, "PATH", "HOME", "XDG_CONFIG_HOME", "DBUS_SESSION_BUS_ADDRESS"];

pub struct Config {
    pub name: Option<Name>,
    pub listen: Option<Vec<SocketAddr>>,
    pub listen_override: Option<Vec<SocketAddr>>,
    pub relay: Option<RelayAddress>,
    pub log: LevelFilter,
    pub agents_may_pair: bool,
    pub limits: Limits,
    pub notify: Routes,
}

const NAME: &str = "PAIRTASK_NAME";
const LISTEN: &str = "PAIRTASK_LISTEN";
const LOG: &str = "PAIRTASK_LOG";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    name: Option<String>,
    listen: Option<Vec<String>>,
    relay: Option<String>,
    agents_may_pair: bool,
    limits: Limits,
    notify: Routes,
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.config();
        let in_file = |why: &dyn std::fmt::Display| invalid(&path.display(), why);
        let file: File = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => File::default(),
            Err(error) => return Err(in_file(&error)),
            Ok(bytes) => {
                toml::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|e| in_file(&e))?
            }
        };
        if file.limits.text_bytes > MAX_TEXT_BYTES {
            return Err(in_file(&format_args!("`text_bytes` can be at most {MAX_TEXT_BYTES}")));
        }
        let name = file.name.map(|name| Name::from_display(&name).map_err(|e| in_file(&e)));
        let listen = file.listen.map(|list| addresses(&list).map_err(|e| in_file(&e)));
        Ok(Self {
            name: variable(NAME, Name::from_display)?.or(name.transpose()?),
            listen: listen.transpose()?,
            listen_override: variable(LISTEN, |list| addresses(list.split(',')))?,
            relay: file
                .relay
                .map(|relay| {
                    relay
                        .parse()
                        .map_err(|e: Error| in_file(&format_args!("`relay`: {e}; {}", e.hint)))
                })
                .transpose()?,
            log: variable(LOG, str::parse)?.unwrap_or(LevelFilter::INFO),
            agents_may_pair: file.agents_may_pair,
            limits: file.limits,
            notify: file.notify,
        })
    }
}

/// A workspace is at first named after its user and host.
pub fn default_name() -> Name {
    let user = whoami::username().unwrap_or_default();
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let host = host.split('.').next().unwrap_or_default();
    Name::from_display(&format!("{user} {host}")).unwrap_or_else(|_| Name::unnamed())
}

/// An address to listen on; of a name's several, IPv4 comes first.
pub fn resolve_address(text: &str) -> Result<SocketAddr, String> {
    let found = text.trim().to_socket_addrs().ok().and_then(Iterator::min);
    found.ok_or_else(|| format!("`{}` is not HOST:PORT", text.trim()))
}

fn variable<T, E: std::fmt::Display>(
    name: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<Option<T>> {
    let value = std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    value.map(|value| parse(&value).map_err(|why| invalid(&name, &why))).transpose()
}

fn addresses(list: impl IntoIterator<Item: AsRef<str>>) -> Result<Vec<SocketAddr>, String> {
    list.into_iter().map(|text| resolve_address(text.as_ref())).collect()
}

fn invalid(source: &dyn std::fmt::Display, why: &dyn std::fmt::Display) -> Error {
    let message = format!("{source}: {}", why.to_string().trim_end());
    Error::new(Code::InvalidConfig, message, "correct it and run the command again")
}
