//! Globs, by the same rules in every store.

use launcher_model::{Problem, ProblemKind};

use crate::listing::{has_wildcard, invalid_glob, is_hidden};

/// What lies between two slashes.
pub enum Part<'a> {
    Name(&'a str),
    Wildcard(glob::Pattern),
    AnyDepth,
}

impl<'a> Part<'a> {
    /// `shown` is the whole URL.
    pub fn parse_all(path: &'a str, shown: &str) -> Result<Vec<Self>, Problem> {
        let parse = |text| {
            Ok(match text {
                "**" => Self::AnyDepth,
                _ if has_wildcard(text) => {
                    Self::Wildcard(glob::Pattern::new(text).map_err(|error| invalid_glob(shown, &error))?)
                }
                _ => Self::Name(text),
            })
        };
        path.split('/').filter(|part| !part.is_empty()).map(parse).collect()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.matches_unless(name, |name| is_hidden(name))
    }

    /// Wildcards pass over skipped names, but one that the pattern spells out is wanted.
    pub fn matches_unless(&self, name: &str, skip: impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Name(own) => name == *own,
            Self::Wildcard(pattern) => pattern.matches(name) && (!skip(name) || skip(pattern.as_str())),
            Self::AnyDepth => !skip(name),
        }
    }

    /// What every match starts with.
    pub fn prefix(&self) -> &str {
        match self {
            Self::Name(name) => name,
            Self::Wildcard(pattern) => pattern.as_str().split(['*', '?', '[']).next().unwrap_or_default(),
            Self::AnyDepth => "",
        }
    }
}

/// Whether a file is one that `parts` match, or is in a folder that they match.
pub fn covers(parts: &[Part<'_>], path: &[&str]) -> bool {
    match (parts, path) {
        ([], inside) => !inside.iter().any(is_hidden),
        (_, []) => false,
        ([any @ Part::AnyDepth, rest @ ..], [name, inside @ ..]) => {
            covers(rest, path) || (any.matches(name) && covers(parts, inside))
        }
        ([part, rest @ ..], [name, inside @ ..]) => part.matches(name) && covers(rest, inside),
    }
}

pub fn no_match(pattern: &str) -> Problem {
    Problem::new(match has_wildcard(pattern) {
        true => format!("nothing matches {pattern}"),
        false => format!("{pattern} does not exist"),
    })
    .kind(ProblemKind::NoSuchFile)
}
