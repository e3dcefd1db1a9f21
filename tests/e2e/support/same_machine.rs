//! What tests need of a place whose processes run on this machine.

use crate::place::Place;

impl Place {
    /// At which the job's processes reach this machine.
    pub fn own_address(&self) -> String {
        "127.0.0.1".to_owned()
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
