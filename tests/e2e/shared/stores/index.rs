//! Where jobs get their Python packages, since a lab has no route out.

use std::path::Path;
use std::process::Command;

use crate::support::{Running, User, unused_address};

pub struct TemporaryIndex {
    /// These lines of configuration point `pip` at it.
    pub options: String,
    _process: Running,
}

impl TemporaryIndex {
    pub fn serve(user: &User, wheels: &Path) -> Self {
        let address = unused_address(&user.place.own_address());
        let host = address.ip().to_string();
        let mut server = Command::new("python3");
        server.args(["-u", "-m", "http.server", "--bind", &host, &address.port().to_string()]);
        server.current_dir(wheels);
        let process = Running::new(server);
        process.await_output("Serving HTTP");
        let pip = "containerized.taskmanager.env.PIP";
        let options =
            format!("{pip}_NO_INDEX: 1\n{pip}_FIND_LINKS: http://{address}/\n{pip}_TRUSTED_HOST: {host}\n");
        Self { options, _process: process }
    }
}
