//! `launcher ui` serves or exports jobs' pages. This module finds the jobs, and `launcher_ui` renders them.

mod attempt_log;
mod export;
mod tracker;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, StreamExt};
use launcher_config::Config;
use launcher_deployer::Error;
use launcher_model::{JobId, JobStatus, Problem};
use launcher_rpc::proto::{Page, PagePath};
use launcher_ui::{AttemptLog, AttemptName, EngineReply, Jobs, Listing, Server, View};
use tokio::sync::Mutex;

use self::tracker::Tracker;
use crate::arguments::{JobName, Ui};
use crate::exit::Exit;
use crate::interrupt::interrupt;
use crate::lookup::{FoundJob, History, Lookup};
use crate::output::{note, print};

/// The traces of this many jobs stay in memory.
const MAX_TRACKED_JOBS: usize = 4;
const MAX_LISTED_FROM_HISTORY: usize = 5_000;

pub async fn ui(arguments: Ui) -> Result<Exit, Error> {
    let lookup = Lookup::new(&arguments.options)?;
    let mut tracked = VecDeque::new();
    if let Some(name) = &arguments.id {
        let tracker = Tracker::new(lookup.find(name).await?);
        if let Some(file) = &arguments.export {
            return export::export(tracker, file).await;
        }
        tracked.push_back((tracker.id().clone(), Arc::new(Mutex::new(Some(tracker)))));
    }
    let interrupt = interrupt()?;
    let server = Server::bind(arguments.port.unwrap_or(0)).await.map_err(Error::Usage)?;
    print(format!("{}\n", server.url(tracked.front().map(|(id, _)| id))))?;
    note("Open that address in a browser. It holds the key to these pages; Ctrl-C stops serving them.");
    let jobs = JobSource { lookup, tracked: Mutex::new(tracked), stored: Mutex::default() };
    tokio::select! {
        () = server.serve(Arc::new(jobs)) => {}
        () = interrupt => {}
    }
    Ok(Exit::Success)
}

/// It holds `None` until the job has been found. Requests for the same job take turns at its lock.
type SharedTracker = Arc<Mutex<Option<Tracker>>>;

struct JobSource {
    lookup: Lookup,
    /// The job that was viewed last comes first.
    tracked: Mutex<VecDeque<(JobId, SharedTracker)>>,
    /// This caches the history's ended jobs. The key includes the record's size, so that a rerun is noticed.
    stored: Mutex<HashMap<(JobId, u64), JobStatus>>,
}

impl JobSource {
    async fn find(&self, id: &JobId) -> Result<FoundJob, Problem> {
        self.lookup.find(&JobName::Id(id.clone())).await.map_err(|error| error.problem().clone())
    }

    async fn tracker_of(&self, id: &JobId) -> SharedTracker {
        let mut tracked = self.tracked.lock().await;
        let position = tracked.iter().position(|(tracked_id, _)| tracked_id == id);
        let known = position.and_then(|index| tracked.remove(index));
        let tracker = known.map(|(_, tracker)| tracker).unwrap_or_default();
        tracked.push_front((id.clone(), tracker.clone()));
        tracked.truncate(MAX_TRACKED_JOBS);
        tracker
    }

    /// Adds the jobs that only the history has. A record that cannot be read does not keep the others out.
    async fn add_history(&self, history: History, listing: &mut Listing) -> Result<(), Problem> {
        let mut ids = history.call(|archive| archive.ids()).await?;
        let on_target: HashSet<_> = listing.jobs.iter().map(|job| &job.id).collect();
        ids.retain(|(id, _)| !on_target.contains(id));
        if ids.len() > MAX_LISTED_FROM_HISTORY {
            ids.truncate(MAX_LISTED_FROM_HISTORY);
            listing.remarks.push(format!(
                "only {MAX_LISTED_FROM_HISTORY} jobs of the history are listed; `launcher ui ID` opens any"
            ));
        }
        let mut stored = self.stored.lock().await;
        let read = |key: (JobId, u64)| {
            let cached = stored.get(&key).cloned();
            let history = history.clone();
            async move {
                if cached.is_some() {
                    return (key, Ok(cached));
                }
                let id = key.0.clone();
                let status =
                    history.call(move |archive| Ok(archive.record(&id)?.map(|record| record.status)));
                (key, status.await)
            }
        };
        let reads: Vec<_> = ids.into_iter().map(read).collect();
        let answers: Vec<_> = stream::iter(reads).buffer_unordered(16).collect().await;
        stored.clear();
        let mut outcome = Ok(());
        for (key, answer) in answers {
            match answer {
                Ok(Some(job)) => {
                    if job.state.has_ended() {
                        stored.insert(key, job.clone());
                    }
                    listing.jobs.push(job);
                }
                Ok(None) => {}
                Err(problem) => outcome = Err(problem),
            }
        }
        outcome
    }
}

#[async_trait]
impl Jobs for JobSource {
    async fn list(&self) -> Listing {
        let mut listing = match crate::listing::jobs(&self.lookup, Default::default()).await {
            Ok((jobs, remarks)) => {
                Listing { jobs: jobs.into_iter().map(|job| job.record.status).collect(), remarks }
            }
            Err(error) => Listing { jobs: Vec::new(), remarks: vec![error.problem().to_reason()] },
        };
        if let Some(history) = self.lookup.history(&self.lookup.config_at(&Config::default()))
            && let Err(problem) = self.add_history(history, &mut listing).await
        {
            listing.remarks.push(problem.to_reason());
        }
        listing
    }

    async fn engine_page(&self, id: &JobId, path: &str) -> Result<EngineReply, Problem> {
        let shared = self.tracker_of(id).await;
        let mut job_manager = {
            let mut current = shared.lock().await;
            let tracker = match &mut *current {
                Some(tracker) => tracker,
                none => none.insert(Tracker::new(self.find(id).await?)),
            };
            tracker.job_manager().await?
        };
        match job_manager.get_engine_page(PagePath { path: path.to_owned() }).await {
            Ok(reply) => {
                let Page { status, content_type, body } = reply.into_inner();
                Ok(EngineReply { status: status as u16, content_type, body: body.into() })
            }
            Err(status) => {
                // The next request looks the job up again, since it may have ended or got another JobManager.
                *shared.lock().await = None;
                Err(Problem::new(launcher_rpc::describe(&status)).hint("try again in a moment"))
            }
        }
    }

    async fn log(&self, id: &JobId, attempt: AttemptName) -> Result<AttemptLog, Problem> {
        attempt_log::read(&self.find(id).await?, attempt).await.map_err(|error| error.problem().clone())
    }

    async fn view(&self, id: &JobId) -> Result<View, Problem> {
        let shared = self.tracker_of(id).await;
        let mut current = shared.lock().await;
        if let Some(tracker) = &mut *current
            && tracker.refresh_record().await
        {
            return Ok(tracker.view().await);
        }
        let found = self.find(id).await?;
        let tracker = match &mut *current {
            Some(tracker) if tracker.is_same_run(&found) => tracker.continue_with(found),
            other => other.insert(Tracker::new(found)),
        };
        Ok(tracker.view().await)
    }
}
