//! The commands and their flags. Each doc comment here is a line of `--help`.

mod format;
mod job_call;

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use launcher_deployer::client::IfEnded;
use launcher_flink::cli::{RunFlags, TargetFlags, normalize_arguments};
use launcher_model::JobId;
use launcher_target_kubernetes::KubeFlags;

pub use self::format::{Format, OutputFormat};
pub use self::job_call::JobCall;
use crate::registry::TARGETS;
use crate::roles::Role;

/// Gives each job a cluster of its own, on Kubernetes, on YARN or on this machine.
#[derive(Debug, Parser)]
#[command(name = "launcher", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run a job
    #[command(alias = "run-application")]
    Run(Box<Run>),
    /// Show how a job is doing, or how it ended
    Status(Status),
    /// List jobs
    List(List),
    /// Show what a job's tasks logged and what the job printed
    Logs(Logs),
    /// Run one task of a job on this machine, and publish nothing
    Replay(Box<Replay>),
    /// Serve a web page of each job: its stages, its timeline, and why it was slow or failed
    Ui(Ui),
    /// Cancel a job and release its cluster
    Cancel(Cancel),
    /// Cancel jobs and remove their records
    Delete(Delete),
    /// Run a ScheduledLauncherJob now, or for past times
    Trigger(Trigger),
    /// Take a savepoint of a Flink job
    Savepoint(Savepoint),
    /// Stop a Flink job with a savepoint
    Stop(Stop),
    /// Show a job's stages and their order, or check a resource, without running it
    Info(Info),
    /// Show the effective configuration and where each value came from
    Config(Options),
    /// Check that a target can run jobs, and say what to do if not
    Doctor(Doctor),
    /// Write an example job with its input
    Init {
        #[arg(default_value = ".", value_name = "DIR")]
        folder: PathBuf,
    },
    /// Make an image that holds the launcher
    #[command(subcommand)]
    Image(Image),
    /// Run LauncherJob and ScheduledLauncherJob resources on Kubernetes
    Operator(Operator),
    /// Print the version
    Version(Format),
    /// Print the JSON Schema of job files, for an editor
    Schema,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Checkpoint {
        #[arg(allow_hyphen_values = true)]
        words: Vec<String>,
    },
    #[command(hide = true, subcommand)]
    Internal(Role),
}

#[derive(Debug, Args)]
pub struct Options {
    /// Where the job runs: local, k8s-per-job (or k8s) or yarn-per-job
    #[arg(short, long)]
    pub target: Option<String>,
    /// Set an option; `launcher config` lists them
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    pub defines: Vec<String>,
    #[command(flatten)]
    pub kubernetes: KubeFlags,
    #[command(flatten)]
    pub flink: TargetFlags,
}

#[derive(Debug, Args)]
pub struct Run {
    #[command(flatten)]
    pub options: Options,
    /// Return as soon as the job no longer needs this client
    #[arg(short, long)]
    pub detached: bool,
    /// Cancel the job if this command is interrupted [short: -sae]
    #[arg(long, alias = "shutdownOnAttachedExit")]
    pub shutdown_on_attached_exit: bool,
    #[command(flatten)]
    pub naming: Naming,
    /// Serve a program that runs already, on the socket with this descriptor. JOB is then only its name
    #[arg(long, value_name = "N", hide = true)]
    pub channel: Option<i32>,
    /// Print what would be created, and create nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub flink: RunFlags,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub job: JobCall,
}

/// Which job a run is, and what it does about an earlier one.
#[derive(Clone, Debug, Args)]
pub struct Naming {
    /// The job's id. Submitting the same job under it again joins the first
    #[arg(long)]
    pub id: Option<JobId>,
    /// Start afresh if the job with this id has ended
    #[arg(long, requires = "id")]
    pub rerun: bool,
    /// Run this job again, and skip the unchanged tasks that it finished. Needs `checkpoint.dir`. With the same `--id`, it may be the first try
    #[arg(long, value_name = "ID")]
    pub resume: Option<JobId>,
}

#[derive(Debug, Args)]
pub struct Status {
    /// The job's id, or its YARN application's
    pub id: JobName,
    /// Print each stage transition, and exit with the job's outcome
    #[arg(short, long)]
    pub follow: bool,
    /// Print the event log as JSON Lines
    #[arg(long)]
    pub events: bool,
    /// Print the items that a finished job has skipped, as JSON Lines
    #[arg(long, conflicts_with_all = ["follow", "events"])]
    pub skipped: bool,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Debug, Args)]
