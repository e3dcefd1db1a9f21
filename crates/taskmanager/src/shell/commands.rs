//! Tells from a simple command's words whether it assigns a variable or writes files.

/// These write files whatever their arguments, and print only to tell of their progress.
const FILE_WRITERS: [&str; 8] = ["cp", "csplit", "install", "mv", "rm", "rsync", "scp", "split"];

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

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn prints_to_file(awk_script: &str) -> bool {
    let mut statements = awk_script.split([';', '\n', '}']);
    statements.any(|statement| {
        statement.split_once("print").is_some_and(|(_, rest)| rest.contains('>') && !rest.contains("/dev/"))
    })
}
