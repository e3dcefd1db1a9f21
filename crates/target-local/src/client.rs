//! The client's side: submitting jobs, and looking after them.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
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

use crate::folder::{JobFolder, LocalSpec, file_polling, hold, is_held};

/// Longer than any process of an ended job takes to go, at the default grace.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(20);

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
    fn create(&self, submission: &Submission) -> anyhow::Result<Option<File>> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.jobs)?;
        let draft = tempfile::Builder::new()
            .prefix(".new-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in(&self.jobs)?;
        let folder = JobFolder(draft.path().to_owned());
        let life = hold(&folder.job_manager_log())?;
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
            renamed => Ok(renamed.map(|()| life)?),
        }
    }

    /// Without `life`, only if no process of the job holds it.
    fn start_supervisor(folder: &JobFolder, life: Option<File>) -> io::Result<()> {
        let Some(life) = life.map_or_else(|| hold(&folder.job_manager_log()), |life| Ok(Some(life)))? else {
            return Ok(());
        };
        let task_log = File::options().create(true).append(true).open(folder.task_log())?;
        inheritance::withhold_open_files();
        let mut supervisor = role_command("supervisor")?;
        supervisor
            .arg(&folder.0)
            .envs(folder.read_spec().map(|spec| spec.job_manager_env).unwrap_or_default())
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(task_log)
            .stderr(life)
            .spawn()
            .map(drop)
    }

    async fn await_processes_gone(folder: &JobFolder, run: &str) {
        let backoff = file_polling();
        while is_held(&folder.job_manager_log())
            && folder.holds_run(run)
            && backoff.elapsed() < RELEASE_TIMEOUT
        {
            backoff.sleep().await;
        }
    }

    fn trouble(&self, error: impl std::fmt::Display) -> Problem {
        let problem = Problem::new(format!("cannot use {}: {error}", self.jobs.display()));
        problem.hint("check its space and permissions, or set LAUNCHER_STATE_DIR")
    }
}

#[async_trait]
impl Deployer for LocalDeployer {
    fn site(&self) -> Site {
        Site::from([(options::TARGET.0.key.to_owned(), crate::NAME.to_owned())])
    }

    async fn deploy(&self, submission: &Submission) -> Result<(), Error> {
        let life = self.create(submission).map_err(|error| Error::Cluster(self.trouble(error)))?;
        Self::start_supervisor(&self.folder(&submission.spec.id), life)
            .map_err(|error| Error::Cluster(self.trouble(error)))
    }

    fn records(&self, id: &JobId) -> Arc<dyn RecordStore> {
        Arc::new(self.folder(id))
    }

    async fn list(&self) -> Result<Vec<Record>, Problem> {
        let folders = JobFolder::all_in(&self.jobs).map_err(|error| self.trouble(error))?;
        let read = |folder: JobFolder| {
            folder.read_record().inspect_err(|problem| tracing::warn!("{problem}")).ok()?
        };
        Ok(folders.into_iter().filter_map(read).collect())
    }

    async fn health(&self, record: &Record) -> Result<Health, Problem> {
        let folder = self.folder(&record.status.id);
        if is_held(&folder.job_manager_log()) {
            return Ok(Health::Running);
        }
        if folder.is_full() {
            return Ok(Health::Gone(folder.full_disk_reason()));
        }
        if record.commit.is_decided() && folder.read_spec().is_ok() {
            Self::start_supervisor(&folder, None).map_err(|error| self.trouble(error))?;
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
            .map_err(|error| self.trouble(error))?;
        let address = format!("127.0.0.1:{}", record.job_manager_port.unwrap_or_default());
        credentials.dial(&address, timeout).map_err(|error| self.trouble(error))
    }

    async fn log(&self, id: &JobId, follow: bool) -> Result<Option<Log>, Problem> {
        let folder = self.folder(id);
        let Ok(file) = tokio::fs::File::open(folder.task_log()).await else { return Ok(None) };
        let lines = stream::unfold((BufReader::new(file), folder), move |(mut reader, folder)| async move {
            let (mut line, mut may_grow) = (Vec::new(), follow);
            loop {
                reader.read_until(b'\n', &mut line).await.ok()?;
                if line.ends_with(b"\n") {
                    return Some((String::from_utf8_lossy(&line).into_owned(), (reader, folder)));
                }
                may_grow.then_some(())?;
                may_grow = is_held(&folder.job_manager_log());
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
        Ok(Some(Log { source: id.to_string(), lines: lines.boxed() }))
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
        folder.remove_run(run).await.map_err(|error| self.trouble(error))
    }
}