pub struct List {
    /// Only running jobs, as Flink lists them
    #[arg(short, long)]
    pub running: bool,
    /// Only jobs that have yet to run, as Flink lists them
    #[arg(short, long)]
    pub scheduled: bool,
    /// All jobs, as Flink lists them
    #[arg(short, long)]
    pub all: bool,
    /// The jobs of all Kubernetes namespaces
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only jobs whose Kubernetes labels match, as in team=data
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Debug, Args)]
pub struct Logs {
    /// The job's id, or its YARN application's
    pub id: JobName,
    /// Only this stage
    #[arg(long, value_name = "NAME")]
    pub stage: Option<String>,
    /// Only this task, counted from 0
    #[arg(long, value_name = "N")]
    pub task: Option<u32>,
    /// Only this attempt of a task, counted from 0
    #[arg(long, value_name = "N")]
    pub attempt: Option<u32>,
    /// Only the result that the job printed; fails unless all of it can be had
    #[arg(long, conflicts_with_all = ["stage", "task", "attempt", "tail", "timestamps"])]
    pub printed: bool,
    /// Only the log's last N lines, and not the result
    #[arg(long, value_name = "N")]
    pub tail: Option<usize>,
    /// Start each line of the log with its time
    #[arg(long)]
    pub timestamps: bool,
    /// Keep printing until the job ends
    #[arg(short, long)]
    pub follow: bool,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Debug, Args)]
#[command(mut_arg("words", |job| job.required(false).help("The job and its arguments [default: as `run` was given them on this machine]")))]
pub struct Replay {
    /// The job's id, or its YARN application's
    pub id: JobName,
    /// The task's stage
    #[arg(long, value_name = "NAME")]
    pub stage: String,
    /// The task, counted from 0
    #[arg(long, value_name = "N")]
    pub task: u32,
    /// Open a shell in the task's folder, in place of running its command
    #[arg(long)]
    pub shell: bool,
    #[command(flatten)]
    pub options: Options,
    #[command(flatten)]
    pub job: JobCall,
}

#[derive(Debug, Args)]
pub struct Ui {
    /// The job to open, by its id or its YARN application's [default: the list of jobs]
    pub id: Option<JobName>,
    /// Write the job's page as one file, or with `-` to stdout, and serve nothing
    #[arg(long, value_name = "FILE", requires = "id")]
    pub export: Option<PathBuf>,
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long, value_name = "N", conflicts_with = "export")]
    pub port: Option<u16>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Debug, Args)]
pub struct Cancel {
    /// The job's id, or its YARN application's
    pub id: JobName,
    #[arg(short = 's', long = "withSavepoint", hide = true, value_parser = not_offered("use `launcher stop -p DIR ID`"))]
    with_savepoint: Option<String>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Debug, Args)]
pub struct Delete {
    /// Each job's id, or its YARN application's
    #[arg(required = true, value_name = "ID")]
    pub ids: Vec<JobName>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Debug, Args)]
pub struct Trigger {
    /// The ScheduledLauncherJob's name
    pub schedule: String,
    /// Run each of its times from this one on, as in 2026-01-31 or 2026-01-31T02:30 in its time zone
    #[arg(long, value_name = "TIME")]
    pub from: Option<String>,
    /// The last time, or the last day [default: now]
    #[arg(long, value_name = "TIME", requires = "from")]
    pub to: Option<String>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Debug, Args)]
pub struct SavepointOf {
    /// The job's id, or its YARN application's
    pub id: JobName,
    /// The savepoint's format
    #[arg(long = "type", value_name = "TYPE", value_parser = ["canonical", "native"], ignore_case = true)]
    pub format: Option<String>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Debug, Args)]
pub struct Savepoint {
    #[command(flatten)]
    pub of: SavepointOf,
    /// A folder or URL that all of the job's processes can write [default: the job's `execution.checkpointing.savepoint-dir`]
    #[arg(value_name = "DIR")]
    pub folder: Option<String>,
    #[arg(short, long, hide = true, value_parser = not_offered("delete the savepoint's folder"))]
    dispose: Option<String>,
}

#[derive(Debug, Args)]
pub struct Stop {
    #[command(flatten)]
    pub of: SavepointOf,
    /// A folder or URL that all of the job's processes can write [default: the job's `execution.checkpointing.savepoint-dir`]
    #[arg(short = 'p', long = "savepointPath", value_name = "DIR")]
    pub folder: Option<String>,
    /// First fire all timers and windows, for a job that is not to be resumed
    #[arg(short, long)]
    pub drain: bool,
}

