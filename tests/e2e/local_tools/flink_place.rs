//! Flink's jobs on this machine.

use crate::flink::tools;
use crate::support::User;

pub fn prepare(user: &mut User) -> String {
    user.variables.push(("FLINK_HOME", tools().join("home").into()));
    user.path("shared").display().to_string()
}
