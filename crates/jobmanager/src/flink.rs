//! The second engine. Flink schedules the job; we supply its processes, and keep the record in step with it.
//!
//! Flink's JobManager runs the jar's `main`, so it is in a TaskManager's place, away from our credentials.

mod processes;
mod rest;
mod stages;

use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use jiff::Timestamp;
use launcher_model::{FlinkRole, Plan, Savepoint, Wait, limits, text};
use launcher_rpc::proto;

use self::processes::{Exit, Processes};
use self::rest::{Observation, Rest};
use crate::fleet::{Fleet, FleetEvent};
use crate::task_log::TaskLog;
use crate::{Ending, Fatal, Job};

/// How long Flink gets to cancel the job in good order.
pub const CANCEL_GRACE: Duration = Duration::from_secs(7);
const POLL_INTERVAL: Duration = Duration::from_millis(400);
const ENDED: [&str; 3] = ["FINISHED", "FAILED", "CANCELED"];

struct Watcher<'a> {
    job: &'a Job,
    fleet: Fleet<'a>,
    processes: Processes,
    job_id: String,
    /// As Flink last showed it.
    seen: Option<rest::Job>,
    /// From there or from the log, which also has what came after the last look.
    state: Option<String>,
    exception: Option<String>,
    /// The last root cause in its JobManager's log.
    logged_cause: Option<String>,
}

pub async fn execute(job: &Job, fleet: Fleet<'_>, plan: &Plan, log: &mut TaskLog) -> Result<Ending, Fatal> {
    let job_id = job.journal.read(|record| record.status.flink.clone()).unwrap_or_default().job_id;
    let processes = Processes::new(job, plan, &job_id);
    let mut watcher = Watcher {
        job,
        fleet,
        processes,
        job_id,
        seen: None,
        state: None,
        exception: None,
        logged_cause: None,
    };
    let mut poll = watcher.poll(Duration::ZERO);
    let exit = loop {
        tokio::select! {
            event = watcher.fleet.next() => match event? {
                FleetEvent::Log(lines) => {
                    watcher.scan(&lines);
                    log.append(plan, lines);
                }
                FleetEvent::Input(input) => watcher.processes.handle(input, job)?,
                FleetEvent::Check | FleetEvent::Progress(_) | FleetEvent::Restored(_) => {}
            },
            observation = &mut poll => {
                watcher.apply(observation);
                poll = watcher.poll(POLL_INTERVAL);
                watcher.say_why_waiting();
            }
        }
        match watcher.state.as_deref() {
            _ if !job.journal.is_cancelled() => {}
            None => return Ok(Ending::Canceled),
            // Flink has committed its output, and only the rest of `main` is cut short.
            Some("FINISHED") => break Exit::Succeeded,
            _ => {}
        }
        let slots = watcher.seen.as_ref().map_or(0, rest::Job::slots);
        if let Some(exit) = watcher.processes.keep_running(&mut watcher.fleet, job, slots).await {
            break exit;
        }
    };
    // The call in flight may hold a savepoint's path, which Flink gives out only once before it ends.
    watcher.apply(poll.await);
    watcher.apply(watcher.poll(Duration::ZERO).await);
    Ok(watcher.conclude(exit))
}

