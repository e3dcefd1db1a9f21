//! The client's side: submitting jobs, and looking after them.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, StreamExt};
use launcher_config::options;
use launcher_deployer::{Deployer, Error, Health, Log, Site, cannot_fetch_printed};
use launcher_model::{JobId, Location, PrintedCopy, Problem, Record};
use launcher_planner::{Submission, task_manager_variables};
use launcher_platform::RecordStore;
use launcher_rpc::Credentials;
use launcher_runtime::inheritance;
use launcher_runtime::process::role_command;
use tokio::io::{AsyncBufReadExt, BufReader};
use tonic::transport::Channel;

use crate::folder::{JobFolder, LocalSpec, file_polling, is_locked, try_lock};

/// This is longer than any process of an ended job takes to exit, with the default grace period.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(20);
const LOG_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct LocalDeployer {
    jobs: PathBuf,
}

impl LocalDeployer {
    pub fn new() -> Result<Self, Problem> {
        Ok(Self { jobs: launcher_config::state_directory()?.join("jobs") })
    }

    fn folder(&self, id: &JobId) -> JobFolder {
        JobFolder(self.jobs.join(id.as_str()))
    }

    /// Builds the folder aside and renames it, so that a job is there whole or not at all.
    ///
    /// Returns the JobManager's log, which is locked already so that the new job never looks dead.
    /// Returns `None` if the job's folder exists.
    fn create(&self, submission: &Submission) -> anyhow::Result<Option<File>> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.jobs)?;
        let draft = tempfile::Builder::new()
            .prefix(crate::folder::DRAFT_PREFIX)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(&self.jobs)?;
        let folder = JobFolder(draft.path().to_owned());
        let locked_log = try_lock(&folder.job_manager_log())?;
        let config = &submission.config;
        let secrets = config
            .path(&options::LOCAL_SECRETS)
            .or_else(|| Some(launcher_config::user_directory()?.join("secrets")));
        let hadoop = config
            .path(&options::HADOOP_CONF_DIR)
            .or_else(launcher_hadoop::HadoopConfig::find_directory)
            .map(|folder| ("HADOOP_CONF_DIR".to_owned(), folder.display().to_string()));
        let variables = |pairs| hadoop.clone().into_iter().chain(pairs).collect();
        let spec = LocalSpec {
            job: submission.spec.clone(),
            secrets: secrets.unwrap_or_default(),
            job_manager_env: variables(launcher_planner::job_manager_variables(config)),
            task_manager_env: variables(task_manager_variables(config)),
        };
        fs::create_dir_all(folder.task_managers())?;
        fs::write(folder.spec(), serde_json::to_vec(&spec)?)?;
        Credentials::generate()?.write(&folder.runtime())?;
        fs::copy(submission.bundle.path(), folder.bundle())?;
        fs::write(folder.record(), Record { holds_files: true, ..submission.record.clone() }.to_json())?;
        match fs::rename(draft.path(), self.folder(&submission.spec.id).0) {
            Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) => {
                Ok(None)
            }
            Err(error) => Err(error.into()),
            Ok(()) => Ok(locked_log),
        }
    }

    /// Starts a supervisor, unless the job still has one or a JobManager.
    fn ensure_supervisor(folder: &JobFolder) -> io::Result<()> {
        match try_lock(&folder.job_manager_log())? {
            Some(locked_log) => Self::start_supervisor(folder, locked_log),
            None => Ok(()),
        }
    }

    /// The supervisor gets the locked log as its stderr, and so holds the lock for as long as it lives.
    fn start_supervisor(folder: &JobFolder, locked_log: File) -> io::Result<()> {
        let task_log = File::options().create(true).append(true).open(folder.task_log())?;
        inheritance::withhold_open_files();
        let mut supervisor = role_command("supervisor")?;
        supervisor
            .arg(&folder.0)
            .envs(folder.read_spec().map(|spec| spec.job_manager_env).unwrap_or_default())
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(task_log)
            .stderr(locked_log)
            .spawn()
            .map(drop)
    }

    async fn await_processes_gone(folder: &JobFolder, run: &str) {
        let backoff = file_polling();
        while is_locked(&folder.job_manager_log())
            && folder.holds_run(run)
            && backoff.elapsed() < RELEASE_TIMEOUT
        {
            backoff.sleep().await;
        }
    }

    fn unusable(&self, error: impl std::fmt::Display) -> Problem {
        let problem = Problem::new(format!("cannot use {}: {error}", self.jobs.display()));
        problem.hint("check its space and permissions, or set LAUNCHER_STATE_DIR")
    }
}

