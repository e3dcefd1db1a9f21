//! Errors that people read.

use std::fmt;
use std::path::PathBuf;

/// An error for a person: where it is, its cause, and what to do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub kind: ProblemKind,
    pub message: String,
    pub place: Option<Box<Place>>,
    pub hint: Option<String>,
}

/// The kinds that some caller treats in a way of its own. No caller goes by a problem's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ProblemKind {
    #[default]
    General,
    /// A path or a glob stands for no file.
    NoSuchFile,
    /// A value was given for a parameter that the job does not declare.
    UnknownParameter,
    /// A parameter with no default was given no value.
    MissingParameter,
    /// The job is sound, but this machine failed, as with a full disk. Another try may succeed.
    MachineFault,
    /// The cluster's rules forbid the job as it is, so another try would not help.
    Inadmissible,
}

/// Lines and columns count from 1. Line 0 means that `file` names a field of a resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: PathBuf,
    pub line: usize,
    pub column: usize,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { kind: ProblemKind::General, message: message.into(), place: None, hint: None }
    }

    pub fn kind(self, kind: ProblemKind) -> Self {
        Self { kind, ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn at(self, place: Place) -> Self {
        Self { place: Some(Box::new(place)), ..self }
    }

    /// Hints at the name that was probably meant, or lists the choices.
    pub fn suggest<'a>(self, wrong: &str, known: impl IntoIterator<Item = &'a str> + Clone) -> Self {
        const LISTED: usize = 16;
        if let Some(meant) = nearest(wrong, known.clone()) {
            return self.hint(format!("did you mean `{meant}`?"));
        }
        let mut choices: Vec<_> =
            known.into_iter().take(LISTED + 1).map(|name| format!("`{name}`")).collect();
        if let Some(beyond) = choices.get_mut(LISTED) {
            *beyond = "…".to_owned();
        }
        if choices.is_empty() { self } else { self.hint(format!("choose from {}", choices.join(", "))) }
    }

    /// Joins the place, the message and the hint in one sentence, for a job's `reason`.
    pub fn to_reason(&self) -> String {
        let place = self.place.as_ref().map(|place| format!("{place}: "));
        let hint = self.hint.as_ref().map(|hint| format!("; {hint}"));
        format!("{}{}{}", place.unwrap_or_default(), self.message, hint.unwrap_or_default())
    }
}

/// The known name closest to `wrong`, if it is close enough to be a slip.
pub fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = crate::text::head(wrong, 200).to_lowercase();
    let scored = known
        .into_iter()
        .map(|name| (strsim::normalized_damerau_levenshtein(&wrong, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score >= 0.6).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

impl Place {
    pub fn of_field(field: impl Into<PathBuf>) -> Self {
        Self { file: field.into(), line: 0, column: 0 }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => self.file.display().fmt(f),
            line => write!(f, "{}:{line}:{}", self.file.display(), self.column),
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{place}: ")?;
        }
        f.write_str(&self.message)?;
        if let Some(hint) = &self.hint {
            write!(f, "\n  hint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Problem {}
