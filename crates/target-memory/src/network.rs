//! Connections between the processes of one run, as pipes in memory.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use launcher_rpc::{Connector, Listener, Socket};
use parking_lot::Mutex;
use tokio::io::DuplexStream;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::process::Process;

const BUFFER_BYTES: usize = 64 << 10;
const BACKLOG: usize = 128;

/// Each listener has a port of its own, and its address is `memory:PORT`.
#[derive(Default)]
pub struct Switch {
    /// Port 1 is the first of these.
    ports: Mutex<Vec<Port>>,
}

#[derive(Clone)]
struct Port {
    owner: Arc<Process>,
    backlog: mpsc::Sender<DuplexStream>,
}

pub fn address_of(port: u16) -> String {
    format!("memory:{port}")
}

impl Switch {
    pub fn listen(&self, owner: &Arc<Process>) -> Listener {
        let (backlog, accepted) = mpsc::channel(BACKLOG);
        let mut ports = self.ports.lock();
        ports.push(Port { owner: owner.clone(), backlog });
        Listener::new(ports.len() as u16, ReceiverStream::new(accepted).map(Ok))
    }

    fn find(&self, address: &str) -> Option<Port> {
        let port: usize = address.rsplit_once(':')?.1.parse().ok()?;
        self.ports.lock().get(port.checked_sub(1)?).cloned()
    }
}

/// One process's way into the switch.
pub struct Uplink {
    pub switch: Arc<Switch>,
    pub process: Arc<Process>,
}

#[async_trait]
impl Connector for Uplink {
    async fn connect(&self, address: &str) -> io::Result<Box<dyn Socket>> {
        self.process.reachable().await;
        let refused = || io::Error::from(io::ErrorKind::ConnectionRefused);
        let port =
            self.switch.find(address).filter(|port| !port.owner.dead.is_cancelled()).ok_or_else(refused)?;
        let (own_end, own_side) = tokio::io::duplex(BUFFER_BYTES);
        let (peers_end, peers_side) = tokio::io::duplex(BUFFER_BYTES);
        port.backlog.try_send(peers_end).map_err(|_| refused())?;
        tokio::spawn(carry(own_side, peers_side, [self.process.clone(), port.owner]));
        Ok(Box::new(own_end))
    }
}

/// Copies bytes both ways. A death closes the connection at once. A partition silences it, and closes it at its end.
async fn carry(mut one_side: DuplexStream, mut other_side: DuplexStream, [one, other]: [Arc<Process>; 2]) {
    let partitioned = tokio::select! {
        biased;
        () = one.dead.cancelled() => return,
        () = other.dead.cancelled() => return,
        () = one.partitioned() => &one,
        () = other.partitioned() => &other,
        _ = tokio::io::copy_bidirectional(&mut one_side, &mut other_side) => return,
    };
    partitioned.dead.run_until_cancelled(partitioned.reachable()).await;
}
