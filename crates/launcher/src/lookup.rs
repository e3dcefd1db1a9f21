//! Finding jobs: where this user submitted them, and after that in `history.dir`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use launcher_config::{Config, options};
use launcher_deployer::client::JobClient;
use launcher_deployer::{Deployer, Error};
use launcher_history::{Archive, Stream};
use launcher_model::{JobId, JobStatus, Location, Problem, Record, text};
use launcher_storage::Stores;

use crate::arguments::{JobName, Options};
use crate::registry::{ENGINES, TARGETS, choose_target};
use crate::{configuration, sites};

/// The configuration below and above the note on where a job was submitted.
pub struct Lookup {
    file: Config,
    command_line: Config,
    stores: Stores,
}

pub struct Found {
    pub record: Record,
    /// Absent if only the history has the job.
    pub client: Option<JobClient>,
    pub history: Option<History>,
    /// The target could not be asked, and may have a later run than the history.
    pub may_be_superseded: bool,
    /// What the reader should know about where the record is from.
    pub remark: Option<String>,
}

/// An [`Archive`] for those who must not block, or wait for ever.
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

    /// Leads to where this user submitted the job, unless the command line says otherwise.
    fn config_for(&self, name: &JobName) -> Config {
        let mut site = sites::recall(name.as_str());
        if let JobName::Application { target, .. } = name {
            site.insert(options::TARGET.0.key.to_owned(), target.to_string());
        }
        for target in TARGETS.iter() {
            target.forget_overridden(&mut site, &self.command_line);
        }
        self.config_at(&sites::to_config(&site))
    }

    /// The history that `history.dir` names, if it is set.
    pub fn history(&self, config: &Config) -> Option<History> {
        let mut folder = Location::parse(config.find(&options::HISTORY_DIR)?);
        if !folder.is_url() {
            folder = Location::Disk(config.path(&options::HISTORY_DIR)?);
        }
        Some(History {
            archive: Archive::new(&self.stores, &folder),
            timeout: config.get(&options::CLIENT_TIMEOUT),
        })
    }

    pub async fn client(&self, name: &JobName) -> Result<JobClient, Error> {
        client_at(&self.config_for(name), name).await
    }

    pub async fn find(&self, name: &JobName) -> Result<Found, Error> {
        let config = self.config_for(name);
        choose_target(&config).map_err(Error::Usage)?;
        let (history, timeout) = (self.history(&config), config.get(&options::CLIENT_TIMEOUT));
        let on_target = async {
            let client = client_at(&config, name).await?;
            Ok::<_, Error>((client.find().await.map_err(Error::Cluster)?, client))
        };
        let (error, may_be_superseded) = match on_target.await {
            Ok((Some(record), client)) => {
                let own = record
                    .history
                    .as_ref()
                    .map(|it| History { archive: Archive::new(&self.stores, &it.folder), timeout });
                // A volume may have another path here, but a URL is the same everywhere.
                let history = own.clone().filter(|it| it.archive.folder.is_url()).or(history).or(own);
                return Ok(Found {
                    record,
                    client: Some(client),
                    history,
                    may_be_superseded: false,
                    remark: None,
                });
            }
            Ok((None, client)) => (client.unknown(), false),
            Err(error) => (error, true),
        };
        let (JobName::Id(id), Some(history)) = (name.clone(), history) else { return Err(error) };
        let absence = &error.problem().message;
        let stored = history.ask(move |archive| archive.record(&id)).await;
        let stored = stored
            .map_err(|problem| Problem { message: format!("{absence}, and {}", problem.message), ..problem });
        let Some(record) = stored.map_err(Error::Cluster)? else { return Err(error) };
        let age = if record.has_ended() && !may_be_superseded { "" } else { ", and may be out of date" };
        let remark = Some(format!("this is from the history in {}{age}; {absence}", history.archive.folder));
        Ok(Found { record, client: None, history: Some(history), may_be_superseded, remark })
    }

    /// The configured target's jobs, oldest first. With no `-t` or `-D`, also those wherever else this user has
    /// submitted one, and why some of those places cannot be read.
    pub async fn jobs(&self) -> Result<(Vec<JobStatus>, Vec<String>), Error> {
        let is_directed = self.command_line.set_options().next().is_some();
        let remembered =
            if is_directed { Vec::new() } else { sites::all().iter().map(sites::to_config).collect() };
        let at = |site: &Config| jobs_at(self.config_at(site));
        let (own, others) = tokio::join!(at(&Config::default()), join_all(remembered.iter().map(at)));
        let (mut jobs, mut warnings) = (own?, Vec::new());
        for other in others {
            jobs.extend(
                other.map_err(|error| warnings.push(error.problem().message.clone())).unwrap_or_default(),
            );
        }
        let jobs: BTreeMap<_, _> =
            jobs.into_iter().map(|job| ((job.submitted_at, job.id.clone()), job)).collect();
        Ok((jobs.into_values().collect(), warnings))
    }
}

