//! The states of a job in Flink, as its REST API and its log name them.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub enum FlinkJobState {
    Running,
    Restarting,
    Failing,
    Cancelling,
    Finished,
    Failed,
    Canceled,
    /// This stands for states that need no action, such as `CREATED`, and for any that a later Flink adds.
    Other,
}

impl FlinkJobState {
    pub fn from_name(name: &str) -> Self {
        match name {
            "RUNNING" => Self::Running,
            "RESTARTING" => Self::Restarting,
            "FAILING" => Self::Failing,
            "CANCELLING" => Self::Cancelling,
            "FINISHED" => Self::Finished,
            "FAILED" => Self::Failed,
            "CANCELED" => Self::Canceled,
            _ => Self::Other,
        }
    }

    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Canceled)
    }

    pub fn is_failing_or_failed(self) -> bool {
        matches!(self, Self::Failing | Self::Failed)
    }

    pub fn is_cancelling_or_canceled(self) -> bool {
        matches!(self, Self::Cancelling | Self::Canceled)
    }
}

impl From<String> for FlinkJobState {
    fn from(name: String) -> Self {
        Self::from_name(&name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_state_is_no_error() {
        let states: Vec<FlinkJobState> = serde_json::from_str(r#"["CANCELED", "HIBERNATING"]"#).unwrap();
        assert_eq!(states, [FlinkJobState::Canceled, FlinkJobState::Other]);
    }
}
