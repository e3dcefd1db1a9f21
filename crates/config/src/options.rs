//! Every option, declared once. `docs/configuration.md` is checked against this list.

use std::marker::PhantomData;
use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use crate::value::{Cores, Count, Image, LogFormat, Memory, OptionType, Override, Pairs, Ports, Size};

#[derive(Debug)]
pub struct Declaration {
    pub key: &'static str,
    pub default: Option<&'static str>,
    pub help: &'static str,
    pub type_name: &'static str,
    pub expected: &'static str,
    pub accepts: fn(&str) -> bool,
}

/// An option that always has a value.
pub struct Defaulted<T> {
    pub declaration: Declaration,
    value_type: PhantomData<T>,
}

/// An option that may be unset.
pub struct Optional<T> {
    pub declaration: Declaration,
    value_type: PhantomData<T>,
}

impl<T> Deref for Defaulted<T> {
    type Target = Declaration;

    fn deref(&self) -> &Declaration {
        &self.declaration
    }
}

impl<T> Deref for Optional<T> {
    type Target = Declaration;

    fn deref(&self) -> &Declaration {
        &self.declaration
    }
}

const fn declare<T: OptionType>(
    key: &'static str,
    default: Option<&'static str>,
    help: &'static str,
) -> Declaration {
    let accepts = |text: &str| T::parse(text).is_some();
    Declaration { key, default, help, type_name: T::NAME, expected: T::EXPECTED, accepts }
}

impl Declaration {
    /// Whether Flink takes this text for "none" or "the default". The launcher then takes the option as unset.
    pub fn is_unset_by(&self, text: &str) -> bool {
        let spellings: [(&Self, &[&str]); 9] = [
            (&PARALLELISM, &["-1"]),
            (&ORPHAN_TIMEOUT, &["inf"]),
            (&KILL_GRACE, &ZEROS),
            (&SPECULATION_LOWER_BOUND, &ZEROS),
            (&JOB_MANAGER_CPU, &["-1", "-1.0"]),
            (&TASK_MANAGER_CPU, &["-1", "-1.0"]),
            (&YARN_TAGS, &["", "\"\""]),
            (&YARN_LABEL, &["", "\"\""]),
            (&YARN_FAILURE_WINDOW, &["-1"]),
        ];
        let Some((_, words)) = spellings.iter().find(|(option, _)| option.key == self.key) else {
            return false;
        };
        words.contains(&text.replace(' ', "").to_lowercase().as_str())
    }
}

const ZEROS: [&str; 4] = ["0", "0ms", "0s", "0min"];

/// An option that starts with one of these applies to one target only.
pub const TARGET_PREFIXES: [&str; 2] = ["kubernetes.", "yarn."];

macro_rules! options {
    ($($name:ident: $type:ty = $key:literal $(or $default:literal)?, $help:literal;)*) => {
        $(options!(@one $name, $type, $key, $help $(, $default)?);)*
        pub static ALL: &[&Declaration] = &[$(&$name.declaration),*];
    };
    (@one $name:ident, $type:ty, $key:literal, $help:literal) => {
        #[doc = $help]
        pub static $name: Optional<$type> = Optional { declaration: declare::<$type>($key, None, $help), value_type: PhantomData };
    };
    (@one $name:ident, $type:ty, $key:literal, $help:literal, $default:literal) => {
        #[doc = $help]
        pub static $name: Defaulted<$type> = Defaulted { declaration: declare::<$type>($key, Some($default), $help), value_type: PhantomData };
    };
}

