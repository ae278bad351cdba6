//! `config.toml`, and the environment variables that override it.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    ops::Range,
};

use serde::Deserialize;
use toml::Spanned;
use tracing::level_filters::LevelFilter;

use super::{Home, alerts::Routes};
use crate::model::{Code, Error, Name, Result, limits::Limits, relay::RelayAddress};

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
    name: Option<Spanned<String>>,
    listen: Option<Spanned<Vec<String>>>,
    relay: Option<Spanned<String>>,
    agents_may_pair: bool,
    limits: Limits,
    notify: Routes,
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.config();
        let in_file = |why: &dyn std::fmt::Display| invalid(&path.display(), why);
        let text = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            Err(error) => return Err(in_file(&error)),
            Ok(bytes) => encoding_rs::UTF_8.decode(&bytes).0.into_owned(),
        };
        let file: File = toml::from_str(&text).map_err(|e| in_file(&e))?;
        let at = |key: &str, span: Range<usize>, why: &dyn std::fmt::Display| {
            let line = text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1;
            in_file(&format_args!("`{key}` at line {line}: {why}"))
        };
        let name = file.name.map(|name| {
            Name::from_display(name.get_ref()).map_err(|e| at("name", name.span(), &e))
        });
        let listen = file
            .listen
            .map(|list| addresses(list.get_ref()).map_err(|e| at("listen", list.span(), &e)));
        let relay = file.relay.map(|relay| {
            let refuse = |e: Error| at("relay", relay.span(), &format_args!("{e}; {}", e.hint));
            relay.get_ref().parse().map_err(refuse)
        });
        Ok(Self {
            name: variable(NAME, Name::from_display)?.or(name.transpose()?),
            listen: listen.transpose()?,
            listen_override: variable(LISTEN, |list| addresses(list.split(',')))?,
            relay: relay.transpose()?,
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
