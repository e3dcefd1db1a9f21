//! Finds the pipelines of a shell script. It follows the grammar only as far as it must to know where commands
//! begin and end, and gives `None` for whatever it does not understand.

#[cfg(test)]
mod tests;

use std::ops::Range;

use super::commands;

/// The scanner is recursive, so this limit keeps a script from overflowing its stack.
const MAX_DEPTH: usize = 100;
/// At the start of a command, these end the list that came before.
const CLOSERS: [&str; 8] = ["}", "then", "elif", "else", "fi", "do", "done", "esac"];

/// What the scanner finds in a script.
#[derive(Default)]
pub struct Structure {
    /// The pipelines of two or more parts, at any depth.
    pub pipelines: Vec<Pipeline>,
    /// The commands whose failure the shell would ignore: those within `<(…)` and `>(…)`, and those in the
    /// background that a plain `wait` collects or that add to the output.
    pub unheard: Vec<Range<usize>>,
    /// Where the commands of each substitution begin, of any kind.
    pub inner_lists: Vec<usize>,
    /// Whether a pipeline may have been missed, because backquotes with backslashes in them are not scanned.
    pub hides_pipeline: bool,
}

pub struct Pipeline {
    pub parts: Vec<Part>,
    /// Whether the shell drops its status, as in `echo "$(a | b)"`.
    pub is_dropped: bool,
    /// Whether the script tests its status, as in a condition, so that it is allowed to fail.
    is_tested: bool,
}

pub struct Part {
    pub range: Range<usize>,
    /// Whether it plainly writes files, which a broken pipe would cut short.
    pub writes_files: bool,
}

/// How much had been found at some place, to tell what was found after it.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pipelines: usize,
    unheard: usize,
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
    /// The here-documents whose bodies begin after the next line end.
    pub here_documents: Vec<HereDocument>,
    /// Counts the commands and redirections so far that write files.
    file_writers: usize,
    /// The script's functions that write files.
    writing_functions: Vec<&'a str>,
    /// The background commands of the current shell that nothing has waited for yet.
    pub background: Vec<Range<usize>>,
    /// The start of the background command or process substitution that `$!` stands for.
    pub last_started: Option<usize>,
    /// Whether any command so far runs `wait`.
    waits: bool,
    /// A script that sends signals needs the ids of its own background commands, so those must get no subshell.
    sends_signals: bool,
    depth: usize,
}

pub fn scan(script: &str, is_bash: bool) -> Option<Structure> {
    let mut scanner = Scanner::new(script, is_bash);
    scanner.list()?;
    if scanner.sends_signals {
        // A `kill` also affects every `wait` before it, so the scan starts again with that knowledge.
        scanner = Scanner { sends_signals: true, ..Scanner::new(script, is_bash) };
        scanner.list()?;
    }
    // The task waits for a background command that adds to its output, so its failure counts too. Any other may be
    // a helper that is meant to outlast the script, which a subshell around it would hold up.
    if !scanner.waits && !scanner.sends_signals {
        scanner.background.retain(|command| adds_to_output(&script[command.clone()]));
        scanner.found.unheard.append(&mut scanner.background);
    }
    if !scanner.rest().is_empty() {
        return None;
    }
    Some(scanner.found)
}

fn adds_to_output(command: &str) -> bool {
    !command.contains('>') || command.contains("LAUNCHER_OUTPUT")
}

pub(super) fn ends_word(character: char) -> bool {
    " \t\n|&;()<>".contains(character)
}

impl<'a> Scanner<'a> {
    fn new(script: &'a str, is_bash: bool) -> Self {
        Self {
            text: script,
            at: 0,
            is_bash,
            found: Structure::default(),
            here_documents: Vec::new(),
            file_writers: 0,
            writing_functions: Vec::new(),
            background: Vec::new(),
            last_started: None,
            waits: false,
            sends_signals: false,
            depth: 0,
        }
    }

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

