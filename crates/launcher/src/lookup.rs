//! Finds jobs. It looks first where this user submitted them, and then in `history.dir`.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};

use launcher_config::{Config, options};
use launcher_deployer::client::JobClient;
use launcher_deployer::{Deployer, Error};
use launcher_history::{Archive, Stream};
use launcher_model::{JobId, Location, Problem, Record, text};
use launcher_storage::Stores;

use crate::arguments::{JobName, Options};
use crate::registry::{ENGINES, TARGETS, choose_target};
use crate::{configuration, sites};

/// Keeps the configuration's layers apart, because a job's remembered site goes between them.
pub struct Lookup {
    file: Config,
    command_line: Config,
    stores: Stores,
}

pub struct FoundJob {
    pub record: Record,
    /// This is `None` if only the history has the job.
    pub client: Option<JobClient>,
    pub history: Option<History>,
    /// The target could not be asked, and may have a later run than the history.
    pub may_be_superseded: bool,
    /// This tells the user where the record is from, if it is not from the target.
    pub remark: Option<String>,
}

/// Wraps an [`Archive`] for async code. Each call runs on a blocking thread, and has a timeout.
#[derive(Clone)]
pub struct History {
    pub archive: Archive,
    timeout: Duration,
}

impl Lookup {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let file = configuration::load().map_err(Error::Usage)?;
        let command_line = configuration::from_command_line(options, &file).map_err(Error::Usage)?;
        configuration::warn_of_unknown_keys(&command_line);
        Ok(Self { file, command_line, stores: Stores::from_environment() })
    }

    pub fn config_at(&self, site: &Config) -> Config {
        configuration::merge(self.file.clone(), site, &self.command_line)
    }

    /// Returns the configuration that leads to where this user submitted the job, unless the
    /// command line says otherwise.
    fn config_for(&self, name: &JobName) -> Config {
        let mut site = sites::recall(name.as_str());
        if let JobName::Application { target, .. } = name {
            site.insert(options::TARGET.key.to_owned(), target.to_string());
        }
        for target in TARGETS.iter() {
            target.forget_overridden(&mut site, &self.command_line);
        }
        self.config_at(&sites::to_config(&site))
    }

    /// The history that `history.dir` names, if it is set.
    pub fn history(&self, config: &Config) -> Option<History> {
        let folder = configuration::location(config, &options::HISTORY_DIR)?;
        Some(History {
            archive: Archive::new(&self.stores, &folder),
            timeout: config.get(&options::CLIENT_TIMEOUT),
        })
    }

    pub async fn client(&self, name: &JobName) -> Result<JobClient, Error> {
        client_at(&self.config_for(name), name).await
    }

    pub async fn find(&self, name: &JobName) -> Result<FoundJob, Error> {
        let config = self.config_for(name);
        choose_target(&config).map_err(Error::Usage)?;
        let history = self.history(&config);
        let client = match client_at(&config, name).await {
            Ok(client) => client,
            Err(error) => return find_in_history(name, history, Miss::Unreachable(error)).await,
        };
        match client.find().await {
            Ok(Some(record)) => {
                let history = self.history_of(&record, history, config.get(&options::CLIENT_TIMEOUT));
                Ok(FoundJob { record, client: Some(client), history, may_be_superseded: false, remark: None })
            }
            Ok(None) => find_in_history(name, history, Miss::Unknown(client.unknown())).await,
            Err(problem) => find_in_history(name, history, Miss::Unreachable(Error::Cluster(problem))).await,
        }
    }

    /// Chooses between the history that a job's record names and the one that is configured here.
    fn history_of(&self, record: &Record, configured: Option<History>, timeout: Duration) -> Option<History> {
        let Some(recorded) = &record.history else { return configured };
        let recorded = History { archive: Archive::new(&self.stores, &recorded.folder), timeout };
        // A volume may have another path here, but a URL is the same everywhere.
        if recorded.archive.folder.is_url() { Some(recorded) } else { configured.or(Some(recorded)) }
    }

    pub fn has_options(&self) -> bool {
        self.command_line.set_options().next().is_some()
    }

    pub fn imply_kubernetes(&mut self) -> Result<(), Error> {
        launcher_target_kubernetes::imply_target("-A or -l", &mut self.command_line).map_err(Error::Usage)
    }
}

/// Why the target gave no record of a job.
enum Miss {
    /// The target answered that it has no such job.
    Unknown(Error),
    Unreachable(Error),
}

