//! `launcher ui`: where the pages get their jobs from.

mod tracker;

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, StreamExt};
use launcher_config::Config;
use launcher_deployer::Error;
use launcher_model::{JobId, JobStatus, Problem};
use launcher_ui::{Jobs, Listing, Server, View};
use tokio::sync::Mutex;

use self::tracker::Tracker;
use super::run::interrupt;
use crate::Exit;
use crate::arguments::{JobName, Ui};
use crate::lookup::{History, Lookup};
use crate::output::{note, print};

/// The jobs whose traces stay in memory.
const TRACKED_JOBS: usize = 4;
const LISTED_FROM_HISTORY: usize = 5_000;

pub async fn ui(arguments: Ui) -> Result<Exit, Error> {
    let lookup = Lookup::new(&arguments.options)?;
    let first = match &arguments.id {
        Some(name) => Some(Tracker::new(lookup.find(name).await?)),
        None => None,
    };
    let first = match (first, &arguments.export) {
        (Some(tracker), Some(file)) => return export(tracker, file).await,
        (first, _) => first.map(|tracker| (tracker.id().clone(), Arc::new(Mutex::new(Some(tracker))))),
    };
    let interrupt = interrupt()?;
    let server = Server::bind(arguments.port.unwrap_or(0)).await.map_err(Error::Usage)?;
    print(format!("{}\n", server.url(first.as_ref().map(|(id, _)| id))))?;
    note("Open that address in a browser. It holds the key to these pages; Ctrl-C stops serving them.");
    let jobs = Source { lookup, tracked: Mutex::new(first.into_iter().collect()), stored: Mutex::default() };
    tokio::select! {
        () = server.serve(Arc::new(jobs)) => {}
        () = interrupt => {}
    }
    Ok(Exit::Success)
}

async fn export(mut tracker: Tracker, file: &Path) -> Result<Exit, Error> {
    let view = tracker.snapshot().await;
    view.remarks.iter().for_each(|remark| note(format!("note: {remark}")));
    std::fs::write(file, launcher_ui::export(&view)).map_err(|error| {
        Error::Usage(
            Problem::new(format!("cannot write {}: {error}", file.display())).hint("give another `--export`"),
        )
    })?;
    note(format!(
        "Wrote {}. It has tasks' inputs by name and what failed tasks printed, so read it before you send it on.",
        file.display()
    ));
    Ok(Exit::Success)
}

type Slot = Arc<Mutex<Option<Tracker>>>;

struct Source {
    lookup: Lookup,
    /// The last that was looked at comes first.
    tracked: Mutex<VecDeque<(JobId, Slot)>>,
    /// The history's ended jobs, by the size of their record.
    stored: Mutex<HashMap<(JobId, u64), JobStatus>>,
}

impl Source {
    async fn slot(&self, id: &JobId) -> Slot {
        let mut tracked = self.tracked.lock().await;
        let known = tracked.iter().position(|(its, _)| its == id).and_then(|index| tracked.remove(index));
        let (id, slot) = known.unwrap_or_else(|| (id.clone(), Slot::default()));
        tracked.push_front((id, slot.clone()));
        tracked.truncate(TRACKED_JOBS);
        slot
    }

    async fn add_history(&self, history: History, listing: &mut Listing) -> Result<(), Problem> {
        let mut ids = history.ask(|archive| archive.ids()).await?;
        let on_target: std::collections::HashSet<_> = listing.jobs.iter().map(|job| &job.id).collect();
        ids.retain(|(id, _)| !on_target.contains(id));
        if ids.drain(LISTED_FROM_HISTORY.min(ids.len())..).len() > 0 {
            listing.remarks.push(format!(
                "only {LISTED_FROM_HISTORY} jobs of the history are listed; `launcher ui ID` opens any"
            ));
        }
        let mut stored = self.stored.lock().await;
        let read = |key: (JobId, u64)| {
            let (known, history, id) = (stored.get(&key).cloned(), history.clone(), key.0.clone());
            async move {
                let read = history.ask(move |archive| Ok(archive.record(&id)?.map(|record| record.status)));
                (key, if known.is_some() { Ok(known) } else { read.await })
            }
        };
        let reads: Vec<_> = ids.into_iter().map(read).collect();
        let answers: Vec<_> = stream::iter(reads).buffer_unordered(16).collect().await;
        stored.clear();
        let mut outcome = Ok(());
        for (key, answer) in answers {
            let Some(job) = answer.map_err(|problem| outcome = Err(problem)).ok().flatten() else { continue };
            stored.extend(job.state.has_ended().then(|| (key, job.clone())));
            listing.jobs.push(job);
        }
        outcome
    }
}

#[async_trait]
impl Jobs for Source {
    async fn list(&self) -> Listing {
        let listed = self.lookup.jobs().await;
        let (jobs, remarks) = listed.unwrap_or_else(|error| (Vec::new(), vec![error.problem().to_reason()]));
        let mut listing = Listing { jobs, remarks };
        if let Some(history) = self.lookup.history(&self.lookup.config_at(&Config::default()))
            && let Err(problem) = self.add_history(history, &mut listing).await
        {
            listing.remarks.push(problem.to_reason());
        }
        listing
    }

    async fn view(&self, id: &JobId) -> Result<View, Problem> {
        let slot = self.slot(id).await;
        let mut slot = slot.lock().await;
        if let Some(tracker) = &mut *slot
            && tracker.renew().await
        {
            return Ok(tracker.view().await);
        }
        let found =
            self.lookup.find(&JobName::Id(id.clone())).await.map_err(|error| error.problem().clone())?;
        Ok(match &mut *slot {
            Some(tracker) if tracker.is_of(&found) => tracker.continue_with(found),
            other => other.insert(Tracker::new(found)),
        }
        .view()
        .await)
    }
}
