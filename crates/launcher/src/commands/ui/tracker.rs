//! One job's trace, read as far as it goes each time that its page is asked for.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{BoxStream, StreamExt};
use launcher_history::{Outcome, Profile, Stream, TraceEvent};
use launcher_model::{JobId, Problem, limits};
use launcher_ui::View;
use tokio::time::{Instant, timeout};

use crate::lookup::Found;
use crate::registry::ENGINES;

/// A followed log that is silent this long has been read to its end, for now.
const LULL: Duration = Duration::from_millis(60);
/// How long a page waits for a followed log that does not let up.
const CATCHING_UP: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(60);

pub struct Tracker {
    found: Found,
    profile: Arc<Profile>,
    followed: Option<BoxStream<'static, String>>,
    /// The JobManager whose predecessors have been looked up in the history.
    epoch: u32,
    is_complete: bool,
    trouble: Option<Problem>,
}

impl Tracker {
    pub fn new(found: Found) -> Self {
        let profile = Arc::new(Profile::new(limits::SHOWN_ATTEMPTS));
        Self { found, profile, followed: None, epoch: 1, is_complete: false, trouble: None }
    }

    pub fn id(&self) -> &JobId {
        &self.found.record.status.id
    }

    pub fn is_of(&self, found: &Found) -> bool {
        found.record.run == self.found.record.run
    }

    pub fn continue_with(&mut self, found: Found) -> &mut Self {
        self.found = found;
        self
    }

    /// False if the job has to be looked up again.
    pub async fn renew(&mut self) -> bool {
        let Some(client) = &self.found.client else { return false };
        let same_run = client.status().await.ok().filter(|record| record.run == self.found.record.run);
        same_run.map(|record| self.found.record = record).is_some()
    }

    /// Quick, since it goes on where the last call stopped.
    pub async fn view(&mut self) -> View {
        if self.found.record.has_ended() || self.found.client.is_none() {
            return self.snapshot().await;
        }
        if self.found.record.epoch > std::mem::replace(&mut self.epoch, self.found.record.epoch) {
            self.followed = None;
            _ = self.read_history().await;
        }
        self.trouble = self.follow().await.err();
        self.to_view()
    }

    /// With all that there is by now.
    pub async fn snapshot(&mut self) -> View {
        if !self.is_complete {
            self.followed = None;
            let from_history = self.read_history().await;
            self.trouble = from_history.err().or(self.read_log().await.err());
            if self.lacks_attempts() {
                _ = Arc::make_mut(&mut self.profile).add_packed(&self.found.record.profile);
            }
            self.is_complete = self.found.record.has_ended() && self.trouble.is_none();
        }
        self.to_view()
    }

    fn lacks_attempts(&self) -> bool {
        let succeeded =
            self.profile.attempts.values().filter(|it| it.outcome == Outcome::Succeeded && !it.helper);
        let finished: u32 = self.found.record.status.stages.iter().map(|stage| stage.tasks.finished).sum();
        self.profile.job_managers.is_empty() || succeeded.count() < finished as usize
    }

    async fn read_history(&mut self) -> Result<(), Problem> {
        let Some(history) = self.found.fuller_history() else { return Ok(()) };
        let mut segments = history.read(&self.found.record, Stream::Trace).await?;
        while let Some(segment) = segments.next().await {
            segment?.lines().for_each(|line| add(&mut self.profile, line));
        }
        Ok(())
    }

    async fn read_log(&mut self) -> Result<(), Problem> {
        let Some(mut lines) = open_log(&self.found, false).await? else { return Ok(()) };
        let silence = |_| Problem::new("the job's log stopped coming");
        while let Some(line) = timeout(SILENCE, lines.next()).await.map_err(silence)? {
            add(&mut self.profile, &line);
        }
        Ok(())
    }

    async fn follow(&mut self) -> Result<(), Problem> {
        if self.followed.is_none() {
            self.followed = open_log(&self.found, true).await?;
        }
        let started = Instant::now();
        while let Some(lines) = self.followed.as_mut().filter(|_| started.elapsed() < CATCHING_UP) {
            match timeout(LULL, lines.next()).await {
                Ok(Some(line)) => add(&mut self.profile, &line),
                Ok(None) => self.followed = None,
                Err(_) => break,
            }
        }
        Ok(())
    }

    fn to_view(&self) -> View {
        let Found { record, remark, .. } = &self.found;
        let gap = record
            .history
            .as_ref()
            .and_then(|it| Some(format!("the history is incomplete: {}", it.error.as_ref()?)));
        let remarks = [remark.clone(), gap, self.trouble.as_ref().map(Problem::to_reason)];
        View {
            record: record.clone(),
            engine: ENGINES.report(&record.status),
            profile: self.profile.clone(),
            remarks: remarks.into_iter().flatten().collect(),
        }
    }
}

async fn open_log(found: &Found, follow: bool) -> Result<Option<BoxStream<'static, String>>, Problem> {
    let Some(client) = &found.client else { return Ok(None) };
    Ok(client.deployer.log(&client.id, follow).await?.map(|log| log.lines))
}

fn add(profile: &mut Arc<Profile>, line: &str) {
    TraceEvent::parse(line).into_iter().for_each(|entry| Arc::make_mut(profile).add(entry));
}