    /// Takes the first of `tokens` that comes next.
    pub fn take_any(&mut self, tokens: &[&'static str]) -> Option<&'static str> {
        let token = tokens.iter().find(|token| self.rest().starts_with(**token))?;
        self.at += token.len();
        Some(token)
    }

    pub fn expect(&mut self, token: &str) -> Option<()> {
        if self.take(token) { Some(()) } else { None }
    }

    /// Runs `scan` one level deeper, and gives up at `MAX_DEPTH`.
    pub fn nested<T>(&mut self, scan: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let scanned = scan(self);
        self.depth -= 1;
        scanned
    }

    /// Peeks up to the next blank or operator. It ignores quoting, which is enough to recognize a keyword.
    pub fn next_word(&self) -> &'a str {
        self.rest().split(ends_word).next().unwrap_or_default()
    }

    pub fn take_keyword(&mut self, keyword: &str) -> bool {
        self.next_word() == keyword && self.take(keyword)
    }

    /// Skips blanks, and a comment up to its line end.
    pub fn skip_blanks(&mut self) {
        while self.take(" ") || self.take("\t") || self.take("\\\n") {}
        if self.rest().starts_with('#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    /// Skips blanks, line ends, and the bodies of any here-documents that begin there.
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

    pub fn mark(&self) -> Mark {
        Mark { pipelines: self.found.pipelines.len(), unheard: self.found.unheard.len() }
    }

    /// Notes that the script itself deals with a failure of whatever was found after `mark`.
    pub fn note_tested(&mut self, mark: Mark) {
        self.found.unheard.truncate(mark.unheard);
        for pipeline in &mut self.found.pipelines[mark.pipelines..] {
            pipeline.is_tested = true;
            pipeline.is_dropped = false;
        }
    }

    /// Scans an argument. The shell drops the status of any substitution within it.
    pub fn argument(&mut self) -> Option<&'a str> {
        let mark = self.mark();
        let word = self.word()?;
        for pipeline in &mut self.found.pipelines[mark.pipelines..] {
            pipeline.is_dropped = !pipeline.is_tested;
        }
        Some(word)
    }

    /// Scans commands with their separators, up to whatever closes them.
    pub fn list(&mut self) -> Option<()> {
        loop {
            self.skip_lines();
            let rest = self.rest();
            let is_closed = rest.is_empty() || [")", ";;", ";&"].iter().any(|end| rest.starts_with(end));
            if is_closed || CLOSERS.contains(&self.next_word()) {
                return Some(());
            }
            if self.take(";") {
                continue;
            }
            let start = self.at;
            self.and_or_list()?;
            let end = self.at;
            if self.take("&") {
                self.background.push(start..end);
                self.last_started = Some(start);
            }
        }
    }

    /// Only a subshell itself can wait for what it starts in the background, so it has its own list of those.
    pub fn subshell_list(&mut self) -> Option<()> {
        let outer = std::mem::take(&mut self.background);
        let scanned = self.list();
        self.background = outer;
        scanned
    }

    fn and_or_list(&mut self) -> Option<()> {
        let mark = self.mark();
        loop {
            self.pipeline()?;
            if self.take("||") {
                self.note_tested(mark);
            } else if !self.take("&&") {
                return Some(());
            }
            self.skip_lines();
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
            let start = self.at;
            let writers_before = self.file_writers;
            let end = self.nested(Self::command)?;
            parts.push(Part { range: start..end, writes_files: self.file_writers > writers_before });
            if self.rest().starts_with("||") || !(self.take("|&") || self.take("|")) {
                break;
            }
            self.skip_lines();
        }
        if parts.len() > 1 {
            self.background.retain(|command| command.start < parts[0].range.start);
            self.found.pipelines.push(Pipeline { parts, is_dropped: false, is_tested: false });
        }
        Some(())
    }

    /// Scans one command and the blanks after it. Returns where its last word ends.
    fn command(&mut self) -> Option<usize> {
        let start = self.at;
        let mark = self.mark();
        if self.take_keyword("function") {
            self.skip_blanks();
            let name = self.word()?;
            self.skip_blanks();
            return self.function_body(name);
        }
        let is_compound = self.compound()?;
        // The command's name and arguments, without the assignments before them.
        let mut words: Vec<&str> = Vec::new();
        let end = loop {
            let end = self.at;
            self.skip_blanks();
            if self.rest().starts_with('(') && !is_compound {
                return self.function_body(words.first()?);
            }
            if is_compound && CLOSERS.contains(&self.next_word()) {
                return Some(end);
            }
            if self.redirection()? {
                continue;
            }
            if words.is_empty() && commands::is_assignment(self.next_word()) {
                self.word()?;
                continue;
            }
            match self.argument()? {
                "" => break end,
                word => words.push(word),
            }
        };
        let name = words.first().copied().unwrap_or_default();
        if commands::writes_files(&words) || self.writing_functions.contains(&name) {
            self.file_writers += 1;
        }
        // For another program the shell redirects in a child process, and `$!` keeps its earlier meaning.
        let redirects_in_shell = matches!(name, "" | "exec" | "mapfile" | "read" | "readarray");
        if !redirects_in_shell && self.last_started.is_some_and(|started| started > start) {
            self.last_started = None;
        }
        self.waits |= commands::waits(&words);
        self.sends_signals |= commands::sends_signals(&words);
        if words == ["wait"] && !self.sends_signals {
            self.found.unheard.append(&mut self.background);
        }
        if matches!(name, "[" | "test") {
            self.note_tested(mark);
        }
        if end > start { Some(end) } else { None }
    }

    /// Scans what follows a function's name. Returns where its body ends.
    fn function_body(&mut self, name: &'a str) -> Option<usize> {
        let before = self.at;
        if self.take("(") {
            self.skip_blanks();
            if !self.take(")") {
                // The parenthesis opens the body, as in `function f ( a )`.
                self.at = before;
            }
        }
        self.skip_lines();
        let writers_before = self.file_writers;
        let end = self.nested(Self::command)?;
        if self.file_writers > writers_before {
            self.writing_functions.push(name);
        }
        Some(end)
    }

    /// Scans a redirection, or returns false if none comes next.
    fn redirection(&mut self) -> Option<bool> {
        if self.rest().starts_with("<(") || self.rest().starts_with(">(") {
            return Some(false);
        }
        let mark = self.mark();
        let is_of_stderr = self.rest().starts_with("2>") && self.take("2");
        let operators = ["<<<", "<<-", "<<", "&>>", "&>", ">>", ">&", "<&", ">|", "<>", ">", "<"];
        let Some(operator) = self.take_any(&operators) else {
            return Some(false);
        };
        self.skip_blanks();
        let target = self.argument()?;
        if target.is_empty() {
            return None;
        }
        if is_of_stderr {
            // A command that only receives stderr cannot spoil the result, so its failure is ignored.
            self.note_tested(mark);
        } else if matches!(operator, ">" | ">>" | ">|" | "&>" | "&>>") && !target.starts_with("/dev/") {
            self.file_writers += 1;
        }
        if matches!(operator, "<<" | "<<-") {
            let delimiter = target.replace(['\'', '"', '\\'], "");
            self.here_documents.push(HereDocument { delimiter, strips_tabs: operator == "<<-" });
        }
        Some(true)
    }
}
