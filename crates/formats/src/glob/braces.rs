//! Expanding `{a,b}` and `{01..31}`.

use std::ops::Range;

const MAX_PATTERNS: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;

/// Returns a pattern for each combination of the braces' alternatives. A brace without a partner is text.
pub fn expand_braces(pattern: &str) -> Result<Vec<String>, String> {
    let too_many = || format!("its braces stand for over {MAX_PATTERNS} patterns");
    let mut expanded = Vec::new();
    let mut unexpanded = vec![pattern.to_owned()];
    let mut bytes = 0;
    while let Some(pattern) = unexpanded.pop() {
        let Some(Group { span, commas }) = first_group(&pattern) else {
            expanded.push(pattern);
            continue;
        };
        if commas.iter().any(|&comma| pattern[comma + 1..].starts_with(' ')) {
            return Err(
                "a space after a comma would be part of a name, so remove it or write `\\ `".to_owned()
            );
        }
        for alternative in alternatives(&pattern, &span, &commas).ok_or_else(too_many)?.iter().rev() {
            let whole = format!("{}{alternative}{}", &pattern[..span.start], &pattern[span.end..]);
            bytes += whole.len();
            unexpanded.push(whole);
            if expanded.len() + unexpanded.len() > MAX_PATTERNS || bytes > MAX_BYTES {
                return Err(too_many());
            }
        }
    }
    Ok(expanded)
}

/// A pair of braces, with the offsets of the commas that are right within it.
struct Group {
    span: Range<usize>,
    commas: Vec<usize>,
}

fn first_group(pattern: &str) -> Option<Group> {
    let mut open: Vec<Group> = Vec::new();
    let mut first: Option<Group> = None;
    let mut characters = pattern.char_indices();
    while let Some((offset, character)) = characters.next() {
        match (character, open.last_mut()) {
            ('\\', _) => _ = characters.next(),
            ('{', _) => open.push(Group { span: offset..offset, commas: Vec::new() }),
            (',', Some(innermost)) => innermost.commas.push(offset),
            ('}', Some(innermost)) => {
                innermost.span.end = offset + 1;
                let is_first = first.as_ref().is_none_or(|first| innermost.span.start < first.span.start);
                let closed = open.pop();
                if is_first {
                    first = closed;
                }
            }
            _ => {}
        }
    }
    first
}

/// Returns `None` for a sequence that is too long.
fn alternatives(pattern: &str, span: &Range<usize>, commas: &[usize]) -> Option<Vec<String>> {
    if !commas.is_empty() {
        let edges = [&[span.start], commas, &[span.end - 1]].concat();
        return Some(edges.windows(2).map(|pair| pattern[pair[0] + 1..pair[1]].to_owned()).collect());
    }
    let inside = &pattern[span.start + 1..span.end - 1];
    let Some(sequence) = Sequence::parse(inside) else {
        // Hadoop takes `{a}` for `a`, and a shell takes it for text.
        return Some(vec![inside.to_owned(), format!("\\{{{inside}\\}}")]);
    };
    let items: Vec<_> = sequence.items().take(MAX_PATTERNS + 1).collect();
    if items.len() > MAX_PATTERNS { None } else { Some(items) }
}

/// `FIRST..LAST` or `FIRST..LAST..STEP`, of numbers or of letters.
struct Sequence {
    first: u64,
    last: u64,
    step: u64,
    /// A leading zero gives all numbers this many digits. A sequence of letters has `None`.
    digits: Option<usize>,
}

impl Sequence {
    fn parse(text: &str) -> Option<Self> {
        let (ends, step) = match text.split("..").collect::<Vec<_>>()[..] {
            [first, last] => ([first, last], 1),
            [first, last, step] => ([first, last], step.parse::<u64>().ok()?.max(1)),
            _ => return None,
        };
        if let [&[first], &[last]] = ends.map(str::as_bytes)
            && first.is_ascii_alphabetic()
            && last.is_ascii_alphabetic()
            && first.is_ascii_lowercase() == last.is_ascii_lowercase()
        {
            return Some(Self { first: first.into(), last: last.into(), step, digits: None });
        }
        let is_padded = ends.iter().any(|end| end.len() > 1 && end.starts_with('0'));
        let digits = if is_padded { ends[0].len().max(ends[1].len()) } else { 0 };
        Some(Self { first: ends[0].parse().ok()?, last: ends[1].parse().ok()?, step, digits: Some(digits) })
    }

    fn items(&self) -> impl Iterator<Item = String> {
        (0..=self.first.abs_diff(self.last) / self.step).map(|index| {
            let distance = index * self.step;
            let value = if self.first <= self.last { self.first + distance } else { self.first - distance };
            match self.digits {
                Some(digits) => format!("{value:0digits$}"),
                None => char::from(value as u8).to_string(),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_expand_as_in_a_shell() {
        for (pattern, expected) in [
            ("in/{01,02}.txt", "in/01.txt in/02.txt"),
            ("{a/b,c{1,2}}{,.gz}", "a/b a/b.gz c1 c1.gz c2 c2.gz"),
            ("{08..11}", "08 09 10 11"),
            ("{10..0..5}{a..b}", "10a 10b 5a 5b 0a 0b"),
            ("{a}", r"a \{a\}"),
            (r"\{a,b}", r"\{a,b}"),
            ("{a,{b,c}", "{a,b {a,c"),
        ] {
            assert_eq!(expand_braces(pattern).unwrap().join(" "), expected);
        }
    }

    #[test]
    fn a_space_after_a_comma_is_refused() {
        assert!(expand_braces("day={01, 02}").unwrap_err().contains("a space after a comma"));
    }

    #[test]
    fn too_many_patterns_are_refused() {
        assert_eq!(expand_braces("{1..100}{1..99}").unwrap().len(), 9_900);
        for pattern in
            ["{0..18446744073709551615}".to_owned(), "{a,b}".repeat(20_000), "{1..101}{1..100}".into()]
        {
            assert!(expand_braces(&pattern).unwrap_err().contains("over 10000 patterns"));
        }
    }
}
