//! Scans compound commands: groups, conditions, loops and `case`.

use super::scanner::Scanner;

impl Scanner<'_> {
    /// Scans a compound command, or returns false if a simple command comes next.
    pub fn compound(&mut self) -> Option<bool> {
        if self.is_bash && self.arithmetic()? {
            return Some(true);
        }
        if self.take("(") {
            self.subshell_list()?;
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
            let mark = self.mark();
            self.condition()?;
            self.note_tested(mark);
        } else if self.next_word() == "coproc" {
            return None;
        } else {
            return Some(false);
        }
        Some(true)
    }

    /// Scans lists of commands, separated by the keywords in `between`, up to and including the keyword `last`.
    fn lists_until(&mut self, last: &str, between: &[&str]) -> Option<()> {
        loop {
            let mark = self.mark();
            self.list()?;
            if matches!(self.next_word(), "then" | "do") {
                self.note_tested(mark);
            }
            if self.take_keyword(last) {
                return Some(());
            }
            let keyword = self.next_word();
            if !between.contains(&keyword) {
                return None;
            }
            self.take(keyword);
        }
    }

    fn for_loop(&mut self) -> Option<()> {
        self.skip_blanks();
        if !self.arithmetic()? {
            self.word()?;
            self.skip_lines();
            if self.take_keyword("in") {
                self.skip_blanks();
                while !self.argument()?.is_empty() {
                    self.skip_blanks();
                }
            }
        }
        self.skip_blanks();
        self.take(";");
        self.skip_lines();
        if self.take_keyword("do") {
            return self.lists_until("done", &[]);
        }
        // Bash also allows braces in place of `do` and `done`.
        let has_body = self.compound()?;
        if has_body { Some(()) } else { None }
    }

    fn case(&mut self) -> Option<()> {
        self.skip_blanks();
        self.argument()?;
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
            self.take_any(&[";;&", ";;", ";&"]);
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
            while self.take_any(&["|", "&", "(", ")", "<", ">", ";"]).is_some() {}
            if self.next_word() != "]]" && self.word()?.is_empty() && self.at == start {
                return None;
            }
        }
    }
}
