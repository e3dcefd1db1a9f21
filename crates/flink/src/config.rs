//! Translates between the launcher's options and Flink's: older names of keys, and the spelling of values.

use std::time::Duration;

use indexmap::IndexMap;
use launcher_config::Config;
use launcher_config::options::{self, Declaration};
use launcher_config::value::{OptionType, Size};
use launcher_model::Problem;

const RENAMED: [(&str, &Declaration); 8] = [
    ("execution.savepoint.ignore-unclaimed-state", &options::IGNORE_UNCLAIMED_STATE.declaration),
    ("execution.savepoint.path", &options::RESTORE_PATH.declaration),
    ("kubernetes.container.image", &options::TASK_IMAGE.declaration),
    ("kubernetes.jobmanager.cpu", &options::JOB_MANAGER_CPU.declaration),
    ("kubernetes.pod-template-file", &options::POD_TEMPLATE.declaration),
    ("kubernetes.service-account", &options::TASK_MANAGER_ACCOUNT.declaration),
    ("kubernetes.taskmanager.cpu", &options::TASK_MANAGER_CPU.declaration),
    ("yarn.ship-directories", &options::SHIP_FILES.declaration),
];

/// Flink's processes get no keys with these prefixes, which choose a deployment or name the client's files.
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

/// Whether only Flink's own deployers read this key. The launcher replaces them, so the key has no effect.
pub fn is_for_deployment(key: &str) -> bool {
    let is_for_failover = key == "kubernetes.cluster-id";
    !is_for_failover
        && ["kubernetes.", "yarn.", "security.kerberos.krb5-conf."]
            .iter()
            .any(|prefix| key.starts_with(prefix))
}

/// Gives the keys of one layer their new names. If the layer has both names, the new one wins.
/// Only Flink jobs accept the older names.
pub fn rename_old_keys(layer: &mut Config) -> Result<(), Problem> {
    for (old_name, option) in RENAMED {
        let Some(setting) = layer.take(old_name) else { continue };
        // Flink takes -1 cores to mean the default.
        if !layer.is_set(option) && setting.text != "-1" {
            layer.set(option.key, &setting.text, setting.origin)?;
        }
    }
    Ok(())
}

/// Returns the options that Flink's processes get, in Flink's spelling.
pub fn for_flink(config: &Config) -> IndexMap<String, String> {
    let passed = config.settings().filter(|(key, ..)| WITHHELD.iter().all(|prefix| !key.starts_with(prefix)));
    passed
        .map(|(key, text, option)| {
            (key.to_owned(), normalize_arguments(key, text, option).unwrap_or_else(|| text.to_owned()))
        })
        .collect()
}

/// Rewrites a duration or a size, since Flink accepts neither fractions nor Kubernetes' units such as `1Gi`.
/// Returns `None` for any other value.
fn normalize_arguments(key: &str, text: &str, option: Option<&Declaration>) -> Option<String> {
    let is_size = match option.map(|option| option.type_name) {
        Some(Duration::NAME) => return Some(format!("{} ms", Duration::parse(text)?.as_millis())),
        Some(name) => name == Size::NAME,
        None => {
            (key.contains("memory") || key.contains("size")) && (text.ends_with('i') || text.ends_with("iB"))
        }
    };
    if !is_size {
        return None;
    }
    Some(format!("{} b", Size::parse(text)?.0))
}

#[cfg(test)]
mod tests {
    use launcher_config::Config;

    use super::*;

    #[test]
    fn flink_gets_its_own_keys_in_its_own_spelling() {
        let text = "
        kubernetes.container.image.ref: new
        kubernetes.container.image: old
        execution.savepoint.path: /s
        execution.target: local
        heartbeat.timeout: 1.5 min
        taskmanager.memory.managed.size: 1Gi
        pipeline: {name: 1Gi, classpaths: ['a;b', c]}
        yarn.provided.lib.dirs: x";
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("config.yaml"), text).unwrap();
        let mut config = Config::load(Some(directory.path())).unwrap();
        rename_old_keys(&mut config).unwrap();
        let passed: Vec<_> = for_flink(&config).iter().map(|(key, value)| format!("{key}={value}")).collect();
        let expected = [
            "kubernetes.container.image.ref=new",
            "heartbeat.timeout=90000 ms",
            "taskmanager.memory.managed.size=1073741824 b",
            "pipeline.name=1Gi",
            "pipeline.classpaths='a;b';c",
            "execution.state-recovery.path=/s",
        ];
        assert_eq!(passed, expected);
        assert_eq!(config.warnings_where(is_for_deployment).len(), 1);
    }
}
