//! Translates between the launcher's options and Flink's: older names of keys, and the spelling of values.

use std::time::Duration;

use indexmap::IndexMap;
use launcher_config::options::{self, Declaration};
use launcher_config::value::{OptionType, Size};
use launcher_config::{Config, Origin};
use launcher_model::Problem;

const RENAMED: [(&str, &Declaration); 11] = [
    ("jobmanager.heap.size", &options::JOB_MANAGER_MEMORY.declaration),
    ("taskmanager.heap.size", &options::TASK_MANAGER_MEMORY.declaration),
    ("yarn.per-job-cluster.include-user-jar", &options::YARN_USER_JARS.declaration),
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
const WITHHELD: [&str; 12] = [
    "containerized.",
    "env.hadoop.conf.dir",
    "execution.application-mode",
    "execution.attached",
    "execution.shutdown-on-attached-exit",
    "execution.target",
    "kubernetes.config.file",
    "kubernetes.context",
    "kubernetes.pod-template-file.",
    "security.kerberos.krb5-conf.path",
    "security.kerberos.login.keytab",
    "yarn.",
];

/// Flink's keys start with these. Where the launcher has keys too, the prefix is longer, so that a typo shows.
const OWN_PREFIXES: &str = "akka. blob. classloader. cleanup-strategy client.retry-period cluster. compiler. dstl. env. \
    execution.batch-shuffle-mode execution.batch.adaptive. execution.buffer-timeout execution.checkpointing. \
    execution.job-listeners execution.runtime-mode execution.savepoint execution.sorted-inputs. fs. gs. \
    heartbeat.rpc-failure-threshold high-availability historyserver. io. job-result-store. jobmanager.adaptive- \
    jobmanager.archive. jobmanager.bind-host jobmanager.execution. jobmanager.heap. jobmanager.memory. \
    jobmanager.rpc. jobmanager.scheduler jobstore. kubernetes.cluster-id metrics.fetcher. metrics.internal. \
    metrics.latency. metrics.reporter metrics.scope. metrics.system-resource pekko. pipeline. process. python. \
    queryable-state. resourcemanager.job. resourcemanager.standalone. rest. restart-strategy s3. security. \
    slot.idle. slotmanager. sql-client. sql-gateway. state. table. task.cancellation.interval \
    taskmanager.bind-host taskmanager.cpu. taskmanager.data. taskmanager.debug. taskmanager.heap. taskmanager.host \
    taskmanager.memory. taskmanager.network. taskmanager.rpc. taskmanager.runtime. traces. web. zookeeper.";

/// Each of these lists further file systems for which a job needs tokens.
pub const FURTHER_FILE_SYSTEMS: [&str; 2] =
    ["security.kerberos.access.hadoopFileSystems", "yarn.security.kerberos.additionalFileSystems"];

/// This is where the nodes have a keytab that is not shipped.
pub const KEYTAB_ON_NODES: &str = "yarn.security.kerberos.localized-keytab-path";

pub fn is_own_key(key: &str) -> bool {
    let is_misspelled_size = key.contains(".memory.pro");
    let has_own_prefix = OWN_PREFIXES.split_whitespace().any(|prefix| key.starts_with(prefix));
    (has_own_prefix && !is_misspelled_size) || RENAMED.iter().any(|(old_name, _)| *old_name == key)
}

/// These are Flink's defaults on YARN.
pub fn defaults() -> Config {
    let mut config = Config::default();
    for (key, value) in [(options::YARN_TYPE.key, "Apache Flink"), (options::YARN_FAILURE_WINDOW.key, "10 s")]
    {
        config.set(key, value, Origin::Default).expect("the values suit their options");
    }
    config
}

/// Returns `None` if the key is not set.
pub fn flag(config: &IndexMap<String, String>, key: &str) -> Option<bool> {
    config.get(key).map(|value| value.trim().eq_ignore_ascii_case("true"))
}

/// Whether only Flink's own deployers read this key. The launcher replaces them, so the key has no effect.
pub fn is_for_deployment(key: &str) -> bool {
    let is_read_anyway =
        ["kubernetes.cluster-id", KEYTAB_ON_NODES].contains(&key) || FURTHER_FILE_SYSTEMS.contains(&key);
    !is_read_anyway && options::TARGET_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

/// Gives the keys of one layer their new names. If the layer has both names, the new one wins.
/// Only Flink jobs accept the older names.
pub fn rename_old_keys(layer: &mut Config) -> Result<(), Problem> {
    for (old_name, option) in RENAMED {
        let Some(setting) = layer.take(old_name) else { continue };
        if !layer.is_set(option) {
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
            (key.to_owned(), respell(key, text, option).unwrap_or_else(|| text.to_owned()))
        })
        .collect()
}

/// Rewrites a duration or a size, since Flink accepts neither fractions nor Kubernetes' units such as `1Gi`.
/// Also takes the quotes off a JVM's flags, as Flink's scripts do. Returns `None` for any other value.
fn respell(key: &str, text: &str, option: Option<&Declaration>) -> Option<String> {
    if is_for_java(key) {
        return text.strip_prefix('"')?.strip_suffix('"').map(str::to_owned);
    }
    let is_size = match option.map(|option| option.type_name) {
        // Before Flink 1.20 several of these options are plain numbers, and every version takes those as milliseconds.
        Some(Duration::NAME) => return Some(Duration::parse(text)?.as_millis().to_string()),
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

pub fn is_for_java(key: &str) -> bool {
    key.starts_with("env.java.opts") || key.starts_with("env.java.default-opts")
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
            "heartbeat.timeout=90000",
            "taskmanager.memory.managed.size=1073741824 b",
            "pipeline.name=1Gi",
            "pipeline.classpaths='a;b';c",
            "execution.state-recovery.path=/s",
        ];
        assert_eq!(passed, expected);
        assert_eq!(config.warnings_where(is_for_deployment).len(), 1);
    }

    #[test]
    fn values_that_mean_none_reach_flink_and_leave_the_launcher_its_defaults() {
        let text = "task.cancellation.timeout: 0
        taskmanager.registration.timeout: Inf
        parallelism.default: -1
        kubernetes.taskmanager.cpu: -1.0
        yarn.tags: \"\"
        yarn.application-attempt-failures-validity-interval: -1
        env.java.opts.jobmanager: \"-Da=1 -Db=2\"";
        let mut config = defaults();
        config.merge_legacy("flink-conf.yaml".as_ref(), text).unwrap();
        rename_old_keys(&mut config).unwrap();
        let passed = for_flink(&config);
        let keys =
            ["task.cancellation.timeout", "taskmanager.registration.timeout", "env.java.opts.jobmanager"];
        assert_eq!(keys.map(|key| &passed[key]), ["0", "Inf", "-Da=1 -Db=2"]);
        assert_eq!(config.get(&options::KILL_GRACE), Duration::from_secs(5));
        assert_eq!(config.get(&options::PARALLELISM).0, 1);
        assert_eq!(config.find(&options::YARN_TAGS), None);
        assert_eq!(config.find(&options::YARN_FAILURE_WINDOW), None);
        assert!(!config.is_set(&options::TASK_MANAGER_CPU));
    }
}
