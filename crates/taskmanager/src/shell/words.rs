//! Scans a word: its quotes, expansions, and the commands within them.

use std::ops::Range;

use super::scanner::{Scanner, ends_word};

impl<'a> Scanner<'a> {
    /// The word is empty if an operator or the end comes next.
    pub fn word(&mut self) -> Option<&'a str> {
        let start = self.at;
        while let Some(next) = self.rest().chars().next() {
            let so_far = &self.text[start..self.at];
            if self.take("<(") || self.take(">(") {
                self.process_substitution()?;
            } else if next == '(' && self.is_bash && so_far.ends_with('=') {
                self.nested(Self::array)?;
            } else if next == '(' && self.is_bash && so_far.ends_with(['?', '*', '+', '@', '!']) {
                self.nested(Self::parenthesized)?;
            } else if ends_word(next) {
                break;
            } else {
                self.piece(false)?;
            }
        }
        let word = &self.text[start..self.at];
        // A script that reads `$!` waits for that process or kills it, so its failure is left to the script.
        if word.contains("$!") || word.contains("${!}") {
            let is_meant = |command: &mut Range<usize>| Some(command.start) == self.last_started;
            self.found.unheard.pop_if(is_meant);
            self.background.pop_if(is_meant);
        }
        Some(word)
    }

    /// Scans one character, or all of a quotation or an expansion.
    fn piece(&mut self, is_in_double_quotes: bool) -> Option<()> {
        if self.take("\\") {
            self.skip_character();
            Some(())
        } else if self.take("$$") {
            Some(())
        } else if self.take("${") {
            self.nested(|scanner| scanner.parameter(is_in_double_quotes))
        } else if self.rest().starts_with("$(") {
            self.at += 1;
            self.nested(Self::command_substitution)
        } else if self.take("`") {
            self.nested(Self::backquoted)
        } else if self.take("\"") {
            self.nested(Self::double_quoted)
        } else if !is_in_double_quotes && self.is_bash && self.take("$'") {
            self.skip_escaped_until("'")
        } else if !is_in_double_quotes && self.take("'") {
            self.at += self.rest().find('\'')? + 1;
            Some(())
        } else {
            self.skip_character()
        }
    }

    fn skip_character(&mut self) -> Option<()> {
        self.at += self.rest().chars().next()?.len_utf8();
        Some(())
    }

    fn skip_escaped_until(&mut self, end: &str) -> Option<()> {
        while !self.take(end) {
            self.take("\\");
            self.skip_character()?;
        }
        Some(())
    }

    fn double_quoted(&mut self) -> Option<()> {
        while !self.take("\"") {
            self.piece(true)?;
        }
        Some(())
    }

    /// Between braces, bash pairs single quotes even within double ones, and other shells do not.
    fn parameter(&mut self, is_in_double_quotes: bool) -> Option<()> {
        while !self.take("}") {
            self.piece(is_in_double_quotes && !self.is_bash)?;
        }
        Some(())
    }

    fn command_substitution(&mut self) -> Option<()> {
        if self.arithmetic()? {
            return Some(());
        }
        self.expect("(")?;
        self.inner_list()?;
        self.expect(")")
    }

    fn process_substitution(&mut self) -> Option<()> {
        let start = self.at;
        self.nested(Self::inner_list)?;
        if !self.text[start..self.at].trim().is_empty() {
            self.found.unheard.push(start..self.at);
            self.last_started = Some(start);
        }
        self.expect(")")
    }

    /// A line end within a word starts no here-document of the command around it.
    fn inner_list(&mut self) -> Option<()> {
        self.found.inner_lists.push(self.at);
        let outer = std::mem::take(&mut self.here_documents);
        let scanned = self.subshell_list();
        self.here_documents = outer;
        scanned
    }

    fn backquoted(&mut self) -> Option<()> {
        let start = self.at;
        self.skip_escaped_until("`")?;
        let end = self.at - 1;
        let whole = self.text;
        if whole[start..end].contains('\\') {
            self.found.hides_pipeline |= whole[start..end].contains('|');
            return Some(());
        }
        // The text is cut off at the closing backquote, so that the inner commands end there.
        self.text = &whole[..end];
        self.at = start;
        let scanned = self.inner_list();
        self.text = whole;
        scanned?;
        self.expect("`")
    }

    /// Skips `((…))`, or returns false if none comes next.
    ///
    /// Two opening parentheses that do not close together begin two subshells.
    pub fn arithmetic(&mut self) -> Option<bool> {
        if !self.rest().starts_with("((") {
            return Some(false);
        }
        let inner = &self.rest()[1..];
        let inner_end = closing_parenthesis(inner)?;
        if !inner[inner_end..].starts_with("))") {
            return Some(false);
        }
        self.at += "(".len() + inner_end + "))".len();
        Some(true)
    }

    /// Scans a group in a pattern, as in `@(a|b)`.
    fn parenthesized(&mut self) -> Option<()> {
        self.expect("(")?;
        while !self.take(")") {
            if self.rest().starts_with('(') {
                self.nested(Self::parenthesized)?;
            } else {
                self.piece(false)?;
            }
        }
        Some(())
    }

    fn array(&mut self) -> Option<()> {
        self.expect("(")?;
        self.skip_lines();
        while !self.word()?.is_empty() {
            self.skip_lines();
        }
        self.expect(")")
    }
}

/// Finds the parenthesis that closes the one with which `text` starts.
fn closing_parenthesis(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            b'(' => depth += 1,
            b')' if depth == 1 => return Some(index),
            b')' => depth -= 1,
            _ => {}
        }
    }
    None
}
