//! Keeps one job's trace in memory, and reads what is new each time that the job's page is asked for.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{BoxStream, StreamExt};
use launcher_history::{Outcome, Profile, Stream, TraceEvent};
use launcher_model::{JobId, JobState, Location, Problem, SkippedItem, limits};
use launcher_rpc::{JobManagerClient, job_manager_client};
use launcher_ui::View;
use tokio::time::{Instant, timeout};

use crate::lookup::FoundJob;
use crate::registry::ENGINES;
use crate::skipped;

/// A followed log that is silent this long has been read to its end, for now.
const IDLE_TIMEOUT: Duration = Duration::from_millis(60);
/// A page waits at most this long for a followed log whose lines keep coming.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(2);
/// Reading a whole log fails if no line comes for this long.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// An open page asks again and again, and each try downloads the job's whole log.
const RETRY_PAUSE: Duration = Duration::from_secs(60);

pub struct Tracker {
    found: FoundJob,
    profile: Arc<Profile>,
    followed: Option<BoxStream<'static, String>>,
    /// The traces of the JobManagers before this epoch have been read from the history.
    epoch: u32,
    /// When the trace was last read after the job's end.
    read_at_end: Option<Instant>,
    read_error: Option<Problem>,
    job_manager: Option<JobManagerClient>,
    /// The first of the items that the job skipped, once it has finished.
    skipped: Vec<SkippedItem>,
}

impl Tracker {
    pub fn new(found: FoundJob) -> Self {
        let profile = Arc::new(Profile::new(limits::SHOWN_ATTEMPTS));
        Self {
            found,
            profile,
            followed: None,
            epoch: 1,
            read_at_end: None,
            read_error: None,
            job_manager: None,
            skipped: Vec::new(),
        }
    }

    pub fn id(&self) -> &JobId {
        &self.found.record.status.id
    }

    /// The history's folder, if the job's target no longer has it.
    pub fn history_that_it_is_from(&self) -> Option<&Location> {
        let history = self.found.history.as_ref().filter(|_| self.found.client.is_none())?;
        Some(&history.archive.folder)
    }

    pub fn is_same_run(&self, found: &FoundJob) -> bool {
        found.record.run == self.found.record.run
    }

    pub fn continue_with(&mut self, found: FoundJob) -> &mut Self {
        self.found = found;
        self
    }

    /// Connects on first use.
    pub async fn job_manager(&mut self) -> Result<JobManagerClient, Problem> {
        if let Some(known) = &self.job_manager {
            return Ok(known.clone());
        }
        self.refresh_record().await;
        let record = &self.found.record;
        let client = match &self.found.client {
            Some(client) if !record.has_ended() && record.epoch > 0 => client,
            _ => {
                return Err(Problem::new(format!(
                    "job {} does not run, so its engine has no page",
                    self.id()
                )));
            }
        };
        let channel = client.deployer.connect(record, READ_TIMEOUT).await?;
        Ok(self.job_manager.insert(job_manager_client(channel)).clone())
    }

    /// Returns false if the job has to be looked up again.
    pub async fn refresh_record(&mut self) -> bool {
        let Some(client) = &self.found.client else { return false };
        match client.status().await {
            Ok(record) if record.run == self.found.record.run => {
                self.found.record = record;
                true
            }
            _ => false,
        }
    }

    /// This is quick for a running job, since it reads on from where the last call stopped.
    pub async fn view(&mut self) -> View {
        if self.found.record.has_ended() || self.found.client.is_none() {
            return self.snapshot().await;
        }
        let has_new_job_manager = self.found.record.epoch > self.epoch;
        self.epoch = self.found.record.epoch;
        if has_new_job_manager {
            self.followed = None;
            _ = self.read_history().await;
        }
        self.read_error = self.follow().await.err();
        self.to_view()
    }

