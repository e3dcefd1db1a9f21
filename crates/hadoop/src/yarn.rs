//! YARN's protocols: a client's, and an ApplicationMaster's with the ResourceManager and the NodeManagers.

mod client;
mod ids;
mod launch;
mod master;

pub use self::client::YarnClient;
pub use self::launch::is_variable_name;
pub use self::master::{Heard, Master, start_container};
use crate::proto::Resource;

impl Resource {
    pub fn amount_of(&self, name: &str) -> i64 {
        self.others.iter().find(|amount| amount.name == name).map_or(0, |amount| amount.value)
    }
}

/// YARN's account of a failure, without what it says of every failure.
pub fn tidy_diagnostics(diagnostics: &str) -> String {
    const NOISE: [&str; 9] = [
        "Exception from container-launch",
        "Container id:",
        "Exit code:",
        "Container exited with",
        "Container killed on request",
        "Last 4096 bytes of",
        "For more detailed output",
        "Dump of the process-tree",
        "|-",
    ];
    let mut lines = Vec::new();
    for line in diagnostics.lines() {
        let line = line.trim().trim_start_matches("Failing this attempt.Diagnostics: ");
        // Most start with a time in brackets.
        let line =
            line.strip_prefix('[').and_then(|rest| Some(rest.split_once(']')?.1.trim())).unwrap_or(line);
        if !NOISE.iter().any(|noise| line.starts_with(noise))
            && !line.contains(" INFO ")
            && !lines.contains(&line)
        {
            lines.push(line);
        }
    }
    crate::error::without_stack_trace(&lines.join("\n"))
}
