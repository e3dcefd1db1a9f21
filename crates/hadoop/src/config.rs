//! Reads Hadoop's `*-site.xml` files.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use launcher_model::{HdfsUrl, Place, Problem};
use launcher_runtime::environment::path_variable;
use roxmltree::{Document, Node, ParsingOptions};

use crate::mount_table;

const FILES: [&str; 3] = ["core-site.xml", "hdfs-site.xml", "yarn-site.xml"];
const ANY_ADDRESS: &str = "0.0.0.0";
/// Hadoop expands no more variables than this in one value.
const MAX_EXPANSIONS: usize = 20;
const MAX_INCLUDE_DEPTH: usize = 8;

/// Properties with their variables expanded.
#[derive(Clone, Debug, Default)]
pub struct HadoopConfig(pub BTreeMap<String, String>);

impl HadoopConfig {
    /// Where the environment says that the files are.
    pub fn find_directory() -> Option<PathBuf> {
        let directory = path_variable("HADOOP_CONF_DIR")
            .or_else(|| path_variable("YARN_CONF_DIR"))
            .or_else(|| Some(path_variable("HADOOP_HOME")?.join("etc/hadoop")))?;
        std::path::absolute(directory).ok()
    }

    pub fn load(directory: &Path, overrides: &[(String, String)]) -> Result<Self, Problem> {
        let files: Vec<_> =
            FILES.iter().map(|name| directory.join(name)).filter(|file| file.exists()).collect();
        if files.is_empty() {
            let problem = Problem::new(format!("{} holds none of {}", directory.display(), FILES.join(", ")));
            return Err(problem.hint("point HADOOP_CONF_DIR at the cluster's client configuration"));
        }
        let mut reader = Reader::default();
        for file in &files {
            reader.read(file, 0)?;
        }
        let mut raw = reader.values;
        raw.extend(overrides.iter().cloned());
        Ok(Self(raw.iter().map(|(key, value)| (key.clone(), expand(value, &raw))).collect()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn list(&self, key: &str) -> Vec<&str> {
        self.get(key).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    /// Returns `None` if the default file system is neither HDFS nor a view.
    pub fn default_file_system(&self) -> Option<HdfsUrl> {
        HdfsUrl::parse(self.default_file_system_text()?)
    }

    /// Returns a URL on each HDFS that is the default file system, or that is mounted in it.
    pub fn default_name_nodes(&self) -> Vec<HdfsUrl> {
        match self.default_file_system() {
            Some(view) if view.is_view => mount_table::targets(self, &view),
            other => Vec::from_iter(other),
        }
    }

    pub fn has_kerberos(&self) -> bool {
        self.get("hadoop.security.authentication")
            .is_some_and(|method| method.eq_ignore_ascii_case("kerberos"))
    }

    pub(crate) fn default_file_system_text(&self) -> Option<&str> {
        self.get("fs.defaultFS").or(self.get("fs.default.name"))
    }

    /// Whether a property is about reaching YARN or HDFS, and holds no credential.
    pub fn is_for_connecting(key: &str) -> bool {
        const PREFIXES: [&str; 7] = [
            "fs.default",
            "fs.permissions.",
            "fs.viewfs.",
            "dfs.",
            "yarn.",
            "hadoop.security.",
            "hadoop.rpc.",
        ];
        // A mount's key holds its path, which may have any name.
        let is_credential = !key.starts_with("fs.viewfs.mounttable.")
            && ["password", "secret", "zk-auth"].iter().any(|word| key.contains(word));
        PREFIXES.iter().any(|prefix| key.starts_with(prefix)) && !is_credential
    }

    /// Each ResourceManager's `host:port` for one of its services, such as `scheduler.address`.
    pub fn resource_managers(&self, service: &str, default_port: u16) -> Result<Vec<String>, Problem> {
        let ids = self.list("yarn.resourcemanager.ha.rm-ids");
        let is_highly_available = self.is_true("yarn.resourcemanager.ha.enabled") && !ids.is_empty();
        let suffixes = if is_highly_available {
            ids.iter().map(|id| format!(".{id}")).collect()
        } else {
            vec![String::new()]
        };
        let mut addresses = Vec::new();
        for suffix in suffixes {
            let address_key = format!("yarn.resourcemanager.{service}{suffix}");
            let host_key = format!("yarn.resourcemanager.hostname{suffix}");
            // Hadoop's own single-node set-up names no ResourceManager, and means this machine.
            let default = if is_highly_available { None } else { Some(ANY_ADDRESS) };
            let address = self.get(&address_key).or(self.get(&host_key)).or(default).ok_or_else(|| {
                Problem::new(format!("Hadoop's configuration has neither `{host_key}` nor `{address_key}`"))
                    .hint("point HADOOP_CONF_DIR at a folder with the cluster's yarn-site.xml")
            })?;
            addresses.push(with_port(address, default_port));
        }
        Ok(addresses)
    }
}

/// Adds `port` to an address that has none.
pub(crate) fn with_port(address: &str, port: u16) -> String {
    if host_of(address) == address { format!("{address}:{port}") } else { address.to_owned() }
}

pub(crate) fn host_of(address: &str) -> &str {
    match address.rsplit_once(':') {
        // The colons of an IPv6 address, as in `[::1]`, start no port.
        Some((host, port)) if !port.ends_with(']') => host,
        _ => address,
    }
}

#[derive(Default)]
struct Reader {
    values: BTreeMap<String, String>,
    /// The properties marked `final`, which a later file cannot override.
    finals: HashSet<String>,
}

impl Reader {
    fn read(&mut self, file: &Path, depth: usize) -> Result<(), Problem> {
        let text = fs::read_to_string(file).map_err(|error| {
            Problem::new(format!("cannot read {}: {error}", file.display()))
                .hint("it must be a readable file in UTF-8")
        })?;
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        let document = Document::parse_with_options(&text, options).map_err(|error| {
            let place = Place {
                file: file.to_owned(),
                line: error.pos().row as usize,
                column: error.pos().col as usize,
            };
            Problem::new(error.to_string()).at(place).hint("mend the XML")
        })?;
        self.read_children(document.root(), file, depth)
    }

    fn read_children(&mut self, parent: Node<'_, '_>, file: &Path, depth: usize) -> Result<(), Problem> {
        for node in parent.children() {
            match node.tag_name().name() {
                "configuration" => self.read_children(node, file, depth)?,
                "include" => self.include(node, file, depth)?,
                "property" => self.add(node),
                _ => {}
            }
        }
        Ok(())
    }

    fn include(&mut self, node: Node<'_, '_>, file: &Path, depth: usize) -> Result<(), Problem> {
        if depth == MAX_INCLUDE_DEPTH {
            return Err(Problem::new(format!("{} includes itself", file.display())).hint("break the circle"));
        }
        let link = node.attribute("href").unwrap_or_default();
        let included = file.parent().unwrap_or(file).join(link.strip_prefix("file:").unwrap_or(link));
        match child(node, "fallback") {
            Some(fallback) if !included.exists() => self.read_children(fallback, file, depth),
            _ => self.read(&included, depth + 1),
        }
    }

    fn add(&mut self, property: Node<'_, '_>) {
        let Some(name) = field(property, "name") else { return };
        let Some(value) = field(property, "value") else { return };
        if self.finals.contains(&name) {
            return;
        }
        if field(property, "final").as_deref() == Some("true") {
            self.finals.insert(name.clone());
        }
        self.values.insert(name, value);
    }
}

/// Reads a property's field, which may be written as a child element or as an attribute.
fn field(property: Node<'_, '_>, name: &str) -> Option<String> {
    let text: String = match child(property, name) {
        Some(element) => element.children().filter(Node::is_text).filter_map(|node| node.text()).collect(),
        None => property.attribute(name)?.to_owned(),
    };
    Some(text.trim().to_owned())
}

fn child<'a, 'text>(parent: Node<'a, 'text>, name: &str) -> Option<Node<'a, 'text>> {
    parent.children().find(|node| node.tag_name().name() == name)
}

/// Expands each `${name}`, the innermost first. As in Hadoop, an unknown name ends the expansion and stays as it is.
fn expand(value: &str, properties: &BTreeMap<String, String>) -> String {
    let mut value = value.to_owned();
    for _ in 0..MAX_EXPANSIONS {
        let Some(outermost) = value.find("${") else { break };
        let Some(length) = value[outermost..].find('}') else { break };
        let end = outermost + length;
        let start = value[..end].rfind("${").unwrap_or(outermost);
        let Some(replacement) = look_up(&value[start + 2..end], properties) else { break };
        value.replace_range(start..=end, &replacement);
    }
    value
}

fn look_up(name: &str, properties: &BTreeMap<String, String>) -> Option<String> {
    match name.strip_prefix("env.") {
        Some(variable) => look_up_in_environment(variable),
        None if name == "user.name" => whoami::username().ok(),
        None => properties.get(name).cloned(),
    }
}

/// As in a shell, `NAME-default` covers a variable that is unset, and `NAME:-default` also one that is empty.
fn look_up_in_environment(variable: &str) -> Option<String> {
    let Some((variable, default)) = variable.split_once('-') else { return env::var(variable).ok() };
    let value = match variable.strip_suffix(':') {
        Some(variable) => env::var(variable).ok().filter(|value| !value.is_empty()),
        None => env::var(variable).ok(),
    };
    Some(value.unwrap_or_else(|| default.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn property(name: &str, value: &str) -> String {
        format!("<property>\r\n<name> {name} </name>\r\n<value>{value}</value></property>")
    }

    fn load(files: &[(&str, String)]) -> Result<HadoopConfig, Problem> {
        let directory = tempfile::tempdir().unwrap();
        for (name, body) in files {
            let head =
                "\u{feff}<?xml version='1.0'?>\r\n<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>";
            fs::write(directory.path().join(name), format!("{head}{body}</configuration>")).unwrap();
        }
        HadoopConfig::load(directory.path(), &[("given".into(), "${host}!".into())])
    }

    #[test]
    fn later_files_win_except_over_final_properties_and_variables_expand() {
        let core = [
            "<property><name>fixed</name><value>first</value><final>true</final></property>".to_owned(),
            property("host", "old"),
            property("nested", "${${which}}:${env.LAUNCHER_UNSET:-80}/${unknown}"),
            property("circle", "${circle}"),
            "<xi:include href='more.xml'/><xi:include href='none.xml'><xi:fallback/></xi:include>".to_owned(),
        ];
        let config = load(&[
            ("core-site.xml", core.concat()),
            ("more.xml", "<property name='which' value='host'/>".to_owned()),
            ("yarn-site.xml", property("fixed", "second") + &property("host", "\n  <!-- moved -->new\n")),
        ])
        .unwrap();
        let values = ["fixed", "nested", "circle", "given"].map(|key| config.get(key).unwrap());
        assert_eq!(values, ["first", "new:80/${unknown}", "${circle}", "new!"]);
    }

    #[test]
    fn resource_managers_come_from_addresses_or_host_names() {
        let settings =
            [("ha.enabled", "TRUE"), ("ha.rm-ids", "a, b"), ("hostname.a", "one"), ("address.b", "two:9")];
        let site = settings.map(|(key, value)| property(&format!("yarn.resourcemanager.{key}"), value));
        let config = load(&[("yarn-site.xml", site.concat())]).unwrap();
        assert_eq!(config.resource_managers("address", 8032).unwrap(), ["one:8032", "two:9"]);
        let problem = config.resource_managers("scheduler.address", 8030).unwrap_err();
        assert!(problem.message.contains("`yarn.resourcemanager.hostname.b`"), "{problem}");
        assert_eq!(HadoopConfig::default().resource_managers("address", 8032).unwrap(), ["0.0.0.0:8032"]);
    }

    #[test]
    fn broken_files_are_refused_with_their_place() {
        let problem = load(&[("core-site.xml", "\n<property></name>".to_owned())]).unwrap_err();
        assert_eq!(problem.place.unwrap().line, 3);
        let problem =
            load(&[("core-site.xml", "<xi:include href='core-site.xml'/>".to_owned())]).unwrap_err();
        assert!(problem.message.ends_with("includes itself"));
        assert!(load(&[]).unwrap_err().message.contains("holds none of"));
    }
}
