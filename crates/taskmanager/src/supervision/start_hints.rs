//! Why a script could not start. The system says only "No such file or directory", whichever file it means.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use launcher_model::Command;

use crate::shell::on_path;

/// A shell exits with these if it cannot run a command, or cannot find it.
const CANNOT_RUN: [i32; 2] = [126, 127];
const MISSING_FILE: [&str; 3] = ["No such file", "Cannot find module", "cannot open"];
const SCRIPT_EXTENSIONS: [&str; 8] = ["R", "awk", "bash", "js", "pl", "py", "rb", "sh"];
const HEAD_BYTES: u64 = 256;
/// Only so many of a script's commands are looked at.
const MAX_COMMANDS: usize = 200;

/// Returns the cause and its remedy, if one of the files that the command names explains its failure.
/// `exit_code` is `None` if the command itself could not be started.
pub fn find(command: &Command, work_folder: &Path, exit_code: Option<i32>) -> Option<String> {
    let could_not_start = exit_code.is_none_or(|code| CANNOT_RUN.contains(&code));
    simple_commands(command).iter().find_map(|words| {
        // Assignments may come before a command's name.
        let mut words = words.iter().skip_while(|word| word.contains('='));
        let name = *words.next()?;
        if matches!(name, "sh" | "bash" | "dash" | "." | "source") {
            let script = words.find(|word| !word.starts_with('-'))?;
            return has_crlf(script, &first_line(&work_folder.join(script))?);
        }
        if could_not_start { explain_start(name, work_folder) } else { None }
    })
}

/// Explains an interpreter's complaint about its script, as after `python3 a.py` in a job that does not ship `a.py`.
pub fn find_missing_script(command: &Command, work_folder: &Path, stderr: &str) -> Option<String> {
    let complaint = stderr.lines().find(|line| MISSING_FILE.iter().any(|words| line.contains(words)))?;
    let is_missing_script = |word: &&str| {
        let path = Path::new(word);
        let is_script =
            path.extension().is_some_and(|found| SCRIPT_EXTENSIONS.iter().any(|known| found == *known));
        is_script && path.is_relative() && complaint.contains(word) && !work_folder.join(path).exists()
    };
    simple_commands(command).into_iter().flatten().find(is_missing_script).map(is_not_shipped)
}

/// Returns the words of each command in the script.
fn simple_commands(command: &Command) -> Vec<Vec<&str>> {
    match command {
        Command::Argv(words) => vec![words.iter().map(String::as_str).collect()],
        Command::Script(script) => script
            .split(['\n', ';', '|', '&', '(', ')', '`'])
            .take(MAX_COMMANDS)
            .map(|simple| simple.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect())
            .collect(),
        Command::Steps(_) | Command::Engine(_) => Vec::new(),
    }
}

fn is_not_shipped(name: &str) -> String {
    format!("`{name}` is not in the working directory; list it under `files`")
}

fn explain_start(name: &str, work_folder: &Path) -> Option<String> {
    let file = work_folder.join(name);
    if name.contains(' ') && !file.exists() {
        return Some(format!(
            "`{name}` is one word of the list; put a comma between the command and each argument"
        ));
    }
    if name.starts_with("./") && !name.contains('$') && !file.exists() {
        return Some(is_not_shipped(name));
    }
    let line = first_line(&file)?;
    if !name.contains('/') {
        let hint = format!("`{name}` is in the working directory and not on the PATH, so write `./{name}`");
        return if on_path(name).is_some() { None } else { Some(hint) };
    }
    if file.metadata().ok()?.permissions().mode() & 0o111 == 0 {
        return Some(format!(
            "`{name}` is not executable; run `chmod +x` on it, or name its interpreter before it"
        ));
    }
    if line.starts_with("\u{feff}#!") {
        return Some(format!("`{name}` has a byte order mark before its `#!`; save it without one"));
    }
    let mut words = line.strip_prefix("#!")?.split_whitespace();
    if let Some(hint) = has_crlf(name, &line) {
        return Some(hint);
    }
    let mut interpreter = words.next()?;
    let mut is_here = Path::new(interpreter).exists();
    if is_here && interpreter.ends_with("/env") {
        interpreter = words.find(|word| !word.starts_with('-') && !word.contains('='))?;
        is_here = on_path(interpreter).is_some();
    }
    if is_here {
        return None;
    }
    Some(format!(
        "`{name}` needs the interpreter `{interpreter}`, which is not here; change its `#!` line, or give the stage an `image` that has it"
    ))
}

fn has_crlf(name: &str, first_line: &str) -> Option<String> {
    if !first_line.ends_with('\r') {
        return None;
    }
    Some(format!("`{name}` has Windows line ends (CRLF); save it with LF, as `dos2unix` does"))
}

fn first_line(file: &Path) -> Option<String> {
    // Opening anything else, such as a named pipe, could wait for ever.
    if !file.is_file() {
        return None;
    }
    let mut head = Vec::new();
    File::open(file).ok()?.take(HEAD_BYTES).read_to_end(&mut head).ok()?;
    String::from_utf8_lossy(&head).split('\n').next().map(str::to_owned)
}
