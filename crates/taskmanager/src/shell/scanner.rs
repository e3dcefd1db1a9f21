//! Finds the pipelines of a shell script. It follows the grammar only as far as it must to know where commands
//! begin and end, and gives `None` for whatever it does not understand.

use std::ops::Range;

/// Bounds the scanner's own stack.
const MAX_DEPTH: usize = 100;
/// At the start of a command, these end the list that came before.
const CLOSERS: [&str; 8] = ["}", "then", "elif", "else", "fi", "do", "done", "esac"];

#[derive(Default)]
pub struct Structure {
    /// Those of two or more parts, at any depth.
    pub pipelines: Vec<Vec<Part>>,
    /// What is within each `<(…)` and `>(…)`.
    pub substitutions: Vec<Range<usize>>,
    /// Where the commands of each substitution begin, be it of that kind, `$(…)` or in backquotes.
    pub inner_lists: Vec<usize>,
    /// Whether there may be one between backquotes, where backslashes keep it from being found.
    pub hides_pipeline: bool,
}

pub struct Part {
    pub range: Range<usize>,
    pub has_tee: bool,
}

pub(super) struct HereDocument {
    delimiter: String,
    strips_tabs: bool,
}

pub(super) struct Scanner<'a> {
    pub text: &'a str,
    pub at: usize,
    pub is_bash: bool,
    pub found: Structure,
    /// Their bodies begin after the next line end.
    pub here_documents: Vec<HereDocument>,
    tees: usize,
    depth: usize,
}

pub fn scan(script: &str, is_bash: bool) -> Option<Structure> {
    let mut scanner = Scanner {
        text: script,
        at: 0,
        is_bash,
        found: Structure::default(),
        here_documents: Vec::new(),
        tees: 0,
        depth: 0,
    };
    scanner.list()?;
    scanner.rest().is_empty().then_some(scanner.found)
}

pub(super) fn ends_word(character: char) -> bool {
    " \t\n|&;()<>".contains(character)
}

impl<'a> Scanner<'a> {
    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn take(&mut self, token: &str) -> bool {
        let is_next = self.rest().starts_with(token);
        if is_next {
            self.at += token.len();
        }
        is_next
    }

    pub fn expect(&mut self, token: &str) -> Option<()> {
        self.take(token).then_some(())
    }

    pub fn nested(&mut self, scan: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let scanned = scan(self);
        self.depth -= 1;
        scanned
    }

