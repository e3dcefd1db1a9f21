//! Feeds the scheduler with events and the time, and carries out its actions.

mod recording;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use std::time::Duration;

use launcher_model::{Exchange, Plan, Receipt, Sink, StageId, Wait, limits};
use launcher_rpc::proto::{self, order};
use launcher_scheduler::{Action, Input, Launch, Scheduler, TaskManagerId};
use tokio::time::Instant;

use super::attempts::Attempts;
use super::input_check::InputCheck;
use super::orders::Orders;
use super::printed;
use super::receipts::receipts;
use crate::fleet::{Connection, Fleet, FleetEvent};
use crate::results::HeldStage;
use crate::task_log::TaskLog;
use crate::{Fatal, JobManager};

/// A pause that lasts longer than this is explained to the user.
const UNEXPLAINED_PAUSE: Duration = Duration::from_secs(1);
/// The failure that a shorter backoff follows is explanation enough.
const UNEXPLAINED_BACKOFF: Duration = Duration::from_secs(3);
/// Each release goes through all TaskManagers, and must not hold up the tasks of a large fleet.
const RELEASES_PER_CHECK: usize = 8;

pub struct Driver<'a> {
    pub job: &'a JobManager,
    pub plan: Plan,
    pub scheduler: Scheduler,
    pub fleet: Fleet<'a>,
    input_check: InputCheck,
    /// The detail of the latest failure. The record gets it only if that ends the job.
    last_detail: Vec<u8>,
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
    /// Once finished tasks have printed this many bytes, they are compressed to see whether they can still be kept.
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
        let started = Instant::now();
        let attempts = Attempts::new(job, &plan);
        let rebalanced = Orders::find_rebalanced(&plan);
        Self {
            job,
            plan,
            scheduler,
            fleet,
            input_check: InputCheck::default(),
            last_detail: Vec::new(),
            log,
            attempts,
            started,
            counted_at: started,
            hidden_work: BTreeMap::new(),
            restored: HashMap::new(),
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
            if self.counted_at.elapsed() >= self.job.journal.progress_interval() {
                self.store_counts();
                self.check_printed().await?;
            }
        }
        self.job.journal.set_waiting(None);
        self.store_counts();
        Ok(())
    }

    /// The receipts of the stage's finished tasks.
    pub fn receipts(&self, stage: StageId) -> impl Iterator<Item = &Receipt> {
        receipts(&self.scheduler, stage)
    }

    pub fn held_stage(&self, stage: StageId) -> HeldStage {
        HeldStage::locate(stage, &self.plan, &self.scheduler, &self.fleet)
    }

    pub async fn check_input(&mut self) -> Result<(), Fatal> {
        self.input_check.run(self.job, &self.plan, &self.scheduler).await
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
            let held: Vec<_> = printing.iter().map(|&id| self.held_stage(id)).collect();
            if let Some(obstacle) = printed::find_obstacle(self.job, &held).await {
                return Err(printed::undeliverable(&obstacle));
            }
        }
        Ok(())
    }

    /// Whether a TaskManager that holds output is not ready yet. After a takeover, that can be so in a complete job.
    fn awaits_holder(&self) -> bool {
        let mut inventories = self.fleet.connections().filter_map(|(_, connection)| connection.inventory());
        inventories.any(|inventory| !inventory.outputs.is_empty())
    }

    pub fn on_event(&mut self, event: FleetEvent) -> Result<(), Fatal> {
        match event {
            FleetEvent::Input(input) => {
                if matches!(input, Input::TaskManagerReady { .. })
                    && self.job.journal.read(|record| record.wait.is_some())
                {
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
        let wait = self
            .fleet
            .wait()
            .or_else(|| self.lasting_preparation())
            .or_else(|| self.lasting_hidden_work())
            .or_else(|| self.lasting_backoff());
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

    fn lasting_backoff(&self) -> Option<Wait> {
        let stage = &self.plan.stages[self.scheduler.awaited_retry()?];
        if stage.backoff.pause_after(stage.retries, 0) < UNEXPLAINED_BACKOFF {
            return None;
        }
        Some(Wait::Backoff { stage: stage.name.clone() })
    }

    fn scale(&mut self) -> Result<(), Fatal> {
        for _ in 0..RELEASES_PER_CHECK {
            let Some(task_manager) = self.fleet.scale(&self.scheduler) else { break };
            self.handle(Input::TaskManagerLost { task_manager, blame: None })?;
        }
        Ok(())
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
                    self.fleet.send(task_manager, order::Kind::Kill(attempt.0));
                }
                Action::Discard { task_manager, attempt } => {
                    discards.entry(task_manager).or_default().push(attempt.0)
                }
                Action::Entrust { task_manager, receipts } => {
                    let receipts = receipts.into_iter().map(Into::into).collect();
                    self.fleet.send(task_manager, order::Kind::Entrust(proto::Receipts { receipts }));
                }
                Action::Adopt { task_manager, source, outputs } => {
                    // A source that was lost a moment ago has no address, and the copy from it fails.
                    let address = self.fleet.connection(source).and_then(Connection::address);
                    let order = proto::Adopt {
                        source: source.0,
                        address: address.unwrap_or_default().to_owned(),
                        outputs: outputs.into_iter().map(|output| output.0).collect(),
                    };
                    self.fleet.send(task_manager, order::Kind::Adopt(order));
                }
                Action::Notify(notice) => self.on_notice(notice)?,
            }
        }
        for (task_manager, attempts) in discards {
            self.fleet.send(task_manager, order::Kind::Discard(proto::Outputs { attempts }));
        }
        Ok(())
    }

    /// Orders an attempt, after telling the TaskManager whatever it does not yet know about where the input is.
    fn launch(&mut self, launch: Launch) {
        let Launch { task_manager, attempt, waits, .. } = launch;
        self.attempts.start(attempt, task_manager, waits, &self.plan, &self.fleet);
        let Some(connection) = self.fleet.connection_mut(task_manager) else { return };
        let mut unknown = Vec::new();
        for input in
            self.plan.stages[attempt.stage].inputs.iter().filter(|input| input.exchange != Exchange::Forward)
        {
            if connection.needs_locations(input.parent, self.scheduler.outputs_version(input.parent)) {
                unknown.push(input.parent);
            }
        }
        let orders = Orders {
            plan: &self.plan,
            scheduler: &self.scheduler,
            rebalanced: &self.rebalanced,
            address_of: &|holder| self.fleet.connection(holder)?.address(),
        };
        let locations: Vec<_> = unknown.into_iter().map(|parent| orders.all_locations(parent)).collect();
        let launch = orders.launch(launch);
        for of_parent in locations {
            self.fleet.send(task_manager, order::Kind::Locations(of_parent));
        }
        self.fleet.send(task_manager, order::Kind::Launch(launch));
    }
}
