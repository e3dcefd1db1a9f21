//! Holds the options that are set, each with its origin, and merges one layer over another.

use std::fmt;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use launcher_model::{Place, Problem, nearest, text};

use crate::options::{self, Declaration, Defaulted, Optional};
use crate::value::{OptionType, Pairs, quote};
use crate::yaml::{self, Document, Node, Spot};

/// Only this many unknown keys get a warning.
const MAX_KEY_WARNINGS: usize = 20;

/// Options as the layers set them; a later layer wins. Every value is checked when it is set.
#[derive(Clone, Debug, Default)]
pub struct Config {
    settings: IndexMap<String, Setting>,
    /// A warning for each line of a `flink-conf.yaml` that could not be read.
    pub skipped_lines: Vec<Problem>,
}

/// The value that a layer has given to a key.
#[derive(Clone, Debug)]
pub struct Setting {
    pub text: String,
    pub origin: Origin,
}

/// Where a value came from.
#[derive(Clone, Debug)]
pub enum Origin {
    Default,
    Yaml(Spot),
    LegacyFile(Place),
    /// `-D`, or the flag's name.
    Argument(&'static str),
    /// `run` remembered the value when it submitted a job.
    Submission,
}

/// One row of `launcher config`, with any secret masked.
pub struct Shown {
    pub key: String,
    pub value: Option<String>,
    pub origin: Origin,
}

impl Config {
    /// Reads the directory's configuration file. As in Flink, the legacy file wins if there are both.
    pub fn load(directory: Option<&Path>) -> Result<Self, Problem> {
        let mut config = Self::default();
        let Some(directory) = directory else { return Ok(config) };
        let legacy_file = directory.join("flink-conf.yaml");
        let file = directory.join("config.yaml");
        if legacy_file.exists() {
            config.merge_legacy(&legacy_file, &yaml::read_text(&legacy_file)?)?;
        } else if file.exists() {
            config.merge_yaml(&Document::read(&file)?.root())?;
        }
        Ok(config)
    }

    /// Adds a mapping whose keys are flat, nested or both.
    pub fn merge_yaml(&mut self, node: &Node<'_>) -> Result<(), Problem> {
        if node.is_null() {
            return Ok(());
        }
        let entries =
            node.as_map().ok_or_else(|| node.expected("a mapping of options").hint("write `key: value`"))?;
        entries.iter().try_for_each(|(key, value)| self.merge_nested(key, value))
    }

    fn merge_nested(&mut self, key: &str, node: &Node<'_>) -> Result<(), Problem> {
        let origin = Origin::Yaml(node.spot.clone());
        if let Some(entries) = node.as_map() {
            entries.iter().try_for_each(|(inner, value)| self.merge_nested(&format!("{key}.{inner}"), value))
        } else if let Some(items) = node.as_list() {
            let items: Vec<_> = items.iter().map(list_item).collect::<Result<_, _>>()?;
            self.set(key, &items.join(";"), origin)
        } else if let Some(text) = node.as_text() {
            self.set(key, text, origin)
        } else {
            Ok(())
        }
    }

    /// `flink-conf.yaml` is not YAML: each line is `key: value`, up to any `#`.
    pub fn merge_legacy(&mut self, file: &Path, text: &str) -> Result<(), Problem> {
        for (index, line) in text.lines().enumerate() {
            let place = Place { file: file.to_owned(), line: index + 1, column: 1 };
            let line = line.split('#').next().unwrap_or_default().trim();
            match line.split_once(": ") {
                Some((key, value)) => self.set(key.trim(), value.trim(), Origin::LegacyFile(place))?,
                None if line.is_empty() || line.ends_with(':') => {}
                None => {
                    let problem = Problem::new("this line is not `key: value`, and is skipped").at(place);
                    self.skipped_lines.push(problem.hint("put a colon and a space after the key"));
                }
            }
        }
        Ok(())
    }

    /// Adds the `key=value` of a `-D`. As in Flink, a key on its own is set to `true`.
    pub fn define(&mut self, assignment: &str) -> Result<(), Problem> {
        let (key, value) = assignment.split_once('=').unwrap_or((assignment, "true"));
        if !assignment.contains('=') && declaration(key).is_some_and(|option| option.type_name != bool::NAME)
        {
            return Err(Problem::new(format!("-D{key} has no value")).hint(format!("write -D{key}=VALUE")));
        }
        self.set(key.trim(), value, Origin::Argument("-D"))
    }

    pub fn set(&mut self, key: &str, text: &str, origin: Origin) -> Result<(), Problem> {
        if let Some(option) = declaration(key)
            && !(option.accepts)(text)
            && !option.is_unset_by(text)
        {
            let found = if is_secret(key) { MASK.to_owned() } else { text::head(text, 60) };
            let problem = Problem::new(format!("`{key}` cannot be `{found}`"));
            return Err(origin.locate(problem.hint(format!("give {}", option.expected))));
        }
        self.settings.insert(key.to_owned(), Setting { text: text.to_owned(), origin });
        Ok(())
    }