    /// Up to the next blank or operator. Only an unquoted word can be a keyword, so that is enough to tell one.
    fn next_word(&self) -> &'a str {
        self.rest().split(ends_word).next().unwrap_or_default()
    }

    fn take_keyword(&mut self, keyword: &str) -> bool {
        self.next_word() == keyword && self.take(keyword)
    }

    /// Also skips a comment, up to its line end.
    fn skip_blanks(&mut self) {
        while self.take(" ") || self.take("\t") || self.take("\\\n") {}
        if self.rest().starts_with('#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    pub fn skip_lines(&mut self) {
        self.skip_blanks();
        while self.take("\n") {
            for document in std::mem::take(&mut self.here_documents) {
                self.skip_body(&document);
            }
            self.skip_blanks();
        }
    }

    fn skip_body(&mut self, document: &HereDocument) {
        for line in self.rest().split_inclusive('\n') {
            self.at += line.len();
            let line = if document.strips_tabs { line.trim_start_matches('\t') } else { line };
            if line.trim_end_matches('\n') == document.delimiter {
                return;
            }
        }
    }

    /// Commands with their separators, up to whatever closes them.
    pub fn list(&mut self) -> Option<()> {
        loop {
            self.skip_lines();
            let rest = self.rest();
            let is_closed = rest.is_empty() || [")", ";;", ";&"].iter().any(|end| rest.starts_with(end));
            if is_closed || CLOSERS.contains(&self.next_word()) {
                return Some(());
            }
            if !(self.take("&&") || self.take("||") || self.take(";") || self.take("&")) {
                self.pipeline()?;
            }
        }
    }

    fn pipeline(&mut self) -> Option<()> {
        while self.take_keyword("!") || (self.is_bash && self.take_keyword("time")) {
            self.skip_blanks();
            self.take_keyword("-p");
            self.skip_blanks();
        }
        let mut parts = Vec::new();
        loop {
            let (start, tees_before) = (self.at, self.tees);
            let mut end = start;
            self.nested(|scanner| scanner.command(&mut end))?;
            parts.push(Part { range: start..end, has_tee: self.tees > tees_before });
            if self.rest().starts_with("||") || !(self.take("|&") || self.take("|")) {
                break;
            }
            self.skip_lines();
        }
        if parts.len() > 1 {
            self.found.pipelines.push(parts);
        }
        Some(())
    }

    /// Sets `end` to the end of the command's last word, and stops at what follows the command.
    fn command(&mut self, end: &mut usize) -> Option<()> {
        let start = self.at;
        if self.take_keyword("function") {
            self.skip_blanks();
            self.word()?;
            self.skip_blanks();
            return self.function_body(end);
        }
        let is_compound = self.compound()?;
        loop {
            *end = self.at;
            self.skip_blanks();
            if self.rest().starts_with('(') && !is_compound {
                return self.function_body(end);
            }
            if is_compound && CLOSERS.contains(&self.next_word()) {
                return Some(());
            }
            if self.redirection()? {
                continue;
            }
            let word = self.word()?;
            if word.is_empty() {
                return (*end > start).then_some(());
            }
            if word == "tee" || word.ends_with("/tee") {
                self.tees += 1;
            }
        }
    }

    fn function_body(&mut self, end: &mut usize) -> Option<()> {
        let before = self.at;
        let has_parentheses = self.take("(") && {
            self.skip_blanks();
            self.take(")")
        };
        if !has_parentheses {
            self.at = before;
        }
        self.skip_lines();
        self.nested(|scanner| scanner.command(end))
    }

    /// False if none comes next.
    fn redirection(&mut self) -> Option<bool> {
        if self.rest().starts_with("<(") || self.rest().starts_with(">(") {
            return Some(false);
        }
        let operators = ["<<<", "<<-", "<<", "&>>", "&>", ">>", ">&", "<&", ">|", "<>", ">", "<"];
        let Some(operator) = operators.into_iter().find(|operator| self.take(operator)) else {
            return Some(false);
        };
        self.skip_blanks();
        let target = self.word().filter(|word| !word.is_empty())?;
        if matches!(operator, "<<" | "<<-") {
            let delimiter = target.replace(['\'', '"', '\\'], "");
            self.here_documents.push(HereDocument { delimiter, strips_tabs: operator == "<<-" });
        }
        Some(true)
    }

    /// False if a simple command comes next.
    fn compound(&mut self) -> Option<bool> {
        if self.is_bash && self.arithmetic()? {
            return Some(true);
        }
        if self.take("(") {
            self.list()?;
            self.expect(")")?;
        } else if self.take_keyword("{") {
            self.lists_until("}", &[])?;
        } else if self.take_keyword("if") {
            self.lists_until("fi", &["then", "elif", "else"])?;
        } else if self.take_keyword("while") || self.take_keyword("until") {
            self.lists_until("done", &["do"])?;
        } else if self.take_keyword("for") || (self.is_bash && self.take_keyword("select")) {
            self.for_loop()?;
        } else if self.take_keyword("case") {
            self.case()?;
        } else if self.is_bash && self.take_keyword("[[") {
            self.condition()?;
        } else if self.next_word() == "coproc" {
            return None;
        } else {
            return Some(false);
        }
        Some(true)
    }

    fn lists_until(&mut self, last: &str, between: &[&str]) -> Option<()> {
        loop {
            self.list()?;
            if self.take_keyword(last) {
                return Some(());
            }
            between.iter().find(|keyword| self.take_keyword(keyword))?;
        }
    }

    fn for_loop(&mut self) -> Option<()> {
        self.skip_blanks();
        if !self.arithmetic()? {
            self.word()?;
            self.skip_lines();
            if self.take_keyword("in") {
                self.skip_blanks();
                while !self.word()?.is_empty() {
                    self.skip_blanks();
                }
            }
        }
        self.skip_blanks();
        self.take(";");
        self.skip_lines();
        if self.take_keyword("do") { self.lists_until("done", &[]) } else { self.compound()?.then_some(()) }
    }

    fn case(&mut self) -> Option<()> {
        self.skip_blanks();
        self.word()?;
        self.skip_lines();
        self.expect("in")?;
        loop {
            self.skip_lines();
            if self.take_keyword("esac") {
                return Some(());
            }
            self.take("(");
            loop {
                self.skip_blanks();
                self.word()?;
                self.skip_blanks();
                if !self.take("|") {
                    break;
                }
            }
            self.expect(")")?;
            self.list()?;
            _ = self.take(";;&") || self.take(";;") || self.take(";&");
        }
    }

    /// Within `[[ … ]]`, operators are part of the test or of a pattern.
    fn condition(&mut self) -> Option<()> {
        loop {
            self.skip_lines();
            if self.take_keyword("]]") {
                return Some(());
            }
            // An operator and the word after it are taken together, so that a `#` there starts no comment.
            let start = self.at;
            while ["|", "&", "(", ")", "<", ">", ";"].iter().any(|operator| self.take(operator)) {}
            if self.next_word() != "]]" && self.word()?.is_empty() && self.at == start {
                return None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each pipeline, with its parts between brackets.
    fn pipelines(script: &str) -> Option<String> {
        let shown = |parts: &Vec<Part>| {
            parts.iter().map(|part| format!("[{}]", &script[part.range.clone()])).collect::<String>()
        };
        Some(scan(script, true)?.pipelines.iter().map(shown).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn pipelines_are_found_at_any_depth() {
        for (script, found) in [
            ("a && ! b 2>&1 |\n # c | d\n é >| f || g", "[b 2>&1][é >| f]"),
            ("if a | b; then c; fi >f |& d", "[a][b] [if a | b; then c; fi >f][d]"),
            ("x=\"$(a | b)\" y=`c | d`", "[a][b] [c][d]"),
            ("cat <<-'E' | b\n\tc | d\n\tE\ne | f", "[cat <<-'E'][b] [e][f]"),
            ("case $x in (a|b) c | d;; e|f) g;; esac", "[c][d]"),
            ("f() { a | b; }; function g { for x in y; do c | d; done }", "[a][b] [c][d]"),
            ("for ((i = 0; i < 3; i++)); do a; done | b", "[for ((i = 0; i < 3; i++)); do a; done][b]"),
            ("((a | b) | c); time d < <(e | f)", "[a][b] [(a | b)][c] [e][f]"),
        ] {
            assert_eq!(pipelines(script).as_deref(), Some(found), "{script}");
        }
    }

    #[test]
    fn other_bars_are_left_alone() {
        for script in [
            r#"a 'b | c' "d \" | e" f\|g $'h\' | i' # j | k"#,
            "[[ $a =~ ^(#b|c)$ || -z $d ]] && (( e | 1 )) && f=$(( (g | 2) << 1 ))",
            "a=(b 'c | d' # e | f\n) g ${h//|/'}'} @(i|j) a#b",
        ] {
            assert_eq!(pipelines(script).as_deref(), Some(""), "{script}");
        }
    }

    #[test]
    fn what_is_not_understood_is_not_guessed_at() {
        for script in [
            "a | 'b",
            "if a | b; then c",
            "a | | b",
            "a | b )",
            "coproc a | b",
            &"$(".repeat(50_000),
            &"( ".repeat(50_000),
        ] {
            assert_eq!(pipelines(script), None);
        }
    }

    #[test]
    fn any_text_is_scanned_to_an_end() {
        let tokens: Vec<_> =
            "a|é| |\n|;|&|(|)|{|}|$|'|\"|`|\\|<|>|#|=|[[ | ]]|case | in |esac|for |do |done|if |fi"
                .split('|')
                .chain(["|"])
                .collect();
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let script: String =
                (0..random.usize(..12)).map(|_| tokens[random.usize(..tokens.len())]).collect();
            let parts = scan(&script, random.bool()).into_iter().flat_map(|found| found.pipelines).flatten();
            parts.for_each(|part| assert!(!script[part.range].is_empty(), "{script}"));
        }
    }
}