options! {
    TARGET: String = "execution.target" or "local",
        "Where the job runs: `local`, `k8s-per-job` or `yarn-per-job`. Flag: `-t`.";
    ATTACHED: bool = "execution.attached" or "true",
        "Whether `run` waits for the job. Flag: `-d` turns it off.";
    SHUTDOWN_ON_ATTACHED_EXIT: bool = "execution.shutdown-on-attached-exit" or "false",
        "Whether interrupting an attached `run` cancels the job on any target. Flag: `-sae`.";
    PARALLELISM: Count = "parallelism.default" or "1",
        "Tasks of a stage that nothing else decides. If it is set, it also replaces the `auto` that programs' shuffles and stages with no `run` have by default. Flag: `-p`.";
    SPLIT_SIZE: Size = "read.split-size" or "16 MiB",
        "The most input per task, for a `read` stage without `parallelism`. Unless it is set, a stage that sizes itself takes up to 128 MiB.";
    SHIP_LIMIT: Size = "ship.max-size" or "1 GiB",
        "The most that a job ships to its TaskManagers, before compression.";
    OVERWRITE: bool = "output.overwrite" or "false",
        "Whether a job may replace existing output.";
    CHECKPOINT_DIR: PathBuf = "checkpoint.dir",
        "A folder or URL where finished tasks keep their output, for `run --resume`.";
    KEEP_CHECKPOINTS: bool = "checkpoint.keep" or "false",
        "Whether a job that succeeds leaves its checkpoints too.";
    RETENTION: Duration = "job.retention" or "7 d",
        "How long the status of an ended job stays.";
    HISTORY_DIR: PathBuf = "history.dir",
        "A folder or URL where the job's status, task details and log outlast `job.retention`. `status`, `logs` and `ui` read it.";
    METRICS_PORTS: Ports = "metrics.port",
        "Where the JobManager serves Prometheus metrics, as `9249` or `9250-9260`. Unset: nowhere.";
    LOG_FORMAT: LogFormat = "log.format" or "text",
        "How JobManagers and TaskManagers log: `text` or `json`.";
    JOB_TIMEOUT: Duration = "job.timeout",
        "Fails a job that has not ended this long after its submission.";
    SETUP_TIMEOUT: Duration = "setup.timeout" or "30 min",
        "A limit for one run of the job's `setup`, and for a Python or Rust worker to get ready for tasks.";
    CLIENT_TIMEOUT: Duration = "client.timeout" or "1 min",
        "How long a client waits for a silent cluster, and a job for a silent client.";
    START_TIMEOUT: Duration = "slot.request.timeout" or "5 min",
        "Fails a job that waits this long for its JobManager to start, or with no TaskManager. Unless it is set, a queued job may wait 12 h.";
    SINGLE_JOB: bool = "program.single-job" or "false",
        "Whether a program's second job is refused.";
    SILENCE_STDOUT: bool = "program.silence-stdout" or "false",
        "Whether what a program's `main` prints on the client is dropped. What its jobs print is not.";
    WORKER_FILE: PathBuf = "program.worker-file",
        "Another build of the program, for TaskManagers on another platform than the client's.";
    APPLICATION_MODE: bool = "execution.application-mode",
        "Whether a Flink job's `main` may execute several jobs, which then have ids of their own. Unset: with `run-application` and the `*-application` targets.";
    RESTORE_PATH: String = "execution.state-recovery.path",
        "The savepoint from which a Flink job starts. Flag: `-s`.";
    IGNORE_UNCLAIMED_STATE: bool = "execution.state-recovery.ignore-unclaimed-state" or "false",
        "Whether it skips state that it has no use for. Flag: `-n`.";

    JOB_MANAGER_MEMORY: Memory = "jobmanager.memory.process.size" or "512 MiB",
        "The JobManager's memory limit on a cluster.";
    JOB_MANAGER_DISK: Size = "jobmanager.disk.size",
        "The JobManager's disk limit on Kubernetes, for shipped files and the printed result.";
    JOB_MANAGER_RESTARTS: u32 = "jobmanager.max-restarts" or "6",
        "How often a lost JobManager is replaced. An eviction does not count.";
    TASK_MANAGERS: Count = "taskmanager.count",
        "The most TaskManagers at once, of all kinds. Unset: as many as [suit the job](sizing.md#taskmanagers-and-slots).";
    GROWTH_LIMIT: Count = "taskmanager.auto.max-count" or "32",
        "How far a job on a cluster grows while its tasks keep waiting, if `taskmanager.count` is unset.";
    SLOTS: Count = "taskmanager.numberOfTaskSlots" or "1",
        "Tasks that one TaskManager runs at once. Unless it is set, a local job may put the slots of up to 8 cores in one TaskManager.";
    TASK_MANAGER_MEMORY: Memory = "taskmanager.memory.process.size" or "1 GiB",
        "Memory of a TaskManager with its tasks. A cluster enforces it, and so does a local job if it is set. It also sizes the shuffle's buffers.";
    TASK_MANAGER_DISK: Size = "taskmanager.disk.size",
        "A TaskManager's disk limit on Kubernetes, for shipped files, shuffle data and working directories.";
    TASK_MANAGER_ENV: Pairs = "containerized.taskmanager.env" or "",
        "Variables for TaskManagers and their tasks: `containerized.taskmanager.env.NAME: value`. The JobManager gets those for stores too.";
    JOB_MANAGER_ENV: Pairs = "containerized.master.env" or "",
        "Variables for the JobManager, such as `LAUNCHER_LOG: debug`.";
    IDLE_TIMEOUT: Duration = "resourcemanager.taskmanager-timeout" or "30 s",
        "Releases a TaskManager that is idle this long and holds nothing needed.";
    ORPHAN_TIMEOUT: Duration = "taskmanager.registration.timeout" or "5 min",
        "How long TaskManagers, and a job on Kubernetes, outlive a JobManager that has no successor.";
    HEARTBEAT_INTERVAL: Duration = "heartbeat.interval" or "2 s",
        "How often a TaskManager reports.";
    HEARTBEAT_TIMEOUT: Duration = "heartbeat.timeout" or "30 s",
        "A TaskManager that is silent this long is lost. Unless it is set, it is at least three intervals.";
    KILL_GRACE: Duration = "task.cancellation.timeout" or "5 s",
        "The time between SIGTERM and SIGKILL when a task is stopped.";
    BACKGROUND_TIMEOUT: Duration = "task.background.timeout" or "1 min",
        "How long a task's output may still be written by a background process after its command has exited. Then the job fails.";

    CONSECUTIVE_STAGE_ATTEMPTS: Count = "stage.max-consecutive-attempts" or "4",
        "Fails the job when this many attempts of a stage in a row cannot fetch their input.";
    STAGE_ATTEMPTS: Count = "stage.max-attempts" or "50",
        "The most attempts of one stage, whatever their cause.";
    SPECULATION: bool = "execution.batch.speculative.enabled" or "false",
        "Whether a slow task gets a second attempt on another TaskManager.";
    SPECULATION_RATIO: f64 = "slow-task-detector.execution-time.baseline-ratio" or "0.75",
        "The share of a stage's tasks that must finish before any counts as slow.";
    SPECULATION_MULTIPLIER: f64 = "slow-task-detector.execution-time.baseline-multiplier" or "1.5",
        "A task is slow after this many times the median task's duration.";
    SPECULATION_LOWER_BOUND: Duration = "slow-task-detector.execution-time.baseline-lower-bound" or "1 s",
        "No task is slow before this time.";

    LOCAL_SECRETS: PathBuf = "local.secrets.dir",
        "The `local` target's secrets, as files `NAME/KEY`. Unset: `launcher/secrets` in the XDG configuration directory.";

    KUBE_CONFIG: PathBuf = "kubernetes.config.file",
        "The kubeconfig. Unset: `$KUBECONFIG`, then `~/.kube/config`, then the pod's service account. Flag: `--kubeconfig`.";
    KUBE_CONTEXT: String = "kubernetes.context",
        "The kubeconfig's context. Unset: its current one. Flag: `--context`.";
    KUBE_NAMESPACE: String = "kubernetes.namespace",
        "Where the job's objects go. Unset: the context's namespace. Flag: `--namespace`.";
    QUEUE: String = "kubernetes.queue",
        "The Kueue queue in which the job waits. Unset: the namespace's default queue, if it has one.";
    LAUNCHER_IMAGE: Image = "kubernetes.launcher.image.ref",
        "An image that has this version of `launcher` on its path. Unset: the client uploads its own.";
    BASE_IMAGE: Image = "kubernetes.launcher.base-image" or "debian:stable-slim",
        "The stock image that an uploaded launcher runs in, such as a mirror's Debian or BusyBox.";
    TASK_IMAGE: Image = "kubernetes.container.image.ref",
        "The image that tasks run in: any Linux image. Unset: the JobManager's.";
    KEEP_ENTRYPOINT: bool = "kubernetes.container.image.keep-entrypoint" or "false",
        "Whether TaskManagers start through their image's entry point, which must `exec` its arguments.";
    PULL_POLICY: String = "kubernetes.container.image.pull-policy" or "IfNotPresent",
        "`IfNotPresent`, `Always` or `Never`.";
    PULL_SECRETS: Vec<String> = "kubernetes.container.image.pull-secrets" or "",
        "Secrets with which to pull the images.";
    JOB_MANAGER_ACCOUNT: String = "kubernetes.jobmanager.service-account",
        "The JobManager's service account. Unset: one is made for the job.";
    TASK_MANAGER_ACCOUNT: String = "kubernetes.taskmanager.service-account",
        "A service account whose token tasks get. Unset: they get none.";
    JOB_MANAGER_CPU: Cores = "kubernetes.jobmanager.cpu.amount" or "0.1",
        "Cores that the JobManager requests.";
    TASK_MANAGER_CPU: Cores = "kubernetes.taskmanager.cpu.amount",
        "Cores that a TaskManager requests. Unset: 0.5 per slot.";
    JOB_MANAGER_CPU_FACTOR: f64 = "kubernetes.jobmanager.cpu.limit-factor",
        "The JobManager's CPU limit, as a multiple of its request. Unset: none, unless the namespace needs one.";
    TASK_MANAGER_CPU_FACTOR: f64 = "kubernetes.taskmanager.cpu.limit-factor",
        "A TaskManager's CPU limit, as a multiple of its request. Unset: none, unless the namespace needs one.";
    JOB_MANAGER_MEMORY_FACTOR: f64 = "kubernetes.jobmanager.memory.limit-factor",
        "The JobManager's memory limit, as a multiple of its request. Unset: 1.";
    TASK_MANAGER_MEMORY_FACTOR: f64 = "kubernetes.taskmanager.memory.limit-factor",
        "A TaskManager's memory limit, as a multiple of its request. Unset: 1.";
    GPUS: u32 = "external-resource.gpu.amount",
        "GPUs of each TaskManager. For one stage alone, use its `resources`.";
    GPU_RESOURCE: String = "external-resource.gpu.kubernetes.config-key" or "nvidia.com/gpu",
        "Kubernetes' name for GPUs.";
    LABELS: Pairs = "kubernetes.labels" or "",
        "Labels of all of the job's objects.";
    ANNOTATIONS: Pairs = "kubernetes.annotations" or "",
        "Annotations of all of the job's objects.";
    JOB_MANAGER_LABELS: Pairs = "kubernetes.jobmanager.labels" or "",
        "Labels of the JobManager's pod.";
    TASK_MANAGER_LABELS: Pairs = "kubernetes.taskmanager.labels" or "",
        "Labels of TaskManagers' pods.";
    JOB_MANAGER_ANNOTATIONS: Pairs = "kubernetes.jobmanager.annotations" or "",
        "Annotations of the JobManager's pod.";
    TASK_MANAGER_ANNOTATIONS: Pairs = "kubernetes.taskmanager.annotations" or "",
        "Annotations of TaskManagers' pods.";
    JOB_MANAGER_NODES: Pairs = "kubernetes.jobmanager.node-selector" or "",
        "Labels that the JobManager's node must have.";
    TASK_MANAGER_NODES: Pairs = "kubernetes.taskmanager.node-selector" or "",
        "Labels that a TaskManager's node must have.";
    JOB_MANAGER_TOLERATIONS: Vec<Pairs> = "kubernetes.jobmanager.tolerations" or "",
        "The JobManager's tolerations: `key:batch,operator:Exists,effect:NoSchedule`.";
    TASK_MANAGER_TOLERATIONS: Vec<Pairs> = "kubernetes.taskmanager.tolerations" or "",
        "TaskManagers' tolerations.";
    PRIORITY_CLASS: String = "kubernetes.priority-class-name",
        "The priority class of all pods.";
    SCHEDULER: String = "kubernetes.scheduler-name",
        "The scheduler of all pods.";
    VOLUME_CLAIMS: Pairs = "kubernetes.volume-claims" or "",
        "PersistentVolumeClaims that all pods mount, as `name:/path`. Jobs can read and write there.";
    SECRET_MOUNTS: Pairs = "kubernetes.secrets" or "",
        "Secrets that TaskManagers mount, as `name:/path`.";
    SECRET_VARIABLES: Vec<Pairs> = "kubernetes.env.secretKeyRef" or "",
        "TaskManagers' variables from Secrets: `env:NAME,secret:name,key:key`. The JobManager gets those for stores too.";
    OWNERS: Vec<Pairs> = "kubernetes.jobmanager.owner.reference" or "",
        "Objects whose deletion removes the job: `apiVersion:v1,kind:Pod,name:name,uid:uid`.";
    POD_TEMPLATE: PathBuf = "kubernetes.pod-template-file.default",
        "A pod from which both kinds start, for volumes, tolerations and the like.";
    JOB_MANAGER_TEMPLATE: PathBuf = "kubernetes.pod-template-file.jobmanager",
        "Replaces the default template for the JobManager.";
    TASK_MANAGER_TEMPLATE: PathBuf = "kubernetes.pod-template-file.taskmanager",
        "Replaces the default template for TaskManagers.";

    HADOOP_CONF_DIR: PathBuf = "env.hadoop.conf.dir",
        "The folder with Hadoop's `*-site.xml`. Unset: `$HADOOP_CONF_DIR`, then `$YARN_CONF_DIR`, then `$HADOOP_HOME/etc/hadoop`.";
    HADOOP_PROPERTIES: Pairs = "flink.hadoop" or "",
        "On YARN, `flink.hadoop.KEY: value` overrides Hadoop's `KEY`.";
    YARN_PROPERTIES: Pairs = "flink.yarn" or "",
        "On YARN, `flink.yarn.KEY: value` overrides Hadoop's `yarn.KEY`.";
    KEYTAB: PathBuf = "security.kerberos.login.keytab",
        "The client's keytab on a YARN cluster with Kerberos, which a Flink job gets too. Unset: the ticket from `kinit`.";
    PRINCIPAL: String = "security.kerberos.login.principal",
        "The keytab's principal.";
    KRB5_CONF: PathBuf = "security.kerberos.krb5-conf.path", "The `krb5.conf` that a Flink job's processes get.";
    SHIP_FILES: Vec<String> = "yarn.ship-files" or "",
        "Files and folders to ship on any target, each under its own name. If it is set in the configuration file, only Flink jobs take it. Flag: `-yt`.";
    YARN_APPLICATION: String = "yarn.application.id",
        "Accepted by `cancel` and `stop`, for Flink's scripts. `run` refuses it.";
    YARN_QUEUE: String = "yarn.application.queue",
        "The application's queue. Unset: the cluster chooses.";
    YARN_NAME: String = "yarn.application.name",
        "The application's name. Unset: the job's id.";
    YARN_TYPE: String = "yarn.application.type" or "launcher",
        "The application's type. For a Flink job it defaults to `Apache Flink`.";
    YARN_USER_JARS: String = "yarn.classpath.include-user-jar" or "ORDER",
        "Where a Flink job's jars are on the system class path: `ORDER` (by name), `FIRST`, `LAST` or `DISABLED`.";
    YARN_VIEWERS: String = "yarn.view.acls",
        "With Kerberos, the other users who may see Flink's page through YARN's proxy, separated by commas, or `*`.";
    YARN_SHIPS_KEYTAB: bool = "yarn.security.kerberos.ship-local-keytab" or "true",
        "Whether a Flink job takes the keytab with it, and so can outlive its delegation tokens.";
    YARN_TAGS: String = "yarn.tags",
        "The application's tags, separated by commas.";
    YARN_PRIORITY: Override = "yarn.application.priority" or "-1",
        "The application's priority in its queue; higher comes first. -1: the queue's default.";
    YARN_LABEL: String = "yarn.application.node-label",
        "The label of the nodes that the job runs on.";
    YARN_TASK_MANAGER_LABEL: String = "yarn.taskmanager.node-label",
        "Replaces that label for TaskManagers.";
    YARN_MASTER_CORES: Count = "yarn.appmaster.vcores" or "1",
        "The JobManager's virtual cores.";
    YARN_CORES: Override = "yarn.containers.vcores" or "-1",
        "A TaskManager's virtual cores. -1: one per slot.";
    YARN_GPU_RESOURCE: String = "external-resource.gpu.yarn.config-key" or "yarn.io/gpu",
        "YARN's name for GPUs.";
    YARN_ATTEMPTS: Count = "yarn.application-attempts",
        "The most JobManagers of one job, within the cluster's own limit. Unset: `jobmanager.max-restarts` + 1.";
    YARN_FAILURE_WINDOW: Duration = "yarn.application-attempt-failures-validity-interval",
        "A lost JobManager counts against those attempts only for this long. -1 or unset: for ever. For a Flink job it defaults to 10 s.";
    YARN_MASTER_PORTS: Ports = "yarn.application-master.port" or "0",
        "Where the JobManager listens for its client, and Flink's for its TaskManagers, as `50100-50200`. 0: any free port.";
    YARN_STAGING: String = "yarn.staging-directory",
        "Jobs' files and status go to `USER/.launcher` in this folder on HDFS. Unset: `/user`.";
    YARN_BINARY: PathBuf = "yarn.launcher.binary",
        "The `launcher` that containers run, of the client's version: a file to upload, or an `hdfs://` URL, which nodes cache. Unset: the client's `launcher-static`.";
    YARN_SECRETS: String = "yarn.secrets.dir",
        "The folder on HDFS with the secrets, as files `NAME/KEY`. Unset: `secrets` in the user's `.launcher`.";
}
