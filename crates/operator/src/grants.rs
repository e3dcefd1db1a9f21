//! What the operator's installer lets the authors of resources use. All else is refused.

mod limits;
mod options;
mod pod;

use std::collections::HashMap;
use std::path::Path;

use glob::Pattern;
use launcher_config::yaml::{Document, Node};
use launcher_model::{Problem, text};
use launcher_target_kubernetes::PRIVATE_SUFFIX;
use reqwest::Url;

use self::limits::Limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grant {
    Images,
    ServiceAccounts,
    JobManagerAccounts,
    Secrets,
    ConfigMaps,
    VolumeClaims,
    MountPaths,
    Urls,
    Labels,
    Annotations,
    Tolerations,
    PriorityClasses,
    Schedulers,
    Queues,
    PodFields,
}

/// How one grant is written in the installer's file and in messages.
struct Definition {
    grant: Grant,
    key: &'static str,
    /// This completes "the operator does not grant …".
    subject: &'static str,
    /// These patterns hold if the installer gives none.
    defaults: &'static [&'static str],
}

impl Definition {
    const fn new(
        grant: Grant,
        key: &'static str,
        subject: &'static str,
        defaults: &'static [&'static str],
    ) -> Self {
        Self { grant, key, subject, defaults }
    }
}

static GRANTS: [Definition; 15] = [
    Definition::new(Grant::Images, "images", "the image", &["*"]),
    Definition::new(Grant::ServiceAccounts, "serviceAccounts", "the service account", &[]),
    Definition::new(Grant::JobManagerAccounts, "jobManagerAccounts", "the JobManager's account", &[]),
    Definition::new(Grant::Secrets, "secrets", "the Secret", &[]),
    Definition::new(Grant::ConfigMaps, "configMaps", "the ConfigMap", &[]),
    Definition::new(Grant::VolumeClaims, "volumeClaims", "the volume claim", &[]),
    Definition::new(Grant::MountPaths, "mountPaths", "a shared volume at", &["/data", "/data/*", "/mnt/*"]),
    Definition::new(Grant::Urls, "urls", "the address", &[]),
    Definition::new(Grant::Labels, "labels", "the label", &[]),
    Definition::new(Grant::Annotations, "annotations", "the annotation", &[]),
    Definition::new(Grant::Tolerations, "tolerations", "the toleration", &["*"]),
    Definition::new(Grant::PriorityClasses, "priorityClasses", "the priority class", &[]),
    Definition::new(Grant::Schedulers, "schedulers", "the scheduler", &[]),
    Definition::new(Grant::Queues, "queues", "the queue", &["*"]),
    Definition::new(Grant::PodFields, "podFields", "the pod field", &[]),
];
const NAMESPACES: &str = "namespaces";

const LIMITS: &str = "limits";

#[derive(Default)]
pub struct Grants {
    everywhere: Allowance,
    /// A namespace's list or limit replaces the general one of its kind.
    by_namespace: HashMap<String, Allowance>,
}

/// The grants of one namespace.
#[derive(Clone, Default)]
pub struct Allowance {
    lists: HashMap<Grant, Vec<String>>,
    pub limits: Limits,
}

impl Grants {
    /// Without a file, only the defaults hold.
    pub fn read(file: Option<&Path>) -> Result<Self, Problem> {
        match file {
            Some(file) => Self::parse(&Document::read(file)?),
            None => Ok(Self::default()),
        }
    }

    fn parse(document: &Document) -> Result<Self, Problem> {
        let mut grants = Self::default();
        for (key, node) in entries(&document.root())? {
            if key != NAMESPACES {
                grants.everywhere.add(key, &node)?;
                continue;
            }
            for (namespace, own) in entries(&node)? {
                let allowance = grants.by_namespace.entry(namespace.to_owned()).or_default();
                entries(&own)?.iter().try_for_each(|(key, node)| allowance.add(key, node))?;
            }
        }
        Ok(grants)
    }

    pub fn of(&self, namespace: &str) -> Allowance {
        let mut lists = HashMap::new();
        for definition in &GRANTS {
            lists.insert(
                definition.grant,
                definition.defaults.iter().map(|&pattern| pattern.to_owned()).collect(),
            );
        }
        let own = self.by_namespace.get(namespace).cloned().unwrap_or_default();
        lists.extend(self.everywhere.lists.clone());
        lists.extend(own.lists);
        Allowance { lists, limits: self.everywhere.limits.clone().overridden_by(&own.limits) }
    }
}

fn entries<'a>(node: &Node<'a>) -> Result<Vec<(&'a str, Node<'a>)>, Problem> {
    match node.as_map() {
        Some(entries) => Ok(entries.into_iter().collect()),
        None if node.is_null() => Ok(Vec::new()),
        None => Err(node.expected("a mapping").hint("write grants as in `secrets: [reports-*]`")),
    }
}

fn parse_list(key: &str, node: &Node<'_>) -> Result<(Grant, Vec<String>), Problem> {
    let Some(&Definition { grant, .. }) = GRANTS.iter().find(|definition| definition.key == key) else {
        let known = GRANTS.iter().map(|definition| definition.key).chain([LIMITS]);
        return Err(node.problem(format!("unknown grant `{key}`")).suggest(key, known));
    };
    let items = node
        .as_list()
        .ok_or_else(|| node.expected("a list").hint(format!("write `{key}: []` to grant none")))?;
    let patterns = items.iter().map(|item| parse_pattern(grant, item)).collect::<Result<_, _>>()?;
    Ok((grant, patterns))
}