async fn connect(config: &Config) -> Result<Arc<dyn Deployer>, Error> {
    choose_target(config).map_err(Error::Usage)?.connect(config).await.map_err(Error::Usage)
}

async fn client_at(config: &Config, name: &JobName) -> Result<JobClient, Error> {
    let (deployer, timeout) = (connect(config).await?, config.get(&options::CLIENT_TIMEOUT));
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

async fn jobs_at(config: Config) -> Result<Vec<JobStatus>, Error> {
    let deployer = connect(&config).await?;
    let records = deployer.list().await.map_err(Error::Cluster)?;
    // The record of a job whose JobManager is gone says RUNNING until someone looks.
    let up_to_date = |record: Record| {
        let client =
            JobClient::new(deployer.clone(), record.status.id.clone(), config.get(&options::CLIENT_TIMEOUT));
        async move {
            if record.has_ended() { record.status } else { client.status().await.unwrap_or(record).status }
        }
    };
    let kept: Vec<_> =
        records.into_iter().filter(|record| !record.has_expired(Timestamp::now())).map(up_to_date).collect();
    Ok(stream::iter(kept).buffer_unordered(16).collect().await)
}

impl Found {
    /// The history, if it has more of the job's logs than the target does.
    pub fn fuller_history(&self) -> Option<&History> {
        let is_fuller = self.client.as_ref().is_none_or(|client| !client.deployer.keeps_logs());
        self.history.as_ref().filter(|_| is_fuller && self.record.history.is_some() && self.record.epoch > 0)
    }
}

impl History {
    pub async fn ask<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Archive) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let archive = self.archive.clone();
        let answer =
            tokio::time::timeout(self.timeout, tokio::task::spawn_blocking(move || call(&archive))).await;
        let silence = |_| {
            let (folder, timeout) = (&self.archive.folder, text::duration(self.timeout));
            Problem::new(format!("the history in {folder} gave no answer for {timeout}"))
                .hint("check the access to it")
        };
        answer.map_err(silence)?.map_err(|panic| Problem::new(panic.to_string()))?
    }

    /// Segments of whole lines. It is an error that this machine sees nothing of the run.
    pub async fn read(
        &self,
        record: &Record,
        stream: Stream,
    ) -> Result<BoxStream<'static, Result<String, Problem>>, Problem> {
        let record = record.clone();
        let segments =
            self.ask(move |archive| archive.segments(&record, stream)).await?.ok_or_else(|| {
                Problem::new(format!(
                    "this machine does not see the job's history in {}",
                    self.archive.folder
                ))
                .hint("mount or copy that folder, and name it with -Dhistory.dir=FOLDER")
            })?;
        let history = self.clone();
        let read = move |segment: Location| {
            let history = history.clone();
            async move { history.ask(move |archive| archive.lines_of(&segment)).await }
        };
        Ok(stream::iter(segments).map(read).buffered(4).boxed())
    }
}
