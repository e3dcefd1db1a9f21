//! Runs one of Flink's processes on a TaskManager.
//!
//! Flink's own scripts start it, as a member of a standalone application cluster.

mod class_path;
mod endpoint;
mod entry_point;
mod process_config;
mod remote_files;
mod tls;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use async_trait::async_trait;
use launcher_config::options;
use launcher_config::value::Pairs;
use launcher_model::{Command, EnvValue, Outcome, Plan, TaskError};
use launcher_platform::TaskManagerHost;
use launcher_runtime::blocking::block_in_place;
use launcher_storage::{at, bundle};
use launcher_taskmanager::supervision::{self, Wanted};
use launcher_taskmanager::{Attempt, Feed, Output, Runner, STARTING, link_files};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use self::class_path::{ClassPath, Layout};
use self::endpoint::Endpoint;
use crate::config::flag;
use crate::installation::Installation;
use crate::jar;
use crate::job::{FlinkJob, FlinkRole};
use crate::messages::{FlinkLaunch, FlinkRequest};
use crate::planning::{HADOOP_CLASS_PATH, ShippedFiles};

/// Flink's images have it installed here.
const USUAL_HOME: &str = "/opt/flink";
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
        let flink = block_in_place(|| Installation::at(find_home(attempt))).map_err(|problem| {
            Outcome::Fatal(TaskError::new(format!("{STARTING}: {}", problem.to_reason())))
        })?;
        let process = self.describe_process(attempt, flink).map_err(attempt.failed(STARTING))?;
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

    async fn call(&self, plan: &Plan, host: &TaskManagerHost, message: &[u8]) -> Result<Vec<u8>, Status> {
        let request: FlinkRequest = postcard::from_bytes(message).map_err(io::Error::other)?;
        let reply = self.endpoint(&FlinkJob::of(plan), host)?.call(&request).await;
        Ok(postcard::to_stdvec(&reply).map_err(io::Error::other)?)
    }
}

impl FlinkRunner {
    fn endpoint(&self, job: &FlinkJob, host: &TaskManagerHost) -> io::Result<Arc<Endpoint>> {
        let mut known = self.endpoint.lock();
        if let Some(endpoint) = &*known {
            return Ok(endpoint.clone());
        }
        let endpoint = Arc::new(Endpoint::new(job, host)?);
        *known = Some(endpoint.clone());
        Ok(endpoint)
    }

    fn describe_process<'a>(
        &self,
        attempt: &'a Attempt,
        flink: Installation,
    ) -> io::Result<FlinkProcess<'a>> {
        let job = FlinkJob::of(attempt.plan());
        let role = attempt.stage().command.as_ref().and_then(FlinkRole::of_command);
        Ok(FlinkProcess {
            attempt,
            role: role.expect("it runs only Flink's stages"),
            launch: serde_json::from_slice(&attempt.runner_arguments)?,
            endpoint: self.endpoint(&job, attempt.host())?,
            folder: std::path::absolute(attempt.folder())?,
            bundle: std::path::absolute(attempt.unpacked_bundle())?,
            job,
            flink,
        })
    }
}

fn find_home(attempt: &Attempt) -> PathBuf {
    let shipped = ShippedFiles(&attempt.unpacked_bundle()).home();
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
    flink: Installation,
    /// This is the attempt's own folder.
    folder: PathBuf,
    bundle: PathBuf,
}

