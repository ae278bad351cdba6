//! The line between a site and the core, where faults happen and bytes are counted. Neither end
//! is told of a fault: packets just vanish.

use std::process::{Child, Stdio};

use tempfile::TempDir;

use super::Namespace;
use crate::support::eventually;

pub struct Line {
    core: Namespace,
    /// The core's end, and the name of the table that holds the line's fault.
    pub(super) port: String,
    _delay: Option<Delay>,
}

/// A wire in user space, since not every kernel has netem.
struct Delay {
    processes: [Child; 2],
    _sockets: TempDir,
}

impl Line {
    /// Joins the core to a new interface `wan` of `edge`, at least `round_trip_ms` away.
    pub(super) fn new(core: &Namespace, edge: &Namespace, number: u8, round_trip_ms: u32) -> Self {
        let port = format!("site{number}");
        let cable = if round_trip_ms == 0 { port.clone() } else { format!("cable{number}") };
        core.ip(&format!("link add {cable} up type veth peer name wan netns {}", edge.name));
        edge.ip("link set wan up");
        let delay = (round_trip_ms > 0).then(|| Delay::new(core, &cable, &port, round_trip_ms / 2));
        Self { core: core.clone(), port, _delay: delay }
    }

    pub fn cut(&self) {
        self.drop_when("");
    }

    /// Drops that share of the packets in each direction.
    pub fn lose(&self, percent: u8) {
        self.drop_when(&format!("numgen random mod 100 < {percent}"));
    }

    /// Cuts the line at the moment when it has carried `bytes` more.
    pub fn cut_after(&self, bytes: u64) {
        self.drop_when(&format!("quota over {bytes} bytes"));
    }

    pub fn dropped(&self) -> u64 {
        self.core.counted(&self.port, "dropped")
    }

    /// Ends the fault, which must have hit something. Gives the packets dropped, and those seen.
    pub fn mend(&self) -> (u64, u64) {
        let counts = (self.dropped(), self.core.counted(&self.port, "seen"));
        assert!(counts.0 > 0, "the fault dropped nothing");
        self.core.nft(&format!("delete table inet {}", self.port));
        counts
    }

    /// All that has gone towards the site.
    pub fn bytes_in(&self) -> u64 {
        let links = self.core.json(&format!("ip -json -stats link show {}", self.port));
        links[0]["stats64"]["tx"]["bytes"].as_u64().unwrap()
    }

    fn drop_when(&self, condition: &str) {
        let port = &self.port;
        self.core.nft(&format!(
            "table inet {port} {{
                counter seen {{}}
                counter dropped {{}}
                chain fault {{
                    counter name seen
                    {condition} counter name dropped drop
                }}
                chain through {{
                    type filter hook forward priority 0
                    iifname {port} jump fault
                    oifname {port} jump fault
                }}
            }}"
        ));
    }
}

impl Delay {
    /// `cable` ── bridge ── tap ── hub ── wirefilter ── `port`
    fn new(core: &Namespace, cable: &str, port: &str, one_way_ms: u32) -> Self {
        core.ip(&format!(
            "tuntap add {port} mode tap
             tuntap add t{port} mode tap
             link add b{port} up type bridge mcast_snooping 0
             link set {cable} master b{port}
             link set t{port} master b{port} up
             link set {port} up"
        ));
        let sockets = tempfile::tempdir().unwrap();
        let hub = sockets.path().join("hub");
        // Each ends when its input does.
        let start = |words: String| {
            core.command(&words)
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap()
        };
        let switch = start(format!("vde_switch --hub --tap t{port} --sock {}", hub.display()));
        eventually("the hub listens", || hub.join("ctl").exists().then_some(()));
        // wirefilter rounds its clock down to milliseconds, so it may let a packet go one early.
        let delay_ms = one_way_ms + 1;
        let wire = start(format!("wirefilter -v {}:tap://{port} -d {delay_ms}", hub.display()));
        eventually("the wire is plugged in", || {
            let is_up = |name: &str| core.run(&format!("ip link show {name}")).contains("state UP");
            (is_up(port) && is_up(&format!("t{port}"))).then_some(())
        });
        Self { processes: [wire, switch], _sockets: sockets }
    }
}

impl Drop for Delay {
    fn drop(&mut self) {
        for process in &mut self.processes {
            process.kill().and_then(|()| process.wait()).ok();
        }
    }
}
