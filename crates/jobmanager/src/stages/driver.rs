//! Feeds the scheduler with events and the time, and carries out its actions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use launcher_history::TraceEvent;
use launcher_model::{
    Event, Exchange, Failure, Plan, Receipt, Record, Sink, StageId, StageState, Wait, limits,
};
use launcher_rpc::proto::{self, order};
use launcher_scheduler::{Action, FailureCause, Input, Launch, Notice, Scheduler, TaskManagerId};
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::printed;
use crate::fleet::{Fleet, FleetEvent};
use crate::results::HeldStage;
use crate::stages::attempts::Attempts;
use crate::stages::input_check::InputCheck;
use crate::task_log::TaskLog;
use crate::{Fatal, JobManager};

/// Task counts are stored this many times less often than events may be.
const PROGRESS_PER_WRITE: u32 = 10;
const UNEXPLAINED_PAUSE: Duration = Duration::from_secs(1);

pub struct Driver<'a> {
    pub job: &'a JobManager,
    pub plan: Plan,
    pub scheduler: Scheduler,
    pub fleet: Fleet<'a>,
    pub input_check: InputCheck,
    log: &'a mut TaskLog,
    attempts: Attempts<'a>,
    started: Instant,
    counted_at: Instant,
    /// The running stages that users do not see, and since when.
    hidden_work: BTreeMap<StageId, Instant>,
    /// Tasks whose output is from a checkpoint, until their stage has finished.
    restored: HashMap<StageId, BTreeSet<u32>>,
    /// The stages that another takes by `rebalance`.
    rebalanced: BTreeSet<StageId>,
    /// Once finished tasks have printed so much, it is worth finding out whether that can still be kept.
    next_printed_trial: u64,
}

impl<'a> Driver<'a> {
    pub fn new(
        job: &'a JobManager,
        plan: Plan,
        scheduler: Scheduler,
        fleet: Fleet<'a>,
        log: &'a mut TaskLog,
    ) -> Self {
        let (started, hidden_work, restored) = (Instant::now(), BTreeMap::new(), HashMap::new());
        let attempts = Attempts::new(job, &plan);
        let inputs = plan.stages.iter().flat_map(|stage| &stage.inputs);
        let rebalanced =
            inputs.filter(|input| input.exchange == Exchange::Rebalance).map(|input| input.parent).collect();
        Self {
            job,
            plan,
            scheduler,
            fleet,
            input_check: InputCheck::default(),
            log,
            attempts,
            started,
            counted_at: started,
            hidden_work,
            restored,
            rebalanced,
            next_printed_trial: printed::compressed_limit(job),
        }
    }

    /// Returns once every result is in place.
    pub async fn run_stages(&mut self) -> Result<(), Fatal> {
        self.handle(Input::Tick)?;
        self.store_counts();
        while !self.scheduler.is_complete() || self.awaits_holder() {
            let event = self.fleet.next().await?;
            self.on_event(event)?;
            if self.input_check.is_due {
                self.check_input().await?;
            }
            if self.counted_at.elapsed() >= self.job.journal.write_interval() * PROGRESS_PER_WRITE {
                self.store_counts();
                self.check_printed().await?;
            }
        }
        self.job.journal.set_waiting(None);
        self.store_counts();
        Ok(())
    }

    /// Of the stage's finished tasks.
    pub fn receipts(&self, stage: StageId) -> impl Iterator<Item = &Receipt> {
        (0..self.plan.stages[stage].tasks).filter_map(move |task| Some(self.scheduler.output(stage, task)?.0))
    }

    /// Fails the job as soon as it is clear that nobody would get what it prints.
    async fn check_printed(&mut self) -> Result<(), Fatal> {
        if self.job.journal.has_reader() {
            return Ok(());
        }
        let printing: Vec<_> =
            (0..self.plan.stages.len()).filter(|&id| self.plan.stages[id].sink == Sink::Print).collect();
        let finished_bytes: u64 = printing.iter().map(|&id| self.attempts.finished_bytes(id)).sum();
        // A stage's usage includes its running tasks, but is counted before any `combine`.
        let uncombined =
            printing.iter().filter(|&&id| self.plan.stages[self.plan.working_stage(id)].combine.is_none());
        let bytes: u64 =
            self.job.journal.read(|record| uncombined.map(|&id| record.usage[id].bytes_out).sum());
        if bytes.max(finished_bytes) > limits::PRINTED_BYTES {
            return Err(printed::undeliverable(&printed::too_long()));
        }
        if finished_bytes > self.next_printed_trial {
            self.next_printed_trial = finished_bytes + finished_bytes / 2;
            let held: Vec<_> = printing.iter().map(|&id| HeldStage::locate(self, id)).collect();
            if let Some(obstacle) = printed::try_out(self.job, &held).await {
                return Err(printed::undeliverable(&obstacle));
            }
        }
        Ok(())
    }