    /// Reads the whole trace so far, from the history and from the target's log.
    pub async fn snapshot(&mut self) -> View {
        let is_current =
            self.read_at_end.is_some_and(|time| self.read_error.is_none() || time.elapsed() < RETRY_PAUSE);
        if !is_current {
            self.followed = None;
            let from_history = self.read_history().await;
            let from_log = self.read_log().await;
            self.read_error = from_history.and(from_log).err();
            if self.lacks_attempts() {
                _ = Arc::make_mut(&mut self.profile).add_packed(&self.found.record.profile);
            }
            self.read_skipped_items().await;
            if self.found.record.has_ended() {
                self.read_at_end = Some(Instant::now());
            }
        }
        self.to_view()
    }

    /// If the whole list cannot be read, the page shows those that the record has, and says how many there were.
    async fn read_skipped_items(&mut self) {
        let FoundJob { record, client, history, .. } = &self.found;
        if record.status.state != JobState::Finished {
            return;
        }
        let archive = history.as_ref().map(|history| &history.archive);
        let all = skipped::fetch(record, client.as_ref(), archive).await;
        let known = all.as_ref().unwrap_or(&record.skipped.first);
        self.skipped =
            known.iter().take(limits::SHOWN_SKIPPED_ITEMS).map(SkippedItem::without_detail).collect();
    }

    fn lacks_attempts(&self) -> bool {
        let attempts = self.profile.attempts.values();
        let succeeded = attempts.filter(|attempt| attempt.outcome == Outcome::Succeeded && !attempt.helper);
        let finished: u32 = self.found.record.status.stages.iter().map(|stage| stage.tasks.finished).sum();
        self.profile.job_managers.is_empty() || succeeded.count() < finished as usize
    }

    async fn read_history(&mut self) -> Result<(), Problem> {
        let Some(history) = self.found.fuller_history() else { return Ok(()) };
        let mut segments = history.read(&self.found.record, Stream::Trace).await?;
        while let Some(segment) = segments.next().await {
            for line in segment?.lines() {
                add(&mut self.profile, line);
            }
        }
        Ok(())
    }

    async fn read_log(&mut self) -> Result<(), Problem> {
        let Some(mut lines) = open_log(&self.found, false).await? else { return Ok(()) };
        let timed_out = |_| Problem::new("the job's log stopped coming");
        while let Some(line) = timeout(READ_TIMEOUT, lines.next()).await.map_err(timed_out)? {
            add(&mut self.profile, &line);
        }
        Ok(())
    }

    async fn follow(&mut self) -> Result<(), Problem> {
        if self.followed.is_none() {
            self.followed = open_log(&self.found, true).await?;
        }
        let started = Instant::now();
        while let Some(lines) = &mut self.followed
            && started.elapsed() < CATCH_UP_TIMEOUT
        {
            match timeout(IDLE_TIMEOUT, lines.next()).await {
                Ok(Some(line)) => add(&mut self.profile, &line),
                Ok(None) => self.followed = None,
                Err(_) => break,
            }
        }
        Ok(())
    }

    fn to_view(&self) -> View {
        let FoundJob { record, remark, .. } = &self.found;
        let history_error = record.history.as_ref().and_then(|history| history.error.as_ref());
        let gap = history_error.map(|error| format!("the history is incomplete: {error}"));
        let remarks = [remark.clone(), gap, self.read_error.as_ref().map(Problem::to_reason)];
        View {
            record: record.clone(),
            engine: ENGINES.report(&record.status),
            profile: self.profile.clone(),
            skipped: self.skipped.clone(),
            remarks: remarks.into_iter().flatten().collect(),
        }
    }
}

async fn open_log(found: &FoundJob, follow: bool) -> Result<Option<BoxStream<'static, String>>, Problem> {
    let Some(client) = &found.client else { return Ok(None) };
    client.deployer.log(&client.id, follow).await
}

fn add(profile: &mut Arc<Profile>, line: &str) {
    if let Some(event) = TraceEvent::parse(line) {
        Arc::make_mut(profile).add(event);
    }
}