    /// Unsets a key, whether it is declared or not.
    pub fn take(&mut self, key: &str) -> Option<Setting> {
        self.settings.shift_remove(key)
    }

    pub fn unset(&mut self, option: &Declaration) {
        self.settings.shift_remove(option.key);
    }

    /// Puts `higher` on top.
    pub fn overlay(&mut self, higher: &Self) {
        // Within one layer `key.name` wins over the map on one line, so a lower layer's must go.
        for (key, setting) in higher.settings.iter().filter(|(key, _)| is_map(key)) {
            for name in Pairs::parse(&setting.text).unwrap_or_default().keys() {
                self.settings.shift_remove(&format!("{key}.{name}"));
            }
        }
        self.settings.extend(higher.settings.clone());
        self.skipped_lines.extend(higher.skipped_lines.clone());
    }

    pub fn get<T: OptionType>(&self, option: &Defaulted<T>) -> T {
        let text = self.text_of(option).or(option.default);
        text.and_then(T::parse).expect("values are checked when set, and defaults by a test")
    }

    pub fn find<T: OptionType>(&self, option: &Optional<T>) -> Option<T> {
        T::parse(self.text_of(option)?)
    }

    fn text_of(&self, option: &Declaration) -> Option<&str> {
        self.text(option.key).filter(|text| !option.is_unset_by(text))
    }

    /// The text of any key, declared or not.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(|setting| setting.text.as_str())
    }

    /// A relative path starts from the file that it is written in.
    pub fn path(&self, option: &Optional<PathBuf>) -> Option<PathBuf> {
        let base = self.origin(option).file().and_then(Path::parent).unwrap_or(Path::new(""));
        std::path::absolute(base.join(self.find(option)?)).ok()
    }

    /// Returns the pairs that are set under the map's own key, and then those written as `key.name: value`.
    pub fn pairs(&self, option: &Defaulted<Pairs>) -> Pairs {
        let mut pairs = self.get(option);
        for (key, setting) in &self.settings {
            if let Some(name) = name_within(option, key) {
                pairs.insert(name.to_owned(), setting.text.clone());
            }
        }
        pairs
    }

    pub fn is_set(&self, option: &Declaration) -> bool {
        self.text_of(option).is_some()
    }

    /// The declared options that a layer has set, in whole or in part.
    pub fn set_options(&self) -> impl Iterator<Item = &'static Declaration> {
        self.settings.keys().filter_map(|key| option_of(key))
    }

    /// Points a problem at the place where an option was set.
    pub fn blame(&self, option: &Declaration, problem: Problem) -> Problem {
        self.origin(option).locate(problem)
    }

    /// Points a problem at the place where a key was set, declared or not.
    pub fn blame_key(&self, key: &str, problem: Problem) -> Problem {
        self.settings.get(key).map_or(&Origin::Default, |setting| &setting.origin).locate(problem)
    }

    fn origin(&self, option: &Declaration) -> &Origin {
        if let Some(setting) = self.settings.get(option.key) {
            return &setting.origin;
        }
        // A map may be set only pair by pair, as `key.name: value`.
        match self.settings.iter().find(|(key, _)| name_within(option, key).is_some()) {
            Some((_, setting)) => &setting.origin,
            None => &Origin::Default,
        }
    }

    /// Returns a warning for each unknown key, up to a limit.
    pub fn warnings(&self) -> Vec<Problem> {
        self.warnings_where(|_| true)
    }

    /// Every key that is set, with its text, and its declaration if it has one.
    pub fn settings(&self) -> impl Iterator<Item = (&str, &str, Option<&'static Declaration>)> {
        self.settings.iter().map(|(key, setting)| (key.as_str(), setting.text.as_str(), declaration(key)))
    }

    /// Warns only of the unknown keys for which `is_unread` holds, since a job's engine may read the others.
    pub fn warnings_where(&self, is_unread: impl Fn(&str) -> bool) -> Vec<Problem> {
        let unread = self.unknown_keys().filter(|key| is_unread(key)).take(MAX_KEY_WARNINGS);
        unread.map(|key| self.unknown_key(key, format!("unknown option `{key}` is ignored"))).collect()
    }

    pub fn unknown_keys(&self) -> impl Iterator<Item = &str> {
        self.settings.keys().map(String::as_str).filter(|key| option_of(key).is_none())
    }

    /// A problem at the place where one of the [`unknown_keys`](Self::unknown_keys) is set, with a hint at what was meant.
    pub fn unknown_key(&self, key: &str, message: String) -> Problem {
        let hint = match nearest(key, options::ALL.iter().map(|option| option.key)) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "`launcher config` lists the options".to_owned(),
        };
        self.settings[key].origin.locate(Problem::new(message).hint(hint))
    }

    /// Every declared option and every other key that is set, in key order.
    pub fn shown(&self) -> Vec<Shown> {
        let unset =
            options::ALL.iter().filter(|option| !self.settings.contains_key(option.key)).map(|option| {
                Shown {
                    key: option.key.to_owned(),
                    value: option.default.map(str::to_owned),
                    origin: Origin::Default,
                }
            });
        let set = self.settings.iter().map(|(key, setting)| {
            // The names inside a map written on one line can mark it secret too.
            let hidden =
                is_secret(key) || (is_map(key) && is_secret(&setting.text)) || has_secret_pair(&setting.text);
            let value = if hidden { MASK.to_owned() } else { setting.text.clone() };
            Shown { key: key.clone(), value: Some(value), origin: setting.origin.clone() }
        });
        let mut rows: Vec<_> = unset.chain(set).collect();
        rows.sort_by(|a, b| a.key.cmp(&b.key));
        rows
    }
}

