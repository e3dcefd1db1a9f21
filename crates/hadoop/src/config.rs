//! Hadoop's `*-site.xml` files.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use launcher_model::{Place, Problem};
use roxmltree::{Document, Node, ParsingOptions};

const FILES: [&str; 3] = ["core-site.xml", "hdfs-site.xml", "yarn-site.xml"];
/// Hadoop's own limit.
const MAX_EXPANSIONS: usize = 20;
const MAX_INCLUDE_DEPTH: usize = 8;

/// Properties with their variables expanded.
#[derive(Clone, Debug, Default)]
pub struct HadoopConfig(pub BTreeMap<String, String>);

impl HadoopConfig {
    /// Where the environment says that the files are.
    pub fn find_directory() -> Option<PathBuf> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let directory = variable("HADOOP_CONF_DIR")
            .or_else(|| variable("YARN_CONF_DIR"))
            .or_else(|| Some(variable("HADOOP_HOME")?.join("etc/hadoop")))?;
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
        files.iter().try_for_each(|file| reader.read(file, 0))?;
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

    /// Whether a property is about reaching YARN or HDFS, and holds no credential.
    pub fn is_for_connecting(key: &str) -> bool {
        ["fs.default", "fs.permissions.", "dfs.", "yarn.", "hadoop.security.", "hadoop.rpc."]
            .iter()
            .any(|start| key.starts_with(start))
            && !["password", "secret", "zk-auth"].iter().any(|mark| key.contains(mark))
    }

    /// Each ResourceManager's `host:port` for one of its services, such as `scheduler.address`.
    pub fn resource_managers(&self, service: &str, default_port: u16) -> Result<Vec<String>, Problem> {
        let ids = self.list("yarn.resourcemanager.ha.rm-ids");
        let suffixes = match self.is_true("yarn.resourcemanager.ha.enabled") && !ids.is_empty() {
            true => ids.iter().map(|id| format!(".{id}")).collect(),
            false => vec![String::new()],
        };
        let address = |suffix: &String| {
            let [address, host] =
                [service, "hostname"].map(|key| format!("yarn.resourcemanager.{key}{suffix}"));
            let found = self.get(&address).or(self.get(&host)).ok_or_else(|| {
                Problem::new(format!("Hadoop's configuration has neither `{host}` nor `{address}`"))
                    .hint("point HADOOP_CONF_DIR at a folder with the cluster's yarn-site.xml")
            })?;
            Ok(with_port(found, default_port))
        };
        suffixes.iter().map(address).collect()
    }
}

pub(crate) fn with_port(address: &str, port: u16) -> String {
    if host_of(address) == address { format!("{address}:{port}") } else { address.to_owned() }
}

pub(crate) fn host_of(address: &str) -> &str {
    address.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(address, |(host, _)| host)
}

#[derive(Default)]
struct Reader {
    values: BTreeMap<String, String>,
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
        parent.children().try_for_each(|node| match node.tag_name().name() {
            "configuration" => self.read_children(node, file, depth),
            "include" => self.include(node, file, depth),
            "property" => {
                self.add(node);
                Ok(())
            }
            _ => Ok(()),
        })
    }

    fn include(&mut self, node: Node<'_, '_>, file: &Path, depth: usize) -> Result<(), Problem> {
        if depth == MAX_INCLUDE_DEPTH {
            return Err(Problem::new(format!("{} includes itself", file.display())).hint("break the circle"));
        }
        let link = node.attribute("href").unwrap_or_default();
        let included = file.parent().unwrap_or(file).join(link.strip_prefix("file:").unwrap_or(link));
        match child(node, "fallback").filter(|_| !included.exists()) {
            Some(fallback) => self.read_children(fallback, file, depth),
            None => self.read(&included, depth + 1),
        }
    }

    fn add(&mut self, property: Node<'_, '_>) {
        let field = |name| {
            let texts = child(property, name).map(|node| node.children().filter(Node::is_text));
            let text = texts.map(|texts| texts.filter_map(|node| node.text()).collect::<String>());
            text.as_deref().or(property.attribute(name)).map(|text| text.trim().to_owned())
        };
        let (Some(name), Some(value)) = (field("name"), field("value")) else { return };
        if !self.finals.contains(&name) {
            self.finals.extend(field("final").filter(|text| text == "true").map(|_| name.clone()));
            self.values.insert(name, value);
        }
    }
}

fn child<'a, 'text>(parent: Node<'a, 'text>, name: &str) -> Option<Node<'a, 'text>> {
    parent.children().find(|node| node.tag_name().name() == name)
}

/// Innermost first. As in Hadoop, an unknown name ends the expansion and stays as it is.
fn expand(value: &str, properties: &BTreeMap<String, String>) -> String {
    let mut value = value.to_owned();
    for _ in 0..MAX_EXPANSIONS {
        let Some(end) = value.find("${").and_then(|first| Some(first + value[first..].find('}')?)) else {
            break;
        };
        let start = value[..end].rfind("${").unwrap_or_default();
        let Some(replacement) = look_up(&value[start + 2..end], properties) else { break };
        value.replace_range(start..=end, &replacement);
    }
    value
}

fn look_up(name: &str, properties: &BTreeMap<String, String>) -> Option<String> {
    let Some(variable) = name.strip_prefix("env.") else {
        return if name == "user.name" { whoami::username().ok() } else { properties.get(name).cloned() };
    };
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