impl FlinkProcess<'_> {
    /// Makes the process's folders and its configuration, and returns its command. This blocks.
    fn prepare(&self) -> io::Result<tokio::process::Command> {
        let work = self.folder.join("work");
        let fetched = remote_files::fetch(&self.job, self.attempt.host())?;
        link_files(&bundle::files_folder(&self.bundle), &[], &work)?;
        link_files(&fetched.files, &[], &work)?;
        fs::create_dir(self.scratch_folder())?;
        let jar = fetched.jar.unwrap_or_else(|| bundle::executable(&self.bundle, &self.job.jar));
        let layout =
            Layout { flink: &self.flink, job: &self.job, jar: &jar, work: &work, folder: &self.folder };
        let class_path = layout.build()?;
        let config = self.config(&class_path)?;

        let script = match self.role {
            FlinkRole::JobManager => "bin/standalone-job.sh",
            FlinkRole::TaskManager => "bin/taskmanager.sh",
        };
        let directory = self.job.working_directory.as_ref().map_or(work, PathBuf::from);
        let mut process = self.attempt.new_process(&self.flink.home.join(script), &directory);
        for (name, value) in &self.attempt.stage().env {
            if let EnvValue::Text(text) = value {
                process.env(name, text);
            }
        }
        process.env("FLINK_CONF_DIR", self.write_config_directory(&config)?);
        process
            .env("FLINK_LIB_DIR", &class_path.libraries)
            .env(HADOOP_CLASS_PATH, self.later_class_path(&class_path));
        process.env("FLINK_LOG_DIR", self.log_folder()).env("FLINK_PID_DIR", self.scratch_folder());
        process.env(JAVA_OPTIONS, self.java_options(&config));
        if self.job.is_in_image {
            process.envs(entry_point::variables(&self.flink.home, &self.folder, |name| self.variable(name))?);
        }
        process.arg("start-foreground");
        if self.role == FlinkRole::JobManager {
            self.add_job_arguments(&mut process, &config, &jar, &class_path)?;
        }
        Ok(process)
    }

    /// Returns a variable as the process would inherit it.
    fn variable(&self, name: &str) -> Option<String> {
        match self.attempt.stage().env.get(name) {
            Some(EnvValue::Text(text)) => Some(text.clone()),
            _ => std::env::var(name).ok(),
        }
    }

    fn scratch_folder(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    fn log_folder(&self) -> PathBuf {
        self.attempt.host().node.log_folder.clone().unwrap_or_else(|| self.scratch_folder())
    }

    /// Returns what comes after Flink's own jars: the job's part, then the node's libraries, then the user's.
    fn later_class_path(&self, class_path: &ClassPath) -> String {
        let mut entries: Vec<_> =
            class_path.after_flink.iter().map(|path| path.display().to_string()).collect();
        entries.extend(self.attempt.host().node.class_path.clone());
        entries.extend(self.variable(HADOOP_CLASS_PATH));
        entries.join(":")
    }

    fn java_options(&self, config: &Pairs) -> String {
        // The scripts' helpers would reserve a quarter of the machine, and YARN kills for virtual memory by default.
        let mut flags =
            format!("-XX:MaxRAM={} -XX:CompressedClassSpaceSize=256m", self.attempt.pool().memory);
        if let Some(file) = config.get(options::KRB5_CONF.key) {
            flags += &format!(" \"-Djava.security.krb5.conf={file}\"");
        }
        format!(
            "{flags} {} {}",
            tls::java_flag(config).unwrap_or_default(),
            self.variable(JAVA_OPTIONS).unwrap_or_default()
        )
    }

    fn write_config_directory(&self, config: &Pairs) -> io::Result<PathBuf> {
        let directory = self.folder.join("conf");
        link_files(&ShippedFiles(&self.bundle).logging(), &[], &directory)?;
        let installed = self.flink.home.join("conf");
        for file in fs::read_dir(&installed).map_err(at(installed.display()))? {
            let file = file?;
            let link = directory.join(file.file_name());
            if file.file_name() != "config.yaml" && file.file_name() != "flink-conf.yaml" && !link.exists() {
                symlink(file.path(), link)?;
            }
        }
        self.flink.write_config(&directory, config)?;
        Ok(directory)
    }

    fn add_job_arguments(
        &self,
        process: &mut tokio::process::Command,
        config: &Pairs,
        jar: &Path,
        class_path: &ClassPath,
    ) -> io::Result<()> {
        if !self.job.allows_several_jobs {
            process.args(["--job-id", &self.launch.job_id]);
        }
        if let Some(url) = &class_path.jar_argument {
            process.args(["--jars", url]);
        }
        process.args(["--job-classname", &self.main_class(jar)?]);
        // The entry point would override these two options with its flags' defaults.
        if let Some(path) = config.get(options::RESTORE_PATH.key) {
            process.args(["--fromSavepoint", path]);
        }
        if flag(config, options::IGNORE_UNCLAIMED_STATE.key) == Some(true) {
            process.arg("--allowNonRestoredState");
        }
        process.arg("--").args(&self.job.arguments);
        Ok(())
    }

    fn main_class(&self, jar: &Path) -> io::Result<String> {
        if let Some(class) = &self.job.class {
            return Ok(class.clone());
        }
        jar::attribute(jar, &["program-class", "Main-Class"])?
            .ok_or_else(|| io::Error::other("the jar's manifest names no main class; give it with `-c`"))
    }
}
