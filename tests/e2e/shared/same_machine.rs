//! What tests need of a place whose processes run on this machine.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};

use crate::place::Place;

impl Place {
    /// At which the job's processes reach this machine.
    pub fn own_address(&self) -> String {
        "127.0.0.1".to_owned()
    }

    /// A task's command that succeeds if something listens at the address.
    pub fn connect_command(&self, address: SocketAddr) -> String {
        format!(r#"bash -c "exec </dev/tcp/{}/{}""#, address.ip(), address.port())
    }

    /// As a Prometheus beside the job would.
    pub fn scrape(&self, _id: &str, address: &str) -> String {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        std::io::read_to_string(stream).unwrap()
    }

    /// Options that give tasks these variables.
    pub fn secret_variables(&self, variables: &[(&str, &str)]) -> String {
        variables
            .iter()
            .map(|(name, value)| format!("containerized.taskmanager.env.{name}: '{value}'\n"))
            .collect()
    }

    /// Options that give tasks Python and a C library.
    pub fn with_debian(&self) -> String {
        String::new()
    }
}