impl Watcher<'_> {
    fn poll(&self, pause: Duration) -> BoxFuture<'static, Option<Observation>> {
        let holder = self
            .processes
            .job_manager()
            .and_then(|task_manager| Some((task_manager, self.fleet.members.get(&task_manager)?)));
        let rest = holder.and_then(|(task_manager, member)| {
            Some(Rest::new(task_manager, member.client.clone()?, &self.job_id))
        });
        let (cancel, savepoint) =
            (self.job.journal.is_cancelled(), self.job.journal.open_savepoint_request());
        async move {
            tokio::time::sleep(pause).await;
            rest?.observe(cancel, savepoint).await
        }
        .boxed()
    }

    fn apply(&mut self, observation: Option<Observation>) {
        let Some(Observation { holder, rpc_port, rest_port, job, exceptions, savepoint }) = observation
        else {
            return;
        };
        let journal = &self.job.journal;
        let mut record = journal.read(Clone::clone);
        if let (Some(member), Some(flink)) = (self.fleet.members.get(&holder), &mut record.status.flink) {
            self.processes.locate_job_manager(holder, &member.address, rpc_port);
            flink.web_interface = Some(format!("{}:{rest_port}", member.name));
        }
        if let Some((flink, Savepoint { trigger, path, error })) = record.status.flink.as_mut().zip(savepoint)
        {
            let bounded = |text: String| text::head(&text::printable(&text), limits::REASON_BYTES);
            flink.savepoint = Some(Savepoint { trigger, path: path.map(bounded), error: error.map(bounded) });
        }
        self.exception = exceptions.first().map(rest::Exception::root_cause).or(self.exception.take());
        if let Some(job) = job {
            stages::mirror(&mut record, &job, self.seen.as_ref(), &exceptions, Timestamp::now());
            if job.is_working() {
                self.fleet.note_progress();
            }
            self.state =
                self.state.take().filter(|state| ENDED.contains(&state.as_str())).or(Some(job.state.clone()));
            self.seen = Some(job);
        }
        if journal.read(|current| *current != record) {
            journal.edit(|current| *current = record);
        }
    }

    fn scan(&mut self, log: &proto::Log) {
        if log.attempt.is_some_and(|attempt| attempt.stage as usize == FlinkRole::JobManager.stage()) {
            let cause = log.lines.iter().rev().find_map(|line| line.strip_prefix(rest::CAUSE));
            let announcement = format!("Job {} reached terminal state ", self.job_id);
            let states =
                log.lines.iter().filter_map(|line| line.split_once(&announcement)?.1.split('.').next());
            self.state =
                states.filter(|state| ENDED.contains(state)).map(str::to_owned).next().or(self.state.take());
            self.logged_cause = cause.map(str::to_owned).or(self.logged_cause.take());
        }
    }

    fn say_why_waiting(&self) {
        let (slots, most) = (self.seen.as_ref().map_or(0, rest::Job::slots), self.processes.most_slots());
        let own = match &self.seen {
            None => Some(Wait::EngineStarting {
                reason: "waiting for Flink's JobManager and the jar's `main` to start".to_owned(),
            }),
            Some(job) if job.state == "RESTARTING" => {
                Some(Wait::Engine { reason: "Flink is restarting the job".to_owned() })
            }
            Some(job) if !job.is_batch() && slots > most && !job.is_working() => Some(Wait::Engine {
                reason: format!("the job needs {slots} slots, and `taskmanager.count` allows {most}"),
            }),
            Some(_) => None,
        };
        let savepoint = || {
            self.job
                .journal
                .open_savepoint_request()
                .map(|_| Wait::Engine { reason: "waiting for a savepoint".to_owned() })
        };
        self.job.journal.set_waiting(self.fleet.waiting_reason().or(own).or_else(savepoint));
    }

    fn conclude(self, exit: Exit) -> Ending {
        let state = self.state.as_deref();
        match exit {
            _ if matches!(state, Some("CANCELLING" | "CANCELED")) => Ending::Canceled,
            _ if self.job.journal.is_cancelled() && state != Some("FINISHED") => Ending::Canceled,
            Exit::Succeeded if matches!(state, Some("FAILING" | "FAILED")) => Ending::Failed(
                self.exception.or(self.logged_cause).unwrap_or_else(|| "Flink's job failed".to_owned()),
            ),
            Exit::Succeeded => {
                self.job.journal.edit(|record| stages::finish(record, Timestamp::now()));
                Ending::Succeeded(String::new())
            }
            Exit::Failed(error) => {
                if let Some(exception) = self.exception.filter(|_| state == Some("FAILED")) {
                    return Ending::Failed(exception);
                }
                // A process that was killed has not said why, and what it logged before would mislead.
                let cause = self.logged_cause.filter(|_| !matches!(error.exit_code, None | Some(129..=159)));
                let reason = cause.unwrap_or_else(|| {
                    format!(
                        "Flink's JobManager {}; without `high-availability.type`, its job ends with it",
                        error.cause
                    )
                });
                let failure = processes::failure(FlinkRole::JobManager, 0, 0, error);
                self.job.journal.edit(|record| record.add_failure(failure, Timestamp::now()));
                Ending::Failed(reason)
            }
        }
    }
}
