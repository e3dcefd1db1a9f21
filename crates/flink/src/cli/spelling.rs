//! Flink's spellings that clap cannot declare: several letters after one dash, and `-j` and `-a`.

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

/// What belongs to the job is left as it is.
pub fn respell(root: &Command, words: Vec<OsString>) -> Vec<OsString> {
    let mut words = words.into_iter().peekable();
    let mut result: Vec<_> = words.by_ref().take(2).collect();
    let Some(command) = result.get(1).and_then(|name| root.find_subcommand(name)) else {
        return result.into_iter().chain(words).collect();
    };
    let (takes_job, mut jar) = (["run", "info"].contains(&command.get_name()), None);
    while let Some(word) = words.peek() {
        let word = word.to_str().map_or(word.clone(), |word| long_form(command, word).into());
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
                result.extend(words.next_if(|_| needs_value == Some(true)));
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
    let has_name = |flag: &&clap::Arg| {
        flag.get_long()
            .into_iter()
            .chain(flag.get_all_aliases().into_iter().flatten())
            .any(|long| long == name)
    };
    command.get_arguments().find(has_name)
}

/// Whether the next word is this flag's value. `None` if it is none of the command's flags.
fn needs_value(command: &Command, word: &str) -> Option<bool> {
    if let Some(long) = word.strip_prefix("--") {
        let flag = find_long(command, long.split('=').next()?)?;
        return Some(flag.get_action().takes_values() && !long.contains('='));
    }
    let mut letters = word.strip_prefix('-').filter(|letters| !letters.is_empty())?.chars();
    while let Some(letter) = letters.next() {
        if command.get_arguments().find(|flag| flag.get_short() == Some(letter))?.get_action().takes_values()
        {
            return Some(letters.as_str().is_empty());
        }
    }
    Some(false)
}
