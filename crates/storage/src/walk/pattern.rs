//! Parses a glob, and matches names against its segments.

use std::ffi::OsStr;

use launcher_model::Problem;

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// The part of a pattern between two slashes.
pub enum Segment<'a> {
    Name(&'a str),
    Wildcard(glob::Pattern),
    /// `**`
    AnyDepth,
}

impl<'a> Segment<'a> {
    /// An error names the pattern as `shown`.
    pub fn parse_all(pattern: &'a str, shown: &str) -> Result<Vec<Self>, Problem> {
        let texts = pattern.split('/').filter(|text| !text.is_empty());
        texts.map(Self::parse).collect::<Result<_, _>>().map_err(|error| {
            Problem::new(format!("`{shown}` is not a valid glob: {}", error.msg))
                .hint("write `[*]` for a literal `*`")
        })
    }

    fn parse(text: &'a str) -> Result<Self, glob::PatternError> {
        if text == "**" {
            Ok(Self::AnyDepth)
        } else if has_wildcard(text) {
            glob::Pattern::new(text).map(Self::Wildcard)
        } else {
            Ok(Self::Name(text))
        }
    }

    pub fn is_dot(&self) -> bool {
        matches!(self, Self::Name("."))
    }

    /// A wildcard skips hidden names, unless it looks hidden itself, as `_S*` does.
    /// It also matches names that are not UTF-8, so that such a file is never left out in silence.
    pub fn matches(&self, name: &OsStr, is_hidden: &dyn Fn(&OsStr) -> bool) -> bool {
        match self {
            Self::Name(own) => name == *own,
            Self::Wildcard(pattern) => {
                pattern.matches(&name.to_string_lossy())
                    && (!is_hidden(name) || is_hidden(pattern.as_str().as_ref()))
            }
            Self::AnyDepth => !is_hidden(name),
        }
    }

    /// Returns the text that every matching name starts with.
    pub fn prefix(&self) -> &str {
        match self {
            Self::Name(name) => name,
            Self::Wildcard(pattern) => pattern.as_str().split(WILDCARDS).next().unwrap_or_default(),
            Self::AnyDepth => "",
        }
    }
}

/// Whether `segments` match a file's path, or a folder in which the file lies with no hidden name between them.
pub fn covers(segments: &[Segment<'_>], path: &[&OsStr], is_hidden: &dyn Fn(&OsStr) -> bool) -> bool {
    match (segments, path) {
        ([], inside) => !inside.iter().any(|name| is_hidden(name)),
        (_, []) => false,
        ([any_depth @ Segment::AnyDepth, rest @ ..], [name, inside @ ..]) => {
            covers(rest, path, is_hidden)
                || (any_depth.matches(name, is_hidden) && covers(segments, inside, is_hidden))
        }
        ([segment, rest @ ..], [name, inside @ ..]) => {
            segment.matches(name, is_hidden) && covers(rest, inside, is_hidden)
        }
    }
}

pub fn has_wildcard(text: &str) -> bool {
    text.contains(WILDCARDS)
}