#[async_trait]
impl Deployer for LocalDeployer {
    fn site(&self) -> Site {
        Site::from([(options::TARGET.key.to_owned(), crate::NAME.to_owned())])
    }

    async fn deploy(&self, submission: &Submission) -> Result<(), Error> {
        let locked_log = self.create(submission).map_err(|error| Error::Cluster(self.unusable(error)))?;
        let folder = self.folder(&submission.spec.id);
        let started = match locked_log {
            Some(locked_log) => Self::start_supervisor(&folder, locked_log),
            None => Self::ensure_supervisor(&folder),
        };
        started.map_err(|error| Error::Cluster(self.unusable(error)))
    }

    fn records(&self, id: &JobId) -> Arc<dyn RecordStore> {
        Arc::new(self.folder(id))
    }

    async fn list(&self) -> Result<Vec<Record>, Problem> {
        let folders = JobFolder::all_in(&self.jobs).map_err(|error| self.unusable(error))?;
        let mut records = Vec::new();
        for folder in folders {
            match folder.read_record() {
                Ok(Some(record)) => records.push(record),
                Ok(None) => {}
                Err(problem) => tracing::warn!("{problem}"),
            }
        }
        Ok(records)
    }

    async fn health(&self, record: &Record) -> Result<Health, Problem> {
        let folder = self.folder(&record.status.id);
        if is_locked(&folder.job_manager_log()) {
            return Ok(Health::Running);
        }
        if folder.is_full() {
            return Ok(Health::Gone(folder.full_disk_reason()));
        }
        if record.commit.is_decided() && folder.read_spec().is_ok() {
            // The commit was decided, so a new JobManager must complete it.
            Self::ensure_supervisor(&folder).map_err(|error| self.unusable(error))?;
            return Ok(Health::Running);
        }
        let log = folder.job_manager_log();
        Ok(Health::Gone(format!(
            "the job's processes were killed, or the machine restarted; see {}",
            log.display()
        )))
    }

    async fn connect(&self, record: &Record, timeout: Duration) -> Result<Channel, Problem> {
        let credentials = Credentials::read(&self.folder(&record.status.id).runtime())
            .map_err(|error| self.unusable(error))?;
        let address = format!("127.0.0.1:{}", record.job_manager_port.unwrap_or_default());
        credentials.dial(&address, timeout).map_err(|error| self.unusable(error))
    }

    async fn log(&self, id: &JobId, follow: bool) -> Result<Option<Log>, Problem> {
        let folder = self.folder(id);
        let Ok(file) = crate::task_log::open(&folder.task_log()).map(tokio::fs::File::from_std) else {
            return Ok(None);
        };
        let lines = stream::unfold((BufReader::new(file), folder), move |(mut reader, folder)| async move {
            let mut line = Vec::new();
            let mut may_grow = follow;
            loop {
                reader.read_until(b'\n', &mut line).await.ok()?;
                if line.ends_with(b"\n") {
                    let line = String::from_utf8_lossy(&line).trim_start_matches('\0').to_owned();
                    return Some((line, (reader, folder)));
                }
                if !may_grow {
                    return None;
                }
                // One more read follows the JobManager's exit, so that its last lines are not missed.
                may_grow = is_locked(&folder.job_manager_log());
                tokio::time::sleep(LOG_POLL_INTERVAL).await;
            }
        });
        Ok(Some(lines.boxed()))
    }

    async fn printed(&self, record: &Record, copy: &PrintedCopy) -> Result<File, Problem> {
        let file = self.folder(&record.status.id).0.join(copy.file_name());
        File::open(&file).map_err(launcher_storage::at(file.display())).map_err(cannot_fetch_printed)
    }

    async fn release(&self, record: &Record) -> Result<(), Problem> {
        // A client may lack the job's access to buckets, so those are left to the job's own processes.
        let mut record = record.clone();
        record.staged.retain(|output| !matches!(output, Location::Object(_)));
        crate::cleanup::release(&self.folder(&record.status.id), &record).await;
        Ok(())
    }

    async fn await_release(&self, record: &Record) {
        Self::await_processes_gone(&self.folder(&record.status.id), &record.run).await;
    }

    async fn delete(&self, id: &JobId, run: &str) -> Result<(), Problem> {
        let folder = self.folder(id);
        Self::await_processes_gone(&folder, run).await;
        folder.remove_run(run).await.map_err(|error| self.unusable(error))
    }
}
