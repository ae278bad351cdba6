//! A small internet: one core router, and sites that each hang on a line to it.
//!
//! ```text
//! host ── router (NAT, firewall) ── core ── public host
//! ```
//!
//! Each lab has namespaces of its own, so all use the same addresses, from the ranges that are
//! reserved for documentation.

mod line;
mod namespace;
mod site;

use std::{cell::Cell, fs, process::Command};

pub use line::Line;
pub use namespace::Namespace;
pub use site::{Kind, Site};

/// The name of each lab's first site.
pub const FIRST_SITE_NAME: &str = "relay.example";
pub const CORE: std::net::Ipv4Addr = std::net::Ipv4Addr::new(198, 51, 100, 1);
const FIRST_SITE: u8 = 2;

pub struct Lab {
    core: Namespace,
    next_site: Cell<u8>,
}

/// Refuses to go on where there is a way out, and replaces the machine's name service.
pub fn prepare() {
    let interfaces = fs::read_to_string("/proc/net/route").unwrap();
    let is_sealed = interfaces.lines().count() <= 1 && std::process::id() < 10;
    assert!(is_sealed, "netsim needs namespaces of its own: start it with netsim/run.sh");
    let hosts = format!("127.0.0.1 localhost\n{} {FIRST_SITE_NAME}\n", site::ipv4(FIRST_SITE));
    for (file, content) in [("hosts", &*hosts), ("resolv.conf", "nameserver 127.0.0.1\n")] {
        let (ours, theirs) = (format!("/run/{file}"), format!("/etc/{file}"));
        fs::write(&ours, content).unwrap();
        // A link into /run, as systemd makes, has lost its target under the new /run.
        if let (Ok(target), false) = (fs::read_link(&theirs), fs::exists(&theirs).unwrap()) {
            let target = std::path::Path::new("/etc").join(target);
            fs::create_dir_all(target.parent().unwrap()).unwrap();
            fs::write(target, "").unwrap();
        }
        namespace::output(Command::new("mount").args(["--bind", &ours, &theirs]), "");
    }
}

impl Lab {
    pub fn new() -> Self {
        let core = Namespace::router();
        // The internet does not answer for private addresses.
        core.ip("route add blackhole default");
        Self { core, next_site: Cell::new(FIRST_SITE) }
    }

    pub fn site(&self, kind: Kind) -> Site {
        self.distant_site(kind, 0)
    }

    /// A site whose line takes `round_trip_ms` there and back.
    pub fn distant_site(&self, kind: Kind, round_trip_ms: u32) -> Site {
        let number = self.next_site.replace(self.next_site.get() + 1);
        Site::new(&self.core, number, kind, round_trip_ms)
    }
}
