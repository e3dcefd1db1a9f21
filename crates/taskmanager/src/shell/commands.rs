//! Tells from a simple command's words whether it assigns a variable, writes files, waits or sends signals.

/// These write files whatever their arguments, and print only to tell of their progress.
const FILE_WRITERS: [&str; 8] = ["cp", "csplit", "install", "mv", "rm", "rsync", "scp", "split"];

const SIGNAL_SENDERS: [&str; 4] = ["disown", "kill", "killall", "pkill"];
/// These run a command that is among their arguments, as in `xargs kill`.
const WRAPPERS: [&str; 13] = [
    "builtin", "busybox", "command", "env", "exec", "find", "nice", "nohup", "setsid", "stdbuf", "sudo",
    "timeout", "xargs",
];
/// These take shell code as an argument, as in `trap 'kill $!' EXIT`.
const EVALUATORS: [&str; 5] = ["bash", "dash", "eval", "sh", "trap"];
/// A command's name may follow these keywords.
const OPENERS: [&str; 9] = ["!", "{", "do", "elif", "else", "if", "then", "until", "while"];

pub fn is_assignment(word: &str) -> bool {
    let Some((name, _)) = word.split_once('=') else { return false };
    let name = name.trim_end_matches('+');
    !name.is_empty() && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

/// Whether the command is known to write files as well as its stdout. An unknown program counts as writing none.
pub fn writes_files(words: &[&str]) -> bool {
    let Some((&program, arguments)) = words.split_first() else { return false };
    match file_name(program) {
        "tar" => arguments.first().is_some_and(|flags| flags.contains('v') && !flags.contains(['t', 'O'])),
        "awk" | "gawk" | "mawk" => arguments.iter().any(|script| prints_to_file(script)),
        // `tee` is often run through another command, such as `sudo` or `stdbuf`.
        name => FILE_WRITERS.contains(&name) || words.iter().any(|word| file_name(word) == "tee"),
    }
}

pub fn waits(words: &[&str]) -> bool {
    runs_any(words, &["wait"])
}

/// `disown` counts too, since it also needs the id of a background command.
pub fn sends_signals(words: &[&str]) -> bool {
    runs_any(words, &SIGNAL_SENDERS)
}

/// Whether the command runs one of `programs`, be it directly, through a wrapper, or in code that it is given.
fn runs_any(words: &[&str], programs: &[&str]) -> bool {
    let names = possible_names(words);
    if names.iter().any(|name| programs.contains(&unquoted_name(name))) {
        return true;
    }
    let Some(evaluator) = names.iter().position(|name| EVALUATORS.contains(&unquoted_name(name))) else {
        return false;
    };
    // The code is only split at its operators, which is enough to find the names of its commands.
    let code = words[evaluator + 1..].join(" ").replace(['\'', '"'], "");
    code.split([';', '&', '|', '(', ')', '`', '\n']).any(|command| {
        let precedes_name =
            |word: &&str| word.starts_with('-') || OPENERS.contains(word) || is_assignment(word);
        let words: Vec<_> = command.split_whitespace().skip_while(precedes_name).collect();
        possible_names(&words).iter().any(|name| programs.contains(&unquoted_name(name)))
    })
}

/// The words that may name the command to run. Each wrapper has options of its own, so any of its words may.
fn possible_names<'a>(words: &'a [&'a str]) -> &'a [&'a str] {
    match words.first() {
        Some(first) if !WRAPPERS.contains(&unquoted_name(first)) => &words[..1],
        _ => words,
    }
}

fn unquoted_name(word: &str) -> &str {
    file_name(word.trim_matches(['\'', '"', '\\']))
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn prints_to_file(awk_script: &str) -> bool {
    let mut statements = awk_script.split([';', '\n', '}']);
    statements.any(|statement| {
        statement.split_once("print").is_some_and(|(_, rest)| rest.contains('>') && !rest.contains("/dev/"))
    })
}
