//! Holds tasks until the test lets them go, on any target. A `sleep` would be too short on a busy machine.

use std::net::{SocketAddr, TcpListener};

use super::{User, unused_address};

pub struct Hold {
    address: SocketAddr,
    /// A task's script that ends once the hold is released. It has no single quote.
    pub script: String,
}

impl Hold {
    pub fn new(user: &User) -> Self {
        let address = unused_address(&user.place.own_address());
        let connect = user.place.connect_command(address);
        Self { address, script: format!("until {connect} 2>/dev/null; do sleep 0.2; done") }
    }

    pub fn release(&self) {
        let listener = TcpListener::bind(self.address).unwrap();
        std::thread::spawn(move || listener.incoming().for_each(drop));
    }
}
