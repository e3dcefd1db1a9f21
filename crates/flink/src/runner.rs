//! Runs one of Flink's processes on a TaskManager.
//!
//! Flink's own scripts start it, as a member of a standalone application cluster.

mod endpoint;
mod process_config;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use async_trait::async_trait;
use launcher_config::options;
use launcher_config::value::{OptionType, Pairs};
use launcher_model::{Command, EnvValue, Outcome, Plan, TaskError};
use launcher_runtime::blocking::block_in_place;
use launcher_storage::{at, bundle};
use launcher_taskmanager::supervision::{self, Wanted};
use launcher_taskmanager::{Attempt, Feed, Output, Runner, STARTING, link_files};
use parking_lot::Mutex;
use reqwest::Url;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use walkdir::WalkDir;

use self::endpoint::Endpoint;
use crate::job::{FlinkJob, FlinkRole};
use crate::messages::{FlinkLaunch, FlinkRequest};
use crate::planning::shipped_home;

/// Flink's images have it installed here.
const USUAL_HOME: &str = "/opt/flink";
const CLASS_PATH: &str = "pipeline.classpaths";
const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

#[derive(Default)]
pub struct FlinkRunner {
    /// Its ports are chosen once, so that a JobManager that is started again keeps them.
    endpoint: Mutex<Option<Arc<Endpoint>>>,
}

#[async_trait]
impl Runner for FlinkRunner {
    fn runs(&self, command: Option<&Command>) -> bool {
        command.and_then(FlinkRole::of_command).is_some()
    }

    async fn run(
        &self,
        attempt: &Attempt,
        _input: Feed,
        output: Output,
        cancel: &CancellationToken,
    ) -> Result<Output, Outcome> {
        let home = find_home(attempt);
        if !home.join("bin/standalone-job.sh").is_file() {
            let cause = format!(
                "found no Flink in {}; use an image with Flink, or set $FLINK_HOME to it",
                home.display()
            );
            return Err(Outcome::Fatal(TaskError::new(cause)));
        }
        let process = self.describe_process(attempt, home).map_err(attempt.failed(STARTING))?;
        let invocation = block_in_place(|| process.prepare()).map_err(attempt.failed(STARTING))?;
        supervision::execute(
            attempt,
            &process.role.command(),
            invocation,
            Feed::default(),
            Wanted::default(),
            cancel,
        )
        .await?;
        Ok(output)
    }

    async fn call(&self, plan: &Plan, work_folder: &Path, message: &[u8]) -> Result<Vec<u8>, Status> {
        let request: FlinkRequest = serde_json::from_slice(message).map_err(io::Error::from)?;
        let reply = self.endpoint(&FlinkJob::of(plan), work_folder)?.call(&request).await;
        Ok(json!(reply).to_string().into())
    }
}

impl FlinkRunner {
    fn endpoint(&self, job: &FlinkJob, work_folder: &Path) -> io::Result<Arc<Endpoint>> {
        let mut known = self.endpoint.lock();
        if let Some(endpoint) = &*known {
            return Ok(endpoint.clone());
        }
        let endpoint = Arc::new(Endpoint::new(job, work_folder)?);
        *known = Some(endpoint.clone());
        Ok(endpoint)
    }

    fn describe_process<'a>(&self, attempt: &'a Attempt, home: PathBuf) -> io::Result<FlinkProcess<'a>> {
        let job = FlinkJob::of(attempt.plan());
        let role = attempt.stage().command.as_ref().and_then(FlinkRole::of_command);
        Ok(FlinkProcess {
            attempt,
            role: role.expect("it runs only Flink's stages"),
            launch: serde_json::from_slice(&attempt.runner_arguments)?,
            endpoint: self.endpoint(&job, &attempt.host().work_folder)?,
            job,
            home,
        })
    }
}

fn find_home(attempt: &Attempt) -> PathBuf {
    let shipped = shipped_home(&attempt.unpacked_bundle());
    let given = std::env::var_os("FLINK_HOME").map_or(USUAL_HOME.into(), PathBuf::from);
    std::path::absolute(if shipped.exists() { shipped } else { given }).unwrap_or_default()
}

/// One of Flink's processes, before it is started.
struct FlinkProcess<'a> {
    attempt: &'a Attempt,
    job: FlinkJob,
    role: FlinkRole,
    launch: FlinkLaunch,
    endpoint: Arc<Endpoint>,
    /// This is the folder in which Flink is installed.
    home: PathBuf,
}