/// Writes one item of a YAML list, which is text or a map, as Flink spells it in a list option.
fn list_item(item: &Node<'_>) -> Result<String, Problem> {
    let text = |node: &Node<'_>| node.as_text().map(str::to_owned).ok_or_else(|| node.expected("text"));
    let Some(pairs) = item.as_map() else { return Ok(quote(text(item)?, ';')) };
    let pairs = pairs.iter().map(|(key, value)| Ok(quote(format!("{key}:{}", text(value)?), ',')));
    Ok(quote(pairs.collect::<Result<Vec<_>, Problem>>()?.join(","), ';'))
}

pub const MASK: &str = "******";

/// Whether the name of an option or a variable suggests that its value is a secret.
pub fn is_secret(key: &str) -> bool {
    const MARKS: [&str; 17] = [
        "password",
        "passwd",
        "secret",
        "token",
        "credential",
        "apikey",
        "accesskey",
        "accountkey",
        "privatekey",
        "storagekey",
        "customerkey",
        "encryptionkey",
        "connectionstring",
        "servicekey",
        "authparams",
        "basicauth",
        "jaasconfig",
    ];
    let letters = key.to_lowercase().replace(['.', '-', '_'], "");
    declaration(key).is_none() && (key.contains("_SAS_") || MARKS.iter().any(|mark| letters.contains(mark)))
}

/// Whether a parameter or an argument may be a secret, by its name or by its value.
pub fn may_be_secret(name: &str, value: &str) -> bool {
    // A small number, as in `max_tokens: 500`, is no secret.
    (is_secret(name) && value.parse::<u16>().is_err()) || has_secret_pair(value)
}

/// Finds the password in a connection string, such as `Server=db;Password=…`.
fn has_secret_pair(value: &str) -> bool {
    let mut pairs = value.split([';', '&', ' ']).filter_map(|part| part.split_once('='));
    pairs.any(|(key, _)| is_secret(key) || key.eq_ignore_ascii_case("pwd"))
}

fn is_map(key: &str) -> bool {
    declaration(key).is_some_and(|option| option.type_name == Pairs::NAME)
}

fn declaration(key: &str) -> Option<&'static Declaration> {
    options::ALL.iter().copied().find(|option| option.key == key)
}

/// The option that `key` sets, or sets a pair of.
fn option_of(key: &str) -> Option<&'static Declaration> {
    options::ALL.iter().copied().find(|option| option.key == key || name_within(option, key).is_some())
}

/// If the option is a map and `key` sets one pair of it, as `option.name`, this returns the name.
fn name_within<'a>(option: &Declaration, key: &'a str) -> Option<&'a str> {
    if option.type_name != Pairs::NAME {
        return None;
    }
    key.strip_prefix(option.key)?.strip_prefix('.')
}

impl Origin {
    fn file(&self) -> Option<&Path> {
        match self {
            Self::Yaml(spot) => Some(spot.file()),
            Self::LegacyFile(place) => Some(&place.file),
            Self::Default | Self::Argument(_) | Self::Submission => None,
        }
    }

    fn locate(&self, problem: Problem) -> Problem {
        match self {
            Self::Yaml(spot) => problem.at(spot.place()),
            Self::LegacyFile(place) => problem.at(place.clone()),
            Self::Argument(flag) => Problem { message: format!("{flag}: {}", problem.message), ..problem },
            Self::Default | Self::Submission => problem,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("default"),
            Self::Yaml(spot) => spot.file().display().fmt(f),
            Self::LegacyFile(place) => place.file.display().fmt(f),
            Self::Argument(flag) => f.write_str(flag),
            Self::Submission => f.write_str("the job's submission"),
        }
    }
}

#[cfg(test)]
mod tests;
