//! Ports for servers that must be told their address before they start.

use std::net::{SocketAddr, TcpListener};
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

/// Linux gives higher ports to any socket that asks for none, so one of those can be gone before the server binds it.
const PORTS: Range<u32> = 20_000..30_000;

/// Returns an address on `host` at which nothing listens, and which no other test of this process gets.
pub fn unused_address(host: &str) -> SocketAddr {
    static TAKEN: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(PORTS).into());
    let next = |_| PORTS.start + TAKEN.fetch_add(1, Ordering::Relaxed) % (PORTS.end - PORTS.start);
    let listener = PORTS.map(next).find_map(|port| TcpListener::bind((host, port as u16)).ok());
    listener.expect("all ports are in use").local_addr().unwrap()
}
