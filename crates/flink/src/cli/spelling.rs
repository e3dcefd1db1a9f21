//! Rewrites Flink's spellings that clap cannot declare: several letters after one dash, and `-j` and `-a`.

use std::ffi::OsString;

use clap::Command;

const LONG_NAMES: [(&str, &str); 28] = [
    ("cm", "claimMode"),
    ("py", "python"),
    ("pyarch", "python"),
    ("pyclientexec", "python"),
    ("pyexec", "python"),
    ("pyfs", "python"),
    ("pym", "python"),
    ("pypath", "python"),
    ("pyreq", "python"),
    ("rm", "claimMode"),
    ("sae", "shutdownOnAttachedExit"),
    ("yD", "yarnD"),
    ("yat", "yarnapplicationType"),
    ("yd", "detached"),
    ("yh", "help"),
    ("yid", "yarnapplicationId"),
    ("yj", "yarnjar"),
    ("yjm", "yarnjobManagerMemory"),
    ("yn", "yarncontainer"),
    ("ynl", "yarnnodeLabel"),
    ("ynm", "yarnname"),
    ("yq", "yarnquery"),
    ("yqu", "yarnqueue"),
    ("ys", "yarnslots"),
    ("yt", "yarnship"),
    ("ytm", "yarntaskManagerMemory"),
    ("yz", "zookeeperNamespace"),
    ("yarndetached", "detached"),
];

/// Rewrites a command line so that clap can parse it. The job's own arguments are left as they are.
pub fn normalize_arguments(root: &Command, words: Vec<OsString>) -> Vec<OsString> {
    let mut words = words.into_iter().peekable();
    let mut result: Vec<_> = words.by_ref().take(2).collect();
    let Some(command) = result.get(1).and_then(|name| root.find_subcommand(name)) else {
        return result.into_iter().chain(words).collect();
    };
    if result[1] == "run-application" {
        result.push("--application-mode".into());
    }
    let takes_job = ["run", "info"].contains(&command.get_name());
    let mut jar = None;
    while let Some(word) = words.peek() {
        let word = match word.to_str() {
            Some(text) => long_form(command, text).into(),
            None => word.clone(),
        };
        let needs_value = word.to_str().and_then(|word| needs_value(command, word));
        match word.to_str() {
            Some("-j" | "--jarfile") if takes_job => jar = words.nth(1),
            Some("--" | "-a" | "--arguments") if jar.is_some() => {
                words.next();
                break;
            }
            _ if word == "--" || (takes_job && needs_value.is_none()) => break,
            _ => {
                words.next();
                result.push(word);
                if needs_value == Some(true)
                    && let Some(value) = words.next()
                {
                    result.push(value);
                }
            }
        }
    }
    result.into_iter().chain(jar).chain(words).collect()
}

fn long_form(command: &Command, word: &str) -> String {
    let Some(rest) = word.strip_prefix('-') else { return word.to_owned() };
    if let Some(assignment) = rest.strip_prefix("yD").filter(|rest| !rest.is_empty()) {
        return format!("--yarnD={assignment}");
    }
    let (name, value) = rest.split_at(rest.find('=').unwrap_or(rest.len()));
    match LONG_NAMES.iter().find(|(short, _)| *short == name.trim_start_matches('-')) {
        Some((_, long)) => format!("--{long}{value}"),
        None if find_long(command, name).is_some() => format!("-{word}"),
        None => word.to_owned(),
    }
}

fn find_long<'a>(command: &'a Command, name: &str) -> Option<&'a clap::Arg> {
    command.get_arguments().find(|flag| {
        flag.get_long() == Some(name) || flag.get_all_aliases().is_some_and(|aliases| aliases.contains(&name))
    })
}

/// Whether the next word is this flag's value. Returns `None` if `word` is not one of the command's flags.
fn needs_value(command: &Command, word: &str) -> Option<bool> {
    if let Some(long) = word.strip_prefix("--") {
        let flag = find_long(command, long.split('=').next()?)?;
        return Some(flag.get_action().takes_values() && !long.contains('='));
    }
    let mut letters = word.strip_prefix('-').filter(|letters| !letters.is_empty())?.chars();
    while let Some(letter) = letters.next() {
        let flag = command.get_arguments().find(|flag| flag.get_short() == Some(letter))?;
        if flag.get_action().takes_values() {
            return Some(letters.as_str().is_empty());
        }
    }
    Some(false)
}
