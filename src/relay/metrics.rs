//! Prometheus metrics. They are sums, and name no workspace.

use std::{net::SocketAddr, sync::Arc};

use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, gauge::ConstGauge},
    registry::Registry,
};
use tiny_http::{Header, Response};

use super::Server;
use crate::model::{Code, Error, Result};

#[derive(Default)]
pub struct Counters {
    pub passes: Counter,
    pub refusals: Counter,
}

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) fn serve(server: &Arc<Server>, address: SocketAddr) -> Result<SocketAddr> {
    let http = tiny_http::Server::http(address).map_err(|error| {
        let why = format!("metrics cannot be served on {address}: {error}");
        Error::new(Code::InvalidConfig, why, "give `--metrics` a free port")
    })?;
    let (bound, server) = (http.server_addr().to_ip().unwrap_or(address), Arc::clone(server));
    let answer = move || {
        for request in http.incoming_requests() {
            let mut response = Response::from_string(render(&server));
            Header::from_bytes("Content-Type", CONTENT_TYPE)
                .into_iter()
                .for_each(|it| response.add_header(it));
            request.respond(response).ok();
        }
    };
    let thread = std::thread::Builder::new().name("metrics".into()).spawn(answer);
    thread.map(|_| bound).map_err(|e| Error::io("serving metrics", e))
}

fn render(server: &Server) -> String {
    let mut registry = Registry::with_prefix("pairtask_relay");
    let ([holders, members, connected], (parcels, bytes)) =
        (server.members.lock().counts(), server.boxes.counts());
    let circuits = server.network.get().map_or(0, |network| network.circuits());
    for (name, help, value) in [
        ("holders", "Workspaces that have shown the token", holders as u64),
        ("members", "Holders, and the workspaces that they vouch for", members as u64),
        ("connected", "Members that are connected", connected as u64),
        ("circuits", "Open circuits", circuits as u64),
        ("parcels", "Parcels in the mailbox", parcels as u64),
        ("mailbox_bytes", "What those count towards the disk's limit", bytes),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    registry.register(
        "passes",
        "Joiners put through to an inviter",
        server.counters.passes.clone(),
    );
    registry.register(
        "refusals",
        "Wrong tokens and tickets, and parcels turned away",
        server.counters.refusals.clone(),
    );
    let mut text = String::new();
    encode(&mut text, &registry).ok();
    text
}