impl FlinkProcess<'_> {
    /// Makes the process's folders and its configuration, and returns its command. This blocks.
    fn prepare(&self) -> io::Result<tokio::process::Command> {
        let [work, conf, scratch] = ["work", "conf", "tmp"].map(|name| self.attempt.folder().join(name));
        link_files(&bundle::files_folder(&self.attempt.unpacked_bundle()), &[], &work)?;
        fs::create_dir(&scratch)?;
        let mut config = self.config(&scratch)?;
        let mut class_path =
            config.get(CLASS_PATH).and_then(|list| Vec::<String>::parse(list)).unwrap_or_default();
        class_path.extend(self.shipped_jars(&work)?);
        if !class_path.is_empty() {
            config.insert(CLASS_PATH.to_owned(), class_path.join(";"));
        }
        self.write_config_directory(&conf, &config)?;

        let script = match self.role {
            FlinkRole::JobManager => "bin/standalone-job.sh",
            FlinkRole::TaskManager => "bin/taskmanager.sh",
        };
        let directory = self.job.working_directory.as_ref().map_or(work, PathBuf::from);
        let mut process = self.attempt.new_process(&self.home.join(script), &directory);
        for (name, value) in &self.attempt.stage().env {
            if let EnvValue::Text(text) = value {
                process.env(name, text);
            }
        }
        process.env("FLINK_CONF_DIR", conf).env("FLINK_LOG_DIR", &scratch).env("FLINK_PID_DIR", &scratch);
        // The scripts' helpers would reserve a quarter of the machine, and YARN kills for virtual memory by default.
        let memory = self.attempt.pool().memory;
        let given = std::env::var(JAVA_OPTIONS).unwrap_or_default();
        process.env(JAVA_OPTIONS, format!("-XX:MaxRAM={memory} -XX:CompressedClassSpaceSize=256m {given}"));
        process.arg("start-foreground");
        if self.role == FlinkRole::JobManager {
            self.add_job_arguments(&mut process, &config)?;
        }
        Ok(process)
    }

    fn write_config_directory(&self, directory: &Path, config: &Pairs) -> io::Result<()> {
        fs::create_dir(directory)?;
        // The installation's other files set up logging.
        let installed = self.home.join("conf");
        for file in fs::read_dir(&installed).map_err(at(installed.display()))? {
            let file = file?;
            if file.file_name() != "config.yaml" && file.file_name() != "flink-conf.yaml" {
                std::os::unix::fs::symlink(file.path(), directory.join(file.file_name()))?;
            }
        }
        fs::write(directory.join("config.yaml"), serde_yaml::to_string(config).map_err(io::Error::other)?)
    }

    fn add_job_arguments(&self, process: &mut tokio::process::Command, config: &Pairs) -> io::Result<()> {
        let jar = url_path(&bundle::executable(&self.attempt.unpacked_bundle(), &self.job.jar))?;
        process.args(["--job-id", &self.launch.job_id, "--jars", &format!("local://{jar}")]);
        if let Some(class) = &self.job.class {
            process.args(["--job-classname", class]);
        }
        // The entry point would override these two options with its flags' defaults.
        if let Some(path) = config.get(options::RESTORE_PATH.key) {
            process.args(["--fromSavepoint", path]);
        }
        let ignores_unclaimed_state = config.get(options::IGNORE_UNCLAIMED_STATE.key);
        if ignores_unclaimed_state.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            process.arg("--allowNonRestoredState");
        }
        process.arg("--").args(&self.job.arguments);
        Ok(())
    }

    /// Returns the URLs of the jars among the shipped files.
    fn shipped_jars(&self, work: &Path) -> io::Result<Vec<String>> {
        let folder = format!("{}/", url_path(work)?);
        let mut urls = Vec::new();
        for entry in WalkDir::new(work).sort_by_file_name() {
            let path = url_path(entry?.path())?;
            if !path.ends_with(".jar") {
                continue;
            }
            // On a cluster each process works in its own copy of the files, so only a relative URL suits them all.
            match path.strip_prefix(&folder) {
                Some(relative) if self.job.working_directory.is_none() => {
                    urls.push(format!("file:{relative}"))
                }
                _ => urls.push(format!("file:{path}")),
            }
        }
        Ok(urls)
    }
}

/// Also escapes commas and semicolons, because Flink splits lists of URLs at them.
fn url_path(path: &Path) -> io::Result<String> {
    let url = Url::from_file_path(std::path::absolute(path)?).map_err(|()| io::ErrorKind::InvalidFilename)?;
    Ok(url.path().replace(',', "%2C").replace(';', "%3B"))
}
