//! Announcing and finding invitations on the LAN, by mDNS. Only a code's public slot is announced.

use std::{collections::BTreeMap, io, net::SocketAddr, time::Duration};

use mdns_sd::{Receiver, ServiceDaemon, ServiceEvent, ServiceInfo};

use crate::model::invitation::Slot;

/// Answers for its slots until it is dropped.
pub struct Announcer {
    daemon: Daemon,
    /// Random, so that announcements do not tell the LAN which workspace they are from.
    label: String,
    announced: BTreeMap<Slot, String>,
}

/// Yields the addresses of each inviter that announces one slot.
pub struct Search {
    _daemon: Daemon,
    events: Receiver<ServiceEvent>,
    slot: String,
    until: tokio::time::Instant,
}

struct Daemon(ServiceDaemon);

const SERVICE: &str = "_pairtask._udp.local.";
/// mDNS asks at once, after one second and after three.
const SEARCH_TIME: Duration = Duration::from_secs(4);

impl Announcer {
    pub fn start() -> io::Result<Self> {
        let label = format!("pairtask-{:08x}", rand::random::<u32>());
        Ok(Self { daemon: Daemon::start()?, label, announced: BTreeMap::new() })
    }

    /// Announces exactly `slots`, at those of `addresses` that have the first one's port.
    pub fn announce(&mut self, slots: &[Slot], addresses: &[SocketAddr]) -> io::Result<()> {
        for (_, name) in self.announced.extract_if(.., |slot, _| !slots.contains(slot)) {
            self.daemon.0.unregister(&name).map_err(io::Error::other)?;
        }
        let Some(port) = addresses.first().map(SocketAddr::port) else { return Ok(()) };
        let ips: Vec<_> =
            addresses.iter().filter(|a| a.port() == port).map(SocketAddr::ip).collect();
        for slot in slots {
            if self.announced.contains_key(slot) {
                continue;
            }
            let instance = format!("{}-{}", self.label, slot.0);
            let (host, properties) = (format!("{instance}.local."), [("slot", slot.0)]);
            let mut service =
                ServiceInfo::new(SERVICE, &instance, &host, &ips[..], port, &properties[..])
                    .map_err(io::Error::other)?;
            // The name is random, so the second that probing for a clash takes would be wasted.
            service.set_requires_probe(false);
            self.announced.insert(*slot, service.get_fullname().to_owned());
            self.daemon.0.register(service).map_err(io::Error::other)?;
        }
        Ok(())
    }
}

impl Search {
    pub fn start(slot: Slot) -> io::Result<Self> {
        let daemon = Daemon::start()?;
        let events = daemon.0.browse(SERVICE).map_err(io::Error::other)?;
        let until = tokio::time::Instant::now() + SEARCH_TIME;
        Ok(Self { _daemon: daemon, events, slot: slot.0.to_string(), until })
    }

    /// None once the time for searching is over.
    pub async fn next(&mut self) -> Option<Vec<SocketAddr>> {
        loop {
            let event = tokio::time::timeout_at(self.until, self.events.recv_async()).await;
            if let ServiceEvent::ServiceResolved(service) = event.ok()?.ok()?
                && service.get_property_val_str("slot") == Some(&self.slot)
            {
                let ips = service.addresses.iter().map(mdns_sd::ScopedIp::to_ip_addr);
                return Some(ips.map(|ip| SocketAddr::new(ip, service.port)).collect());
            }
        }
    }
}

impl Daemon {
    fn start() -> io::Result<Self> {
        ServiceDaemon::new().map(Self).map_err(io::Error::other)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.shutdown().ok();
    }
}
