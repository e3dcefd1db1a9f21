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

/// All that is wrong with a resource, so that its author can mend it in one go.
#[derive(Debug, Default)]
pub struct Faults(pub Vec<Problem>);

impl Faults {
    /// A status names only so many.
    const SHOWN: usize = 10;

    /// Keeps the problem, if there is one.
    pub fn note<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.add(problem)).ok()
    }

    /// What both kinds of pod have would otherwise be named twice.
    pub fn add(&mut self, problem: Problem) {
        if self.0.iter().all(|known| known.to_reason() != problem.to_reason()) {
            self.0.push(problem);
        }
    }

    /// Returns `value` if nothing is wrong, and else one problem that names the faults.
    pub fn or<T>(mut self, value: Option<T>) -> Result<T, Problem> {
        match (self.0.len(), value) {
            (0, Some(value)) => Ok(value),
            (1, _) => Err(self.0.remove(0)),
            (count, _) => {
                let numbered = self.0.iter().take(Self::SHOWN).zip(1..);
                let faults: Vec<_> =
                    numbered.map(|(fault, number)| format!("({number}) {}", fault.to_reason())).collect();
                Err(Problem::new(format!("{count} faults: {}", faults.join(" "))))
            }
        }
    }
}
