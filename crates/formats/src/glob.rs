//! Globs as a shell and Hadoop understand them. Errors are text that follows "is not a valid glob: ".

mod braces;

use std::ffi::OsStr;

pub use self::braces::expand_braces;

const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

const CLASSES: [(&str, &str); 7] = [
    ("[:alnum:]", "0-9A-Za-z"),
    ("[:alpha:]", "A-Za-z"),
    ("[:blank:]", " \t"),
    ("[:digit:]", "0-9"),
    ("[:lower:]", "a-z"),
    ("[:upper:]", "A-Z"),
    ("[:xdigit:]", "0-9A-Fa-f"),
];

/// The part of a pattern between two slashes, once its braces are expanded.
pub enum Segment {
    Name(String),
    Wildcard {
        pattern: glob::Pattern,
        /// The text that every match starts with.
        prefix: String,
    },
    /// `**`
    AnyDepth,
}

impl Segment {
    pub fn parse_all(pattern: &str) -> Result<Vec<Self>, String> {
        pattern.split('/').filter(|text| !text.is_empty()).map(Self::parse).collect()
    }

    /// The `glob` library does the matching. It lacks some of a shell's spellings, so those are translated.
    fn parse(text: &str) -> Result<Self, String> {
        if text == "**" {
            return Ok(Self::AnyDepth);
        }
        let mut prefix = String::new();
        let mut translated = String::new();
        let mut has_wildcard = false;
        let mut rest = text;
        while let Some(next) = take_char(&mut rest) {
            if next == '*' || next == '?' {
                has_wildcard = true;
                // Within a name, `**` is the same as `*`.
                if next == '?' || !translated.ends_with('*') {
                    translated.push(next);
                }
            } else if next == '[' {
                has_wildcard = true;
                translated += &take_set(&mut rest)?;
            } else {
                let literal = if next == '\\' { take_char(&mut rest).unwrap_or(next) } else { next };
                translated += &glob::Pattern::escape(&literal.to_string());
                if !has_wildcard {
                    prefix.push(literal);
                }
            }
        }
        if !has_wildcard {
            return Ok(Self::Name(prefix));
        }
        let pattern = glob::Pattern::new(&translated).map_err(|error| error.msg)?;
        Ok(Self::Wildcard { pattern, prefix })
    }

    pub fn is_dot(&self) -> bool {
        matches!(self, Self::Name(name) if name == ".")
    }

    /// A wildcard skips hidden names, unless it looks hidden itself, as `_S*` does.
    /// It also matches names that are not UTF-8, so that such a file is never left out in silence.
    pub fn matches(&self, name: &OsStr, is_hidden: &dyn Fn(&OsStr) -> bool) -> bool {
        match self {
            Self::Name(own) => name == own.as_str(),
            Self::Wildcard { pattern, .. } => {
                pattern.matches(&name.to_string_lossy())
                    && (!is_hidden(name) || is_hidden(pattern.as_str().as_ref()))
            }
            Self::AnyDepth => !is_hidden(name),
        }
    }

    /// Returns the text that every matching name starts with.
    pub fn prefix(&self) -> &str {
        match self {
            Self::Name(prefix) | Self::Wildcard { prefix, .. } => prefix,
            Self::AnyDepth => "",
        }
    }
}

fn take_char(text: &mut &str) -> Option<char> {
    let mut characters = text.chars();
    let first = characters.next()?;
    *text = characters.as_str();
    Some(first)
}

/// Takes what follows a `[`, up to its `]`, and returns the whole set in the library's spelling.
fn take_set(rest: &mut &str) -> Result<String, String> {
    let after_negation = rest.strip_prefix(['!', '^']);
    let opening = if after_negation.is_some() { "[!" } else { "[" };
    *rest = after_negation.unwrap_or(rest);
    let mut members = String::new();
    // The library takes a `!` or a `-` as a member if it comes last.
    let mut last_members = String::new();
    loop {
        if let Some((class, range)) = CLASSES.iter().find(|(class, _)| rest.starts_with(class)) {
            members += range;
            *rest = &rest[class.len()..];
            continue;
        }
        if rest.starts_with("[:") {
            let known = CLASSES.map(|(class, _)| class).join(", ");
            return Err(format!("it has a class other than {known}"));
        }
        match take_char(rest).ok_or("a `[` is not closed")? {
            ']' if members.len() + last_members.len() > 0 => {
                return Ok(format!("{opening}{members}{last_members}]"));
            }
            '\\' => match take_char(rest).ok_or("a `[` is not closed")? {
                // The library takes a `]` as a member only in the first place.
                ']' => members.insert(0, ']'),
                '!' => last_members.insert(0, '!'),
                '-' => last_members.push('-'),
                escaped => members.push(escaped),
            },
            member => members.push(member),
        }
    }
}

/// Whether `segments` match a file's path, or a folder in which the file lies with no hidden name between them.
pub fn covers(segments: &[Segment], path: &[&OsStr], is_hidden: &dyn Fn(&OsStr) -> bool) -> bool {
    match (segments, path) {
        ([], inside) => !inside.iter().any(|name| is_hidden(name)),
        (_, []) => false,
        ([Segment::AnyDepth, rest @ ..], [name, inside @ ..]) => {
            covers(rest, path, is_hidden) || (!is_hidden(name) && covers(segments, inside, is_hidden))
        }
        ([segment, rest @ ..], [name, inside @ ..]) => {
            segment.matches(name, is_hidden) && covers(rest, inside, is_hidden)
        }
    }
}

pub fn has_wildcard(text: &str) -> bool {
    text.contains(SPECIAL)
}

/// Returns a pattern that matches only this text.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if SPECIAL.contains(&character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Cuts a pattern before its first name with a wildcard. The second part is empty if it has none.
pub fn split_at_wildcard(pattern: &str) -> (&str, &str) {
    let Some(wildcard) = pattern.find(SPECIAL) else { return (pattern, "") };
    pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, name: &str) -> bool {
        Segment::parse(pattern).unwrap().matches(name.as_ref(), &crate::is_hidden_input)
    }

    #[test]
    fn a_name_matches_as_in_a_shell() {
        for (pattern, matching, other) in [
            ("[^a]*", "b1", "a1"),
            ("[!a]*", "^1", "a1"),
            ("[[:digit:]x]?", "7é", "y1"),
            ("a**z", "a-z", "a-y"),
            (r"\*\[1\]*", "*[1]x", "a1x"),
            ("[*]*", "*x", "ax"),
            ("[]a]", "]", "b"),
            (r"[a\]]", "]", "\\"),
            (r"[\!a]", "!", "b"),
            (r"[a\-z]", "-", "b"),
            ("_*", "_SUCCESS", "SUCCESS"),
            ("*", "_day=1", "_SUCCESS"),
        ] {
            assert!(matches(pattern, matching) && !matches(pattern, other), "{pattern}");
        }
        assert!(Segment::parse("a[b").is_err() && Segment::parse("[[:word:]]").is_err());
    }

    #[test]
    fn escaped_text_matches_itself() {
        let text = r"a{b,c}[1]*?\";
        let [pattern] = &expand_braces(&escape(text)).unwrap()[..] else { panic!("it has braces") };
        assert!(matches!(Segment::parse(pattern).unwrap(), Segment::Name(name) if name == text));
    }
}
