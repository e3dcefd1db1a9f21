//! Turns Flink's flags into options. `docs/flink.md` lists the flags, so most are left out of `--help`.

use clap::Args;
use launcher_config::{Config, Origin, options};
use launcher_model::Problem;

use crate::config::for_flink;

const CLAIM_MODE: &str = "execution.state-recovery.claim-mode";

/// These two are the names that Flink has for a cluster on YARN.
const YARN_TARGETS: [&str; 2] = ["yarn-per-job", "yarn-application"];
const SESSION_TARGETS: [&str; 3] = ["remote", "yarn-session", "kubernetes-session"];

/// The flags that say where a job is.
#[derive(Debug, Args)]
pub struct TargetFlags {
    #[arg(short = 'e', long, hide = true)]
    executor: Option<String>,
    #[arg(short = 'm', long, hide = true)]
    jobmanager: Option<String>,
    #[arg(long = "yarnapplicationId", hide = true)]
    application: Option<String>,
    #[arg(short = 'z', long = "zookeeperNamespace", alias = "yarnzookeeperNamespace", hide = true)]
    namespace: Option<String>,
    #[arg(long = "yarnD", hide = true)]
    pub yarn_defines: Vec<String>,
}

#[derive(Debug, Args)]
pub struct RunFlags {
    /// Start a Flink job from this savepoint
    #[arg(short = 's', long = "fromSavepoint", value_name = "PATH")]
    savepoint: Option<String>,
    /// Skip the savepoint's state that the job has no use for
    #[arg(short = 'n', long = "allowNonRestoredState")]
    ignores_unclaimed_state: bool,
    #[arg(long = "claimMode", alias = "restoreMode", hide = true)]
    claim_mode: Option<String>,
    #[arg(long = "yarnjobManagerMemory", hide = true)]
    job_manager_memory: Option<String>,
    #[arg(long = "yarntaskManagerMemory", hide = true)]
    task_manager_memory: Option<String>,
    #[arg(long = "yarnslots", hide = true)]
    slots: Option<String>,
    #[arg(long = "yarnqueue", hide = true)]
    queue: Option<String>,
    #[arg(long = "yarnname", hide = true)]
    name: Option<String>,
    #[arg(long = "yarnapplicationType", hide = true)]
    kind: Option<String>,
    #[arg(long = "yarnnodeLabel", hide = true)]
    label: Option<String>,
    #[arg(long = "yarnship", hide = true)]
    ship: Vec<String>,
    #[arg(long = "yarnjar", hide = true)]
    distribution: Option<String>,
    #[arg(long = "yarncontainer", hide = true)]
    containers: Option<String>,
    #[arg(long = "yarnquery", hide = true)]
    query: bool,
    #[arg(long, hide = true, aliases = ["pyModule", "pyFiles", "pyRequirements", "pyArchives", "pyExecutable", "pyClientExecutable", "pyPythonPath"])]
    python: Vec<String>,
    /// `run-application` stands for `run` with this flag.
    #[arg(long, hide = true)]
    application_mode: bool,
    #[arg(short = 'v', long, hide = true)]
    verbose: bool,
}

impl TargetFlags {
    /// Sets the target as Flink would choose it: by `-t` or `-e`, then by the file, then by the YARN flags.
    /// Returns warnings about the flags that this ignores.
    pub fn apply(
        &self,
        target: Option<&str>,
        file: &Config,
        config: &mut Config,
    ) -> Result<Vec<String>, Problem> {
        let mut set = |key, value: &str, flag| config.set(key, value, Origin::Argument(flag));
        if let Some(id) = &self.application {
            set(options::YARN_APPLICATION.key, id, "-yid")?;
        }
        if let Some(id) = &self.namespace {
            set("high-availability.cluster-id", id, "-z")?;
        }
        let mut warnings = Vec::new();
        let chosen = match (target, &self.executor) {
            (Some(target), executor) => {
                if executor.is_some() {
                    warnings.push("`-e` is ignored, since `-t` is given".to_owned());
                }
                set(options::TARGET.key, target, "--target")?;
                Some(target.to_owned())
            }
            (None, Some(executor)) => {
                set(options::TARGET.key, executor, "-e")?;
                Some(executor.clone())
            }
            (None, None) if file.is_set(&options::TARGET) => Some(file.get(&options::TARGET)),
            (None, None) => None,
        };
        let wants_yarn = self.jobmanager.as_deref() == Some("yarn-cluster");
        match (chosen, &self.jobmanager) {
            (Some(chosen), Some(master)) if !(wants_yarn && is_yarn(&chosen)) => {
                warnings.push(format!(
                    "`-m {master}` is ignored, since the target is `{chosen}`; `-t` overrides the file's"
                ));
            }
            (Some(_), _) => {}
            (None, _) if wants_yarn || self.application.is_some() => {
                set(options::TARGET.key, YARN_TARGETS[0], "-m")?
            }
            (None, Some(master)) => return Err(no_sessions(&format!("`-m {master}`"))),
            (None, None) => {}
        }
        Ok(warnings)
    }
}

fn is_yarn(target: &str) -> bool {
    YARN_TARGETS.iter().any(|name| name.eq_ignore_ascii_case(target))
}

/// Explains that Flink's session targets are not offered, which helps more than calling them unknown.
pub fn refuse_session_target(config: &Config) -> Result<(), Problem> {
    let wanted = config.get(&options::TARGET);
    if SESSION_TARGETS.iter().any(|name| name.eq_ignore_ascii_case(&wanted)) {
        return Err(config.blame(&options::TARGET, no_sessions(&format!("the target `{wanted}`"))));
    }
    Ok(())
}