    /// After a takeover the job can be complete before its TaskManagers are ready.
    fn awaits_holder(&self) -> bool {
        let mut inventories = self.fleet.connections().filter_map(|(_, connection)| connection.inventory());
        inventories.any(|inventory| !inventory.outputs.is_empty())
    }

    pub fn on_event(&mut self, event: FleetEvent) -> Result<(), Fatal> {
        match event {
            FleetEvent::Input(input) => {
                if matches!(input, Input::TaskManagerReady { .. }) {
                    self.say_why_waiting();
                }
                self.handle(input)
            }
            FleetEvent::Progress(progress) => {
                self.attempts.advance(progress);
                Ok(())
            }
            FleetEvent::Log(log) => {
                self.log.append(&self.plan, log);
                Ok(())
            }
            FleetEvent::Restored(attempt) => {
                self.restored.entry(attempt.stage as usize).or_default().insert(attempt.task);
                Ok(())
            }
            FleetEvent::Check => self.check(),
        }
    }

    /// The fleet's checks are frequent enough to serve as the scheduler's timer too.
    fn check(&mut self) -> Result<(), Fatal> {
        if self.scheduler.next_deadline().is_some_and(|deadline| deadline <= self.started.elapsed()) {
            self.handle(Input::Tick)?;
        }
        self.scale()?;
        self.attempts.trace_lasting();
        self.say_why_waiting();
        Ok(())
    }

    fn say_why_waiting(&self) {
        let wait =
            self.fleet.wait().or_else(|| self.lasting_preparation()).or_else(|| self.lasting_hidden_work());
        self.job.journal.set_waiting(wait);
    }

    fn lasting_preparation(&self) -> Option<Wait> {
        let mut preparations =
            self.fleet.connections().filter_map(|(_, connection)| connection.preparation());
        let lasting = preparations.find(|preparation| preparation.since.elapsed() > UNEXPLAINED_PAUSE)?;
        Some(Wait::TaskPreparation { what: lasting.what.clone() })
    }

    fn lasting_hidden_work(&self) -> Option<Wait> {
        let mut lasting = self.hidden_work.iter().filter(|(_, since)| since.elapsed() > UNEXPLAINED_PAUSE);
        lasting.find_map(|(&stage, _)| self.plan.stages[stage].hidden_work()).map(Wait::own_work)
    }

    fn scale(&mut self) -> Result<(), Fatal> {
        let released = self.fleet.scale(&self.scheduler);
        released
            .map_or(Ok(()), |task_manager| self.handle(Input::TaskManagerLost { task_manager, blame: None }))
    }

    pub fn handle(&mut self, input: Input) -> Result<(), Fatal> {
        self.attempts.observe(&input, &self.plan, &self.fleet);
        self.scheduler.handle(input, self.started.elapsed());
        let mut discards: BTreeMap<TaskManagerId, Vec<u64>> = BTreeMap::new();
        while let Some(action) = self.scheduler.poll_action() {
            match action {
                Action::Launch(launch) => self.launch(launch),
                Action::Kill { task_manager, attempt } => {
                    self.attempts.kill(attempt);
                    self.send(task_manager, order::Kind::Kill(attempt.0));
                }
                Action::Discard { task_manager, attempt } => {
                    discards.entry(task_manager).or_default().push(attempt.0)
                }
                Action::Entrust { task_manager, receipts } => {
                    let receipts = receipts.into_iter().map(Into::into).collect();
                    self.send(task_manager, order::Kind::Entrust(proto::Receipts { receipts }));
                }
                Action::Notify(notice) => self.on_notice(notice)?,
            }
        }
        for (task_manager, attempts) in discards {
            self.send(task_manager, order::Kind::Discard(proto::Discard { attempts }));
        }
        Ok(())
    }

    fn send(&mut self, task_manager: TaskManagerId, order: order::Kind) {
        if let Some(connection) = self.fleet.connection_mut(task_manager) {
            connection.send(order);
        }
    }