/// Fails with the target's own error if the history lacks the job too.
async fn find_in_history(name: &JobName, history: Option<History>, miss: Miss) -> Result<FoundJob, Error> {
    let may_be_superseded = matches!(miss, Miss::Unreachable(_));
    let (Miss::Unknown(error) | Miss::Unreachable(error)) = miss;
    let JobName::Id(id) = name.clone() else { return Err(error) };
    let Some(history) = history else { return Err(error) };
    let cause = &error.problem().message;
    let record = match history.call(move |archive| archive.record(&id)).await {
        Ok(Some(record)) => record,
        Ok(None) => return Err(error),
        Err(problem) => {
            let message = format!("{cause}, and {}", problem.message);
            return Err(Error::Cluster(Problem { message, ..problem }));
        }
    };
    let caveat = if record.has_ended() && !may_be_superseded { "" } else { ", and may be out of date" };
    let remark = Some(format!("this is from the history in {}{caveat}; {cause}", history.archive.folder));
    Ok(FoundJob { record, client: None, history: Some(history), may_be_superseded, remark })
}

pub async fn connect(config: &Config) -> Result<Arc<dyn Deployer>, Error> {
    choose_target(config).map_err(Error::Usage)?.connect(config).await.map_err(Error::Usage)
}

async fn client_at(config: &Config, name: &JobName) -> Result<JobClient, Error> {
    let deployer = connect(config).await?;
    let timeout = config.get(&options::CLIENT_TIMEOUT);
    match name {
        JobName::Id(id) => {
            let client = JobClient::new(deployer.clone(), id.clone(), timeout);
            if ENGINES.is_own_id(id.as_str())
                && client.is_absent().await
                && let Some(id) = find_by_engines_id(&*deployer, id).await
            {
                return Ok(JobClient::new(deployer, id, timeout));
            }
            Ok(client)
        }
        JobName::Application { id, .. } => JobClient::of_application(deployer, id, timeout).await,
    }
}

/// A job for which its user chose an id may have another one in its engine.
async fn find_by_engines_id(deployer: &dyn Deployer, wanted: &JobId) -> Option<JobId> {
    let has_id = |record: &Record| {
        ENGINES.report(&record.status).is_some_and(|report| report.job_id == wanted.as_str())
    };
    let record = deployer.list().await.ok()?.into_iter().find(has_id)?;
    Some(record.status.id)
}

impl FoundJob {
    pub fn has_log_only_in_pods(&self) -> bool {
        self.record.history.is_none()
            && self.client.as_ref().is_some_and(|client| !client.deployer.keeps_logs())
    }
    /// The history, if it has more of the job's logs than the target does.
    pub fn fuller_history(&self) -> Option<&History> {
        let target_keeps_logs = self.client.as_ref().is_some_and(|client| client.deployer.keeps_logs());
        let has_written_history = self.record.history.is_some() && self.record.epoch > 0;
        if has_written_history && !target_keeps_logs { self.history.as_ref() } else { None }
    }
}

impl History {
    pub async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Archive) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let archive = self.archive.clone();
        let task = tokio::task::spawn_blocking(move || call(&archive));
        match tokio::time::timeout(self.timeout, task).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(panic)) => Err(Problem::new(panic.to_string())),
            Err(_) => {
                let timeout = text::duration(self.timeout);
                let message = format!("the history in {} gave no answer for {timeout}", self.archive.folder);
                Err(Problem::new(message).hint("check the access to it"))
            }
        }
    }

    /// Reads one of a run's logs in segments of whole lines. Fails if this machine sees nothing of the run.
    pub async fn read(
        &self,
        record: &Record,
        stream: Stream,
    ) -> Result<BoxStream<'static, Result<String, Problem>>, Problem> {
        let record = record.clone();
        let Some(segments) = self.call(move |archive| archive.segments(&record, stream)).await? else {
            let message = format!("this machine does not see the job's history in {}", self.archive.folder);
            return Err(Problem::new(message)
                .hint("mount or copy that folder, and name it with -Dhistory.dir=FOLDER"));
        };
        let history = self.clone();
        let read = move |segment: Location| {
            let history = history.clone();
            async move { history.call(move |archive| archive.lines_of(&segment)).await }
        };
        Ok(stream::iter(segments).map(read).buffered(4).boxed())
    }
}
