//! Flink's flags, as options. `docs/flink.md` lists them, so most are left out of `--help`.

use clap::Args;
use launcher_config::{Config, Origin, options};
use launcher_deployer::Target;
use launcher_model::Problem;

use crate::output::note;

const CLAIM_MODE: &str = "execution.state-recovery.claim-mode";

/// Those that say where a job is.
#[derive(Debug, Args)]
pub struct PlaceFlags {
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
    #[arg(short = 'v', long, hide = true)]
    verbose: bool,
}

impl PlaceFlags {
    /// Chooses among Flink's command lines in its order: generic, YARN, default.
    pub fn apply(&self, target: Option<&String>, file: &Config, config: &mut Config) -> Result<(), Problem> {
        let mut set = |key, value: &str, flag| config.set(key, value, Origin::Argument(flag));
        self.application.iter().try_for_each(|id| set(options::YARN_APPLICATION.0.key, id, "-yid"))?;
        self.namespace.iter().try_for_each(|id| set("high-availability.cluster-id", id, "-z"))?;
        let named = target
            .map(|name| (name.as_str(), "--target"))
            .or(self.executor.as_deref().map(|name| (name, "-e")));
        if target.is_some() && self.executor.is_some() {
            note("warning: `-e` is ignored, since `-t` is given");
        }
        let in_file = file.is_set(&options::TARGET.0).then(|| file.get(&options::TARGET));
        let master = self.jobmanager.as_deref();
        let wants_yarn = master == Some("yarn-cluster");
        match (named.map(|(name, _)| name).or(in_file.as_deref()), master) {
            (Some(generic), Some(master))
                if !(wants_yarn && Target::named(generic) == Some(Target::Yarn)) =>
            {
                note(format!(
                    "warning: `-m {master}` is ignored, since the target is `{generic}`; `-t` overrides the file's"
                ));
            }
            (Some(_), _) => {}
            (None, _) if wants_yarn || self.application.is_some() => {
                set(options::TARGET.0.key, Target::Yarn.name(), "-m")?
            }
            (None, Some(master)) => return Err(Target::no_sessions(&format!("`-m {master}`"))),
            (None, None) => {}
        }
        named.map_or(Ok(()), |(name, flag)| set(options::TARGET.0.key, name, flag))
    }
}

impl RunFlags {
    /// What `-D` and `-yD` override.
    pub fn to_config(&self) -> Result<Config, Problem> {
        self.refuse_what_is_not_offered()?;
        let mebibytes = |size: &Option<String>| {
            size.as_ref().map(|size| {
                if size.bytes().all(|byte| byte.is_ascii_digit()) { format!("{size}m") } else { size.clone() }
            })
        };
        let quoted = |path: &String| format!("'{}'", path.replace('\'', "''"));
        let shipped =
            (!self.ship.is_empty()).then(|| self.ship.iter().map(quoted).collect::<Vec<_>>().join(";"));
        to_config([
            ("-yjm", options::JOB_MANAGER_MEMORY.0.key, mebibytes(&self.job_manager_memory)),
            ("-ytm", options::TASK_MANAGER_MEMORY.0.key, mebibytes(&self.task_manager_memory)),
            ("-ys", options::SLOTS.0.key, self.slots.clone()),
            ("-yn", options::TASK_MANAGERS.0.key, self.containers.clone()),
            ("-yqu", options::YARN_QUEUE.0.key, self.queue.clone()),
            ("-ynm", options::YARN_NAME.0.key, self.name.clone()),
            ("-yat", options::YARN_TYPE.0.key, self.kind.clone()),
            ("-ynl", options::YARN_LABEL.0.key, self.label.clone()),
            ("-yt", options::SHIP_FILES.0.key, shipped),
        ])
    }

    /// What overrides `-D`.
    pub fn savepoint_config(&self) -> Result<Config, Problem> {
        to_config([
            ("-s", options::RESTORE_PATH.0.key, self.savepoint.clone()),
            (
                "-n",
                options::IGNORE_UNCLAIMED_STATE.0.key,
                self.ignores_unclaimed_state.then(|| "true".to_owned()),
            ),
            ("-cm", CLAIM_MODE, self.claim_mode.clone()),
        ])
    }

    pub fn warn_of_unused(&self, config: &Config, target: Target) {
        let for_yarn =
            [("-yqu", &self.queue), ("-ynm", &self.name), ("-yat", &self.kind), ("-ynl", &self.label)];
        for (flag, _) in for_yarn.iter().filter(|(_, value)| value.is_some() && target != Target::Yarn) {
            note(format!("warning: `{flag}` is ignored, since the target is `{}`", target.name()));
        }
        if self.ignores_unclaimed_state && config.find(&options::RESTORE_PATH).is_none() {
            note("warning: `-n` does nothing without `-s`");
        }
        let passed = config.for_flink();
        let claim_mode = passed.get(CLAIM_MODE).or(passed.get("execution.savepoint-restore-mode"));
        if let Some(mode) = claim_mode.filter(|mode| !mode.eq_ignore_ascii_case("no_claim")) {
            note(format!(
                "warning: the claim mode `{mode}` is ignored; Flink's standalone clusters always use `no_claim`"
            ));
        }
        if self.verbose {
            note("warning: `-v` does nothing; set LAUNCHER_LOG=debug");
        }
    }

    fn refuse_what_is_not_offered(&self) -> Result<(), Problem> {
        let refusals = [
            (
                !self.python.is_empty(),
                "PyFlink jobs are not offered",
                "run Python in a job file's stages, or use Flink's own client",
            ),
            (
                self.distribution.is_some(),
                "`-yj` is not offered",
                "all of $FLINK_HOME is shipped, so point that at the Flink to use",
            ),
            (
                self.query,
                "`-yq` is not offered",
                "`yarn node -list` and `yarn queue -status` show the cluster's resources",
            ),
        ];
        let refusal = refusals.into_iter().find(|(is_given, ..)| *is_given);
        refusal.map_or(Ok(()), |(_, message, hint)| Err(Problem::new(message).hint(hint)))
    }
}

fn to_config<const N: usize>(flags: [(&'static str, &str, Option<String>); N]) -> Result<Config, Problem> {
    let mut config = Config::default();
    for (flag, key, value) in flags {
        value.map_or(Ok(()), |value| config.set(key, &value, Origin::Argument(flag)))?;
    }
    Ok(config)
}