    fn launch(&mut self, Launch { task_manager, attempt, waits }: Launch) {
        self.attempts.start(attempt, task_manager, waits, &self.plan, &self.fleet);
        let mut forwarded = Vec::new();
        for input in self.plan.stages[attempt.stage].inputs.clone() {
            if input.exchange == Exchange::Forward {
                forwarded.push(self.locations(input.parent, attempt.task..attempt.task + 1));
                continue;
            }
            let version = self.scheduler.outputs_version(input.parent);
            let Some(connection) = self.fleet.connection_mut(task_manager) else { return };
            if connection.needs_locations(input.parent, version) {
                let locations = self.locations(input.parent, 0..self.plan.stages[input.parent].tasks);
                self.send(task_manager, order::Kind::Locations(locations));
            }
        }
        self.send(
            task_manager,
            order::Kind::Launch(proto::Launch {
                attempt: Some(attempt.into()),
                forwarded,
                runner_arguments: Default::default(),
                waits,
            }),
        );
    }

    fn locations(&self, stage: StageId, tasks: Range<u32>) -> proto::Locations {
        let mut locations = proto::Locations { stage: stage as u32, ..Default::default() };
        let mut indexes = HashMap::new();
        let is_rebalanced = self.rebalanced.contains(&stage);
        for task in tasks {
            let (receipt, holder) =
                self.scheduler.output(stage, task).expect("a task starts only once its input exists");
            let index = *indexes.entry(holder).or_insert_with(|| {
                // A holder that was lost a moment ago has no address, and the fetch from it fails.
                let address = holder.and_then(|holder| self.fleet.connection(holder)?.address());
                locations.addresses.push(address.unwrap_or_default().to_owned());
                locations.addresses.len() as u32 - 1
            });
            locations.digest = xxh3_64_with_seed(&receipt.checksum.to_le_bytes(), locations.digest);
            locations.outputs.push(receipt.attempt.0);
            locations.address_indexes.push(index);
            if is_rebalanced {
                locations.records.push(receipt.usage.records_out);
            }
        }
        locations
    }

    fn on_notice(&mut self, notice: Notice) -> Result<(), Fatal> {
        match notice {
            Notice::TaskFinished { .. } => self.fleet.note_progress(),
            Notice::Stage { stage, state, attempt } => {
                self.input_check.is_due |=
                    state == StageState::Finished && self.plan.stages[stage].source.files().is_some();
                let Some(shown) = self.plan.shown_id(stage) else {
                    self.hidden_work.remove(&stage);
                    self.hidden_work.extend((state == StageState::Running).then(|| (stage, Instant::now())));
                    return Ok(());
                };
                if state == StageState::Finished
                    && let Some(tasks) = self.restored.remove(&stage)
                {
                    let (stage, tasks) = (self.plan.stages[stage].name.clone(), tasks.len() as u32);
                    self.job.journal.event(Event::Restored { stage, tasks });
                }
                tracing::info!(stage = self.plan.stages[stage].name, %state, stage_attempt = attempt, "a stage has changed");
                self.job.journal.edit(|record| {
                    record.status.stages[shown].tasks = self.scheduler.counts(stage);
                    record.set_stage(shown, state, attempt, Timestamp::now());
                });
            }
            Notice::TaskFailed { stage, task, number, error } => {
                let stage = &self.plan.stages[stage];
                let failure = Failure {
                    stage: stage.name.clone(),
                    task,
                    attempt: number,
                    input: stage.source.describe(task),
                    exit_code: error.exit_code,
                    cause: error.cause,
                    stderr: error.stderr,
                    stdout: error.stdout,
                };
                tracing::warn!(
                    stage = stage.name,
                    task,
                    attempt = number,
                    cause = failure.cause,
                    "an attempt has failed"
                );
                self.job.journal.edit(|record| record.add_failure(failure, Timestamp::now()));
                let bounded = self.job.journal.read(|record| record.status.failures.last().cloned());
                bounded.into_iter().for_each(|failure| self.job.trace.add(TraceEvent::Failure(failure)));
            }
            Notice::RolledBack { stage, task } => {
                let stage = self.plan.stages[stage].name.clone();
                tracing::warn!(stage, task, "a rerun gave different output");
                self.job.journal.event(Event::Rollback { stage, task });
            }
            Notice::JobFailed { reason, cause } => {
                if cause == FailureCause::Task {
                    self.job.journal.edit(Record::blame_last_failure);
                }
                self.store_counts();
                return Err(Fatal(reason));
            }
        }
        Ok(())
    }

    fn store_counts(&mut self) {
        self.counted_at = Instant::now();
        let usage = self.attempts.usage(&self.plan, &self.scheduler);
        let (journal, counts) = (&self.job.journal, |id| self.scheduler.counts(self.plan.working_stage(id)));
        if journal.read(|record| {
            record.usage != usage || record.status.stages.iter().any(|stage| stage.tasks != counts(stage.id))
        }) {
            journal.edit(|record| {
                record.usage = usage;
                record.status.stages.iter_mut().for_each(|stage| stage.tasks = counts(stage.id))
            });
        }
    }
}
