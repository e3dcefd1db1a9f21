//! YARN's protocols: a client's, and an ApplicationMaster's with the ResourceManager and the NodeManagers.

mod client;
mod ids;
mod launch;
mod master;

pub use self::client::YarnClient;
pub use self::launch::is_variable_name;
pub use self::master::{ApplicationMasterClient, HeartbeatReply, start_container};
use crate::proto::Resource;

impl Resource {
    pub fn amount_of(&self, name: &str) -> i64 {
        self.others.iter().find(|amount| amount.name == name).map_or(0, |amount| amount.value)
    }
}

/// Shortens YARN's diagnostics to one line, by dropping the boilerplate that comes with every failure.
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
        let line = without_timestamp(line);
        let is_noise = NOISE.iter().any(|noise| line.starts_with(noise)) || line.contains(" INFO ");
        if !is_noise && !lines.contains(&line) {
            lines.push(line);
        }
    }
    crate::error::without_stack_trace(&lines.join("\n"))
}

/// Most lines of the diagnostics start with a time in brackets.
fn without_timestamp(line: &str) -> &str {
    match line.split_once(']') {
        Some((_, rest)) if line.starts_with('[') => rest.trim(),
        _ => line,
    }
}
