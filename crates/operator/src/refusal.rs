//! Why the operator does not submit a job, and whether another try can help.

use launcher_model::Problem;

#[derive(Debug)]
pub enum Refusal {
    /// Only an edit, or other grants, can help.
    Invalid(Problem),
    /// Something that the job needs is missing for now, so the operator tries again.
    Unavailable(Problem),
}

impl Refusal {
    pub fn map(self, change: impl FnOnce(Problem) -> Problem) -> Self {
        match self {
            Self::Invalid(problem) => Self::Invalid(change(problem)),
            Self::Unavailable(problem) => Self::Unavailable(change(problem)),
        }
    }
}