fn parse_pattern(grant: Grant, item: &Node<'_>) -> Result<String, Problem> {
    if let Some(pattern) = item.as_text()
        && is_valid_pattern(grant, pattern)
    {
        return Ok(pattern.to_owned());
    }
    let hint = match grant {
        Grant::Urls => "give the start of an address, with its scheme",
        _ => "give a name, with `*` for any text",
    };
    Err(item.expected("a pattern").hint(hint))
}

fn is_valid_pattern(grant: Grant, pattern: &str) -> bool {
    if pattern == "*" {
        return true;
    }
    match grant {
        Grant::Urls => !pattern.contains('*') && Url::parse(pattern).is_ok_and(|url| url.origin().is_tuple()),
        _ => Pattern::new(pattern).is_ok(),
    }
}

fn matches_pattern(grant: Grant, pattern: &str, name: &str) -> bool {
    if pattern == "*" {
        return true;
    }
    if grant == Grant::Urls {
        return is_within(name, pattern);
    }
    let climbs = name.split('/').any(|part| part == "..");
    !climbs && Pattern::new(pattern).is_ok_and(|glob| glob.matches(name))
}

impl Allowance {
    fn add(&mut self, key: &str, node: &Node<'_>) -> Result<(), Problem> {
        if key == LIMITS {
            self.limits = Limits::parse(node)?;
        } else {
            self.lists.extend([parse_list(key, node)?]);
        }
        Ok(())
    }
    pub fn check(&self, grant: Grant, name: &str) -> Result<(), Problem> {
        // An author chooses a job's name, and with it could make these match any pattern.
        if matches!(grant, Grant::ServiceAccounts | Grant::Secrets) && name.ends_with(PRIVATE_SUFFIX) {
            let problem =
                Problem::new(format!("`{}` is named like a job's own credentials", text::head(name, 200)));
            return Err(problem.hint(format!("use a name that does not end in `{PRIVATE_SUFFIX}`")));
        }
        if self.lists[&grant].iter().any(|pattern| matches_pattern(grant, pattern, name)) {
            return Ok(());
        }
        let Definition { key, subject, .. } =
            GRANTS.iter().find(|definition| definition.grant == grant).expect("all are listed");
        let problem =
            Problem::new(format!("the operator does not grant {subject} `{}`", text::head(name, 200)));
        Err(problem
            .hint(format!("remove it, or ask the operator's installer to add it to the grant `{key}`")))
    }
}

/// Compares the origin and whole path segments, since a mere prefix would let `host` stand for `host.other`.
fn is_within(address: &str, granted: &str) -> bool {
    let Ok(address) = Url::parse(address) else { return false };
    let Ok(granted) = Url::parse(granted) else { return false };
    address.origin() == granted.origin() && Path::new(address.path()).starts_with(granted.path())
}

#[cfg(test)]
pub fn allowance(grants: &str) -> Allowance {
    let document = Document::parse(Path::new("grants.yaml"), grants.to_owned()).expect("YAML");
    Grants::parse(&document).expect("grants").of("team")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_s_list_replaces_the_general_one() {
        let allowance = allowance(
            "{secrets: [a], configMaps: [a-*], namespaces: {team: {secrets: [b]}, other: {images: []}}}",
        );
        let allows = |grant, name| allowance.check(grant, name).is_ok();
        assert!(
            allows(Grant::Secrets, "b")
                && allows(Grant::ConfigMaps, "a-1")
                && allows(Grant::Images, "any/one:1")
        );
        assert!(
            !allows(Grant::Secrets, "a")
                && !allows(Grant::ConfigMaps, "b")
                && !allows(Grant::VolumeClaims, "a")
        );
    }

    #[test]
    fn an_address_must_have_the_granted_origin_and_folder() {
        let allowance = allowance("urls: ['https://files.test/jobs']");
        let allows = |url| allowance.check(Grant::Urls, url).is_ok();
        assert!(allows("https://files.test/jobs/a.py?v=1") && allows("https://FILES.test:443/jobs"));
        for url in [
            "http://files.test/jobs/a",
            "https://files.test:8443/jobs/a",
            "https://files.test.other.test/jobs/a",
            "https://files.test@other.test/jobs/a",
            "https://files.test/jobs-private/a",
            "https://files.test/jobs/%2e%2e/private",
        ] {
            assert!(!allows(url), "{url}");
        }
    }

    #[test]
    fn a_mistake_in_the_grants_has_a_place_and_a_hint() {
        let problem = |text: &str| {
            let document = Document::parse(Path::new("g.yaml"), text.to_owned()).expect("YAML");
            Grants::parse(&document).err().expect("refused").to_reason()
        };
        assert!(problem("secret: [a]").ends_with("unknown grant `secret`; did you mean `secrets`?"));
        assert!(problem("images: []\nurls: [files.test]").starts_with("g.yaml:2:8"));
    }
}
