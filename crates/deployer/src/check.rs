//! What `launcher doctor` finds out about a target.

use launcher_model::Problem;

pub struct Check {
    /// What was checked, such as "rights".
    pub subject: &'static str,
    pub finding: Finding,
}

pub enum Finding {
    Fine(String),
    /// Jobs can run, but some may not, or not as well.
    Warning(Problem),
    /// No job can run.
    Error(Problem),
}

impl Check {
    pub fn of(subject: &'static str, result: Result<String, Problem>) -> Self {
        Self { subject, finding: result.map_or_else(Finding::Error, Finding::Fine) }
    }

    pub fn warning(subject: &'static str, problem: Problem) -> Self {
        Self { subject, finding: Finding::Warning(problem) }
    }

    pub fn is_error(&self) -> bool {
        matches!(self.finding, Finding::Error(_))
    }
}