/// To Flink, a submission with an application's id goes to that application's session cluster.
pub fn refuse_application_id(config: &Config) -> Result<(), Problem> {
    if config.is_set(&options::YARN_APPLICATION) {
        return Err(config.blame(&options::YARN_APPLICATION, no_sessions("an application's id")));
    }
    Ok(())
}

fn no_sessions(asker: &str) -> Problem {
    Problem::new(format!("{asker} stands for a session cluster, which the launcher does not offer"))
        .hint("give the job a cluster of its own, with `-t yarn-per-job` or `-t k8s-per-job`")
}

impl RunFlags {
    /// Returns the options that the YARN flags set. `-D` and `-yD` override them.
    pub fn to_config(&self) -> Result<Config, Problem> {
        self.refuse_what_is_not_offered()?;
        let mut config = Config::default();
        let mut set = |flag, key, value: Option<String>| set_if_given(&mut config, flag, key, value);
        set("-yjm", options::JOB_MANAGER_MEMORY.key, self.job_manager_memory.as_deref().map(with_unit))?;
        set("-ytm", options::TASK_MANAGER_MEMORY.key, self.task_manager_memory.as_deref().map(with_unit))?;
        set("-ys", options::SLOTS.key, self.slots.clone())?;
        set("-yn", options::TASK_MANAGERS.key, self.containers.clone())?;
        set("-yqu", options::YARN_QUEUE.key, self.queue.clone())?;
        set("-ynm", options::YARN_NAME.key, self.name.clone())?;
        set("-yat", options::YARN_TYPE.key, self.kind.clone())?;
        set("-ynl", options::YARN_LABEL.key, self.label.clone())?;
        set(
            "run-application",
            options::APPLICATION_MODE.key,
            self.application_mode.then(|| true.to_string()),
        )?;
        if !self.ship.is_empty() {
            let quoted: Vec<_> =
                self.ship.iter().map(|path| format!("'{}'", path.replace('\'', "''"))).collect();
            config.set(options::SHIP_FILES.key, &quoted.join(";"), Origin::Argument("-yt"))?;
        }
        Ok(config)
    }

    /// Whether `-n` is given where it can do nothing, as by someone who takes it for kubectl's.
    pub fn has_stray_n(&self) -> bool {
        self.ignores_unclaimed_state && self.savepoint.is_none()
    }

    /// Returns the options that the savepoint flags set. They override `-D`.
    pub fn savepoint_config(&self) -> Result<Config, Problem> {
        let mut config = Config::default();
        set_if_given(&mut config, "-s", options::RESTORE_PATH.key, self.savepoint.clone())?;
        if self.ignores_unclaimed_state {
            config.set(options::IGNORE_UNCLAIMED_STATE.key, "true", Origin::Argument("-n"))?;
        }
        set_if_given(&mut config, "-cm", CLAIM_MODE, self.claim_mode.clone())?;
        Ok(config)
    }

    /// Returns a warning for each flag that does nothing for a job on this target.
    pub fn warnings(&self, config: &Config, target: &str) -> Vec<String> {
        let mut warnings = Vec::new();
        let for_yarn =
            [("-yqu", &self.queue), ("-ynm", &self.name), ("-yat", &self.kind), ("-ynl", &self.label)];
        for (flag, value) in for_yarn {
            if value.is_some() && !is_yarn(target) {
                warnings.push(format!("`{flag}` is ignored, since the target is `{target}`"));
            }
        }
        if self.ignores_unclaimed_state && config.find(&options::RESTORE_PATH).is_none() {
            warnings.push("`-n` does nothing without `-s`".to_owned());
        }
        let passed = for_flink(config);
        let claim_mode = passed.get(CLAIM_MODE).or(passed.get("execution.savepoint-restore-mode"));
        if let Some(mode) = claim_mode.filter(|mode| !mode.eq_ignore_ascii_case("no_claim")) {
            warnings.push(format!(
                "the claim mode `{mode}` is ignored; Flink's standalone clusters always use `no_claim`"
            ));
        }
        if self.verbose {
            warnings.push("`-v` does nothing; set LAUNCHER_LOG=debug".to_owned());
        }
        warnings
    }

    fn refuse_what_is_not_offered(&self) -> Result<(), Problem> {
        if !self.python.is_empty() {
            return Err(Problem::new("PyFlink jobs are not offered")
                .hint("run Python in a job file's stages, or use Flink's own client"));
        }
        if self.distribution.is_some() {
            return Err(Problem::new("`-yj` is not offered")
                .hint("all of $FLINK_HOME is shipped, so point that at the Flink to use"));
        }
        if self.query {
            return Err(Problem::new("`-yq` is not offered")
                .hint("`yarn node -list` and `yarn queue -status` show the cluster's resources"));
        }
        Ok(())
    }
}

fn set_if_given(
    config: &mut Config,
    flag: &'static str,
    key: &str,
    value: Option<String>,
) -> Result<(), Problem> {
    match value {
        Some(value) => config.set(key, &value, Origin::Argument(flag)),
        None => Ok(()),
    }
}

/// Flink's memory flags take a bare number as mebibytes.
fn with_unit(size: &str) -> String {
    if size.bytes().all(|byte| byte.is_ascii_digit()) { format!("{size}m") } else { size.to_owned() }
}
