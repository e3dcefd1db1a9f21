//! Flink's older names for keys, and the options that a Flink job gets.

use std::time::Duration;

use indexmap::IndexMap;

use crate::options::{self, Declaration};
use crate::value::{OptionType, Size};

pub const RENAMED: [(&str, &Declaration); 8] = [
    ("execution.savepoint.ignore-unclaimed-state", &options::IGNORE_UNCLAIMED_STATE.0),
    ("execution.savepoint.path", &options::RESTORE_PATH.0),
    ("kubernetes.container.image", &options::TASK_IMAGE.0),
    ("kubernetes.jobmanager.cpu", &options::JOB_MANAGER_CPU.0),
    ("kubernetes.pod-template-file", &options::POD_TEMPLATE.0),
    ("kubernetes.service-account", &options::TASK_MANAGER_ACCOUNT.0),
    ("kubernetes.taskmanager.cpu", &options::TASK_MANAGER_CPU.0),
    ("yarn.ship-directories", &options::SHIP_FILES.0),
];

/// These choose a deployment, or name the client's files.
const WITHHELD: [&str; 11] = [
    "containerized.",
    "env.hadoop.conf.dir",
    "execution.attached",
    "execution.shutdown-on-attached-exit",
    "execution.target",
    "kubernetes.config.file",
    "kubernetes.context",
    "kubernetes.pod-template-file.",
    "security.kerberos.krb5-conf.path",
    "security.kerberos.login.",
    "yarn.",
];

/// Whether only Flink's own deployers read it, so that nobody does here.
pub fn is_for_deployment(key: &str) -> bool {
    let is_for_failover = key == "kubernetes.cluster-id";
    !is_for_failover
        && ["kubernetes.", "yarn.", "security.kerberos.krb5-conf."].iter().any(|it| key.starts_with(it))
}

pub fn for_flink<'a>(
    entries: impl Iterator<Item = (&'a str, &'a str, Option<&'a Declaration>)>,
) -> IndexMap<String, String> {
    let passed = entries.filter(|(key, ..)| WITHHELD.iter().all(|prefix| !key.starts_with(prefix)));
    passed
        .map(|(key, text, option)| {
            (key.to_owned(), respell(key, text, option).unwrap_or_else(|| text.to_owned()))
        })
        .collect()
}

/// Flink takes no fractions, and not Kubernetes' `1Gi`.
fn respell(key: &str, text: &str, option: Option<&Declaration>) -> Option<String> {
    let is_size = match option.map(|option| option.type_name) {
        Some(Duration::NAME) => return Some(format!("{} ms", Duration::parse(text)?.as_millis())),
        Some(name) => name == Size::NAME,
        None => {
            (key.contains("memory") || key.contains("size")) && (text.ends_with('i') || text.ends_with("iB"))
        }
    };
    Some(format!("{} b", Size::parse(text).filter(|_| is_size)?.0))
}