#[derive(Debug, Args)]
pub struct Info {
    #[command(flatten)]
    pub options: Options,
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub output: InfoFormat,
    /// For a LauncherJob or a ScheduledLauncherJob, the operator's grants [default: those of an operator that is given none]
    #[arg(long, value_name = "FILE")]
    pub grants: Option<PathBuf>,
    #[command(flatten)]
    pub job: JobCall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum InfoFormat {
    Text,
    Json,
    Yaml,
    Dot,
    Mermaid,
}

#[derive(Debug, Args)]
pub struct Operator {
    /// A namespace to serve; repeat it for more [default: the operator's own]
    #[arg(short, long = "namespace", value_name = "NAME")]
    pub namespaces: Vec<String>,
    /// Serve every namespace
    #[arg(short = 'A', long, conflicts_with = "namespaces")]
    pub all_namespaces: bool,
    /// What authors of resources may use
    #[arg(long, value_name = "FILE")]
    pub grants: Option<PathBuf>,
    /// The Lease by which replicas choose their leader
    #[arg(long, value_name = "NAME", default_value = "launcher-operator")]
    pub lease: String,
    /// Where to serve /healthz, /readyz and /metrics; of several, the first that works
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    pub listen: Vec<SocketAddr>,
    /// Print the CustomResourceDefinitions, and exit
    #[arg(long)]
    pub print_crds: bool,
    /// Set an option for the operator and as a default of its jobs
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    pub defines: Vec<String>,
}

impl Arguments {
    /// `--namespace` is also `-n` in each command that has no other use for that letter, as `run` has for Flink.
    pub fn definition() -> clap::Command {
        Self::command().mut_subcommands(|command| {
            let has_flag = command.get_arguments().any(|flag| flag.get_id() == KubeFlags::NAMESPACE);
            let is_free = command.get_arguments().all(|flag| flag.get_short() != Some('n'));
            if !has_flag || !is_free {
                return command;
            }
            command
                .mut_args(|flag| if flag.get_id() == KubeFlags::NAMESPACE { flag.short('n') } else { flag })
        })
    }

    pub fn from_environment() -> Self {
        let mut command = Self::definition();
        command.build();
        let words = normalize_arguments(&command, std::env::args_os().collect());
        Self::from_arg_matches(&command.get_matches_from(words)).unwrap_or_else(|error| error.exit())
    }
}

#[derive(Clone, Debug)]
pub enum JobName {
    Id(JobId),
    /// The name that a target's cluster has given to the job.
    Application {
        target: &'static str,
        id: String,
    },
}

impl std::str::FromStr for JobName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        for target in TARGETS.iter() {
            if let Some(id) = target.parse_application_id(text) {
                return Ok(Self::Application { target: target.name(), id: id? });
            }
        }
        text.parse().map(Self::Id)
    }
}

impl JobName {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Id(id) => id.as_str(),
            Self::Application { id, .. } => id,
        }
    }
}

impl Naming {
    /// The id that the user has given to the job, in either way.
    pub fn chosen_id(&self) -> Option<&JobId> {
        self.id.as_ref().or(self.resume.as_ref())
    }

    pub fn if_ended(&self) -> IfEnded {
        if self.rerun {
            IfEnded::Rerun
        } else if self.resume.is_some() && self.chosen_id() == self.resume.as_ref() {
            IfEnded::Resume
        } else {
            IfEnded::Return
        }
    }
}

#[derive(Debug, Args)]
pub struct Doctor {
    #[command(flatten)]
    pub format: Format,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Debug, Subcommand)]
pub enum Image {
    /// Add the launcher to a base image and push the result, with no Docker
    Push(ImagePush),
}

#[derive(Debug, Args)]
pub struct ImagePush {
    /// The new image's name, with its registry and its tag
    #[arg(value_name = "REF")]
    pub reference: String,
    /// The image to add it to. The default is `kubernetes.launcher.base-image`
    #[arg(long, value_name = "IMAGE")]
    pub base: Option<String>,
    /// Talk to the new image's registry without TLS. One on this machine needs no flag
    #[arg(long)]
    pub plain_http: bool,
}

/// Returns a parser that refuses a flag of Flink's client, and says what to do instead.
fn not_offered(instead: &'static str) -> impl Fn(&str) -> Result<String, String> + Clone {
    move |_| Err(format!("this is not offered; {instead}"))
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;

    use super::*;

    #[test]
    fn flags_are_respelled_up_to_the_job() {
        let cases = [
            (
                "run -yjm=1g -dp 4 -yD a=b -yDc=d -sae job.jar -yd -sae",
                "run --yarnjobManagerMemory=1g -dp 4 --yarnD a=b --yarnD=c=d --shutdownOnAttachedExit job.jar -yd -sae",
            ),
            (
                "run-application -detached -ynm -yd -- job.jar",
                "run-application --application-mode --detached --yarnname -yd -- job.jar",
            ),
            ("run -j job.jar -c Main --input x -yd", "run -c Main job.jar --input x -yd"),
            ("run -j job.jar -a -p 1", "run job.jar -p 1"),
            (
                "stop id -type native -yid application_1_1",
                "stop id --type native --yarnapplicationId application_1_1",
            ),
        ];
        let mut root = Arguments::definition();
        root.build();
        for (typed, expected) in cases {
            let words = ["launcher"].into_iter().chain(typed.split(' ')).map(OsString::from).collect();
            assert_eq!(normalize_arguments(&root, words)[1..].join(" ".as_ref()), expected);
        }
    }
}
