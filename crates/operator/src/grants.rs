//! What the operator's installer lets the authors of resources use. All else is refused.

mod options;
mod pod;

use std::collections::HashMap;
use std::path::Path;

use glob::Pattern;
use launcher_config::yaml::{Document, Node};
use launcher_model::{Problem, text};
use launcher_target_kubernetes::PRIVATE_SUFFIX;
use reqwest::Url;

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
    PodFields,
}

/// Each grant's key, what it is about, and its patterns if the installer gives none.
const GRANTS: [(Grant, &str, &str, &[&str]); 14] = [
    (Grant::Images, "images", "the image", &["*"]),
    (Grant::ServiceAccounts, "serviceAccounts", "the service account", &[]),
    (Grant::JobManagerAccounts, "jobManagerAccounts", "the JobManager's account", &[]),
    (Grant::Secrets, "secrets", "the Secret", &[]),
    (Grant::ConfigMaps, "configMaps", "the ConfigMap", &[]),
    (Grant::VolumeClaims, "volumeClaims", "the volume claim", &[]),
    (Grant::MountPaths, "mountPaths", "a shared volume at", &["/data", "/data/*", "/mnt/*"]),
    (Grant::Urls, "urls", "the address", &[]),
    (Grant::Labels, "labels", "the label", &[]),
    (Grant::Annotations, "annotations", "the annotation", &[]),
    (Grant::Tolerations, "tolerations", "the toleration", &["*"]),
    (Grant::PriorityClasses, "priorityClasses", "the priority class", &[]),
    (Grant::Schedulers, "schedulers", "the scheduler", &[]),
    (Grant::PodFields, "podFields", "the pod field", &[]),
];
const NAMESPACES: &str = "namespaces";

type Lists = HashMap<Grant, Vec<String>>;

#[derive(Default)]
pub struct Grants {
    everywhere: Lists,
    /// A namespace's list replaces the general one of its kind.
    by_namespace: HashMap<String, Lists>,
}

/// The grants of one namespace.
#[derive(Clone)]
pub struct Allowance(Lists);

impl Grants {
    pub fn read(file: &Path) -> Result<Self, Problem> {
        Self::parse(&Document::read(file)?)
    }

    fn parse(document: &Document) -> Result<Self, Problem> {
        let mut grants = Self::default();
        for (key, node) in entries(&document.root())? {
            if key != NAMESPACES {
                grants.everywhere.extend([list(key, &node)?]);
                continue;
            }
            for (namespace, lists) in entries(&node)? {
                let lists =
                    entries(&lists)?.iter().map(|(key, node)| list(key, node)).collect::<Result<_, _>>()?;
                grants.by_namespace.insert(namespace.to_owned(), lists);
            }
        }
        Ok(grants)
    }

    pub fn of(&self, namespace: &str) -> Allowance {
        let default = |(grant, .., patterns): (Grant, &str, &str, &[&str])| {
            (grant, patterns.iter().map(|&it| it.to_owned()).collect())
        };
        let mut lists = Lists::from(GRANTS.map(default));
        lists.extend(self.everywhere.clone());
        lists.extend(self.by_namespace.get(namespace).cloned().unwrap_or_default());
        Allowance(lists)
    }
}

fn entries<'a>(node: &Node<'a>) -> Result<Vec<(&'a str, Node<'a>)>, Problem> {
    match node.as_map() {
        Some(entries) => Ok(entries.into_iter().collect()),
        None if node.is_null() => Ok(Vec::new()),
        None => Err(node.expected("a mapping").hint("write grants as in `secrets: [reports-*]`")),
    }
}

fn list(key: &str, node: &Node<'_>) -> Result<(Grant, Vec<String>), Problem> {
    let unknown =
        || node.problem(format!("unknown grant `{key}`")).suggest(key, GRANTS.map(|(_, key, ..)| key));
    let (grant, ..) = GRANTS.into_iter().find(|&(_, known, ..)| known == key).ok_or_else(unknown)?;
    let pattern = |item: &Node<'_>| {
        let (pattern, is_url) = (item.as_text(), grant == Grant::Urls);
        let is_valid = |&pattern: &&str| match pattern {
            "*" => true,
            _ if is_url => {
                !pattern.contains('*') && Url::parse(pattern).is_ok_and(|url| url.origin().is_tuple())
            }
            _ => Pattern::new(pattern).is_ok(),
        };
        let hint = if is_url {
            "give the start of an address, with its scheme"
        } else {
            "give a name, with `*` for any text"
        };
        pattern.filter(is_valid).map(str::to_owned).ok_or_else(|| item.expected("a pattern").hint(hint))
    };
    let items = node
        .as_list()
        .ok_or_else(|| node.expected("a list").hint(format!("write `{key}: []` to grant none")))?;
    Ok((grant, items.iter().map(pattern).collect::<Result<_, _>>()?))
}

impl Allowance {
    pub fn check(&self, grant: Grant, name: &str) -> Result<(), Problem> {
        // An author chooses a job's name, and with it could make these match any pattern.
        if matches!(grant, Grant::ServiceAccounts | Grant::Secrets) && name.ends_with(PRIVATE_SUFFIX) {
            let problem =
                Problem::new(format!("`{}` is named like a job's own credentials", text::head(name, 200)));
            return Err(problem.hint(format!("use a name that does not end in `{PRIVATE_SUFFIX}`")));
        }
        let matches = |pattern: &String| match grant {
            _ if pattern == "*" => true,
            Grant::Urls => is_within(name, pattern).unwrap_or(false),
            _ => {
                !name.split('/').any(|part| part == "..")
                    && Pattern::new(pattern).is_ok_and(|it| it.matches(name))
            }
        };
        if self.0[&grant].iter().any(matches) {
            return Ok(());
        }
        let (_, key, what, _) =
            GRANTS.into_iter().find(|&(known, ..)| known == grant).expect("all are listed");
        let problem = Problem::new(format!("the operator does not grant {what} `{}`", text::head(name, 200)));
        Err(problem
            .hint(format!("remove it, or ask the operator's installer to add it to the grant `{key}`")))
    }
}

/// By origin and whole path segments, since a mere prefix would let `host` stand for `host.other`.
fn is_within(address: &str, granted: &str) -> Option<bool> {
    let (address, granted) = (Url::parse(address).ok()?, Url::parse(granted).ok()?);
    Some(address.origin() == granted.origin() && Path::new(address.path()).starts_with(granted.path()))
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
