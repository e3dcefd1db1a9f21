//! A kind of place where jobs run, and choosing one by its name.

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::LocalBoxFuture;
use launcher_config::{Config, options};
use launcher_model::Problem;
use launcher_planner::{Submission, TargetProfile};
use launcher_platform::Servers;
use serde_json::Value;

use crate::{Deployer, Site};

/// All that the launcher knows about a target. Only [`connect`](Self::connect) looks for a cluster.
#[async_trait]
pub trait Target: Send + Sync {
    /// The value of `--target`.
    fn name(&self) -> &'static str;

    /// Other names that choose this target.
    fn aliases(&self) -> &'static [&'static str] {
        &[]
    }

    fn profile(&self, config: &Config) -> Result<TargetProfile, Problem>;

    /// Whether a job goes on when its attached client is interrupted.
    fn outlives_client(&self) -> bool {
        true
    }

    /// Reads the cluster's own name for a job. Returns `None` if the text does not look like one.
    fn parse_application_id(&self, _text: &str) -> Option<Result<String, String>> {
        None
    }

    /// Removes those of a job's remembered options that the command line has made meaningless.
    fn forget_overridden(&self, _site: &mut Site, _command_line: &Config) {}

    /// What [`Deployer::deploy`] would create.
    fn dry_run(&self, submission: &Submission) -> Result<DryRun, Problem>;

    async fn connect(&self, config: &Config) -> Result<Arc<dyn Deployer>, Problem>;

    /// The process that the target starts as `launcher internal ROLE …`. `words` begins with the role.
    /// Returns `None` if the role is not one of this target's.
    fn role<'a>(&self, _words: &[OsString], _servers: &'a dyn Servers) -> Option<Role<'a>> {
        None
    }
}

/// The `main` of one of a job's processes.
pub type Role<'a> = LocalBoxFuture<'a, anyhow::Result<ExitCode>>;

pub struct DryRun {
    pub objects: Vec<Value>,
    /// What the user must know before applying them.
    pub note: Option<String>,
}

/// The targets that a binary offers.
pub struct Targets(pub Vec<Box<dyn Target>>);

impl Targets {
    pub fn iter(&self) -> impl Iterator<Item = &dyn Target> {
        self.0.iter().map(Box::as_ref)
    }

    pub fn named(&self, wanted: &str) -> Option<&dyn Target> {
        let is_wanted = |name: &&str| name.eq_ignore_ascii_case(wanted);
        self.iter().find(|target| is_wanted(&target.name()) || target.aliases().iter().any(is_wanted))
    }

    /// Returns the target that `execution.target` names.
    pub fn choose(&self, config: &Config) -> Result<&dyn Target, Problem> {
        let wanted = config.get(&options::TARGET);
        self.named(&wanted).ok_or_else(|| {
            let names: Vec<_> = self.iter().map(Target::name).collect();
            let problem = Problem::new(format!("unknown target `{wanted}`"));
            config.blame(&options::TARGET, problem.hint(format!("choose `{}`", names.join("` or `"))))
        })
    }
}

/// Reads the words of [`Target::role`] as one of the target's own subcommands, if they begin with one.
pub fn parse_role<Roles: clap::Subcommand>(words: &[OsString]) -> Option<Roles> {
    if !Roles::has_subcommand(words.first()?.to_str()?) {
        return None;
    }
    let command = Roles::augment_subcommands(clap::Command::new("launcher internal").no_binary_name(true));
    Some(Roles::from_arg_matches(&command.get_matches_from(words)).unwrap_or_else(|error| error.exit()))
}
