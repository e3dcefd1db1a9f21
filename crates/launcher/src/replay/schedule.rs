//! Runs the job under the real scheduler until one task has ended. Any task that this one does not need succeeds at once, unrun.

use std::collections::{BTreeSet, HashMap, VecDeque};

use anyhow::{Context, bail};
use launcher_jobmanager::Orders;
use launcher_model::{
    AttemptId, Exchange, Outcome, Plan, Receipt, RunningAttempt, Settings, StageId, StageState, text,
};
use launcher_rpc::proto::{self, order, report};
use launcher_scheduler::{Action, Input, Launch, Notice, Policy, Scheduler, TaskManagerId};
use launcher_taskmanager::Standalone;
use tokio::time::{Instant, sleep_until};

use super::Request;
use crate::exit::Exit;
use crate::output::note;

/// Which of a stage's tasks the replayed one needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    None,
    /// The task with its own number, through `forward` exchanges.
    SameTask,
    All,
}

struct Replay<'a> {
    task_manager: &'a mut Standalone,
    plan: &'a Plan,
    scheduler: Scheduler,
    stage: StageId,
    task: u32,
    /// The digests of the lists of items that the job printed.
    item_digests: &'a [u32],
    needs: Vec<Need>,
    rebalanced: BTreeSet<StageId>,
    sent_locations: HashMap<StageId, u64>,
    inputs: VecDeque<Input>,
    /// The attempt at the replayed task, once it has been launched.
    attempt: Option<AttemptId>,
}

pub async fn run_task(
    task_manager: &mut Standalone,
    plan: &Plan,
    settings: &Settings,
    stage: StageId,
    request: &Request,
) -> anyhow::Result<Exit> {
    let policy = Policy {
        max_consecutive_stage_attempts: settings.max_consecutive_stage_attempts,
        max_stage_attempts: settings.max_stage_attempts,
        speculation: None,
    };
    // The scheduler takes the one TaskManager for one of each pool.
    let ready = settings.pools.iter().enumerate().map(|(pool, planned)| Input::TaskManagerReady {
        task_manager: TaskManagerId(pool as u32),
        pool,
        slots: planned.slots,
        inventory: Default::default(),
    });
    let replay = Replay {
        task_manager,
        plan,
        scheduler: Scheduler::new(plan, 0, 1, policy),
        stage,
        task: request.task,
        item_digests: &request.item_digests,
        needs: find_needs(plan, stage),
        rebalanced: Orders::find_rebalanced(plan),
        sent_locations: HashMap::new(),
        inputs: ready.collect(),
        attempt: None,
    };
    replay.run().await
}

fn find_needs(plan: &Plan, replayed: StageId) -> Vec<Need> {
    let mut needs = vec![Need::None; plan.stages.len()];
    needs[replayed] = Need::SameTask;
    for id in plan.order().unwrap_or_default().into_iter().rev() {
        if needs[id] == Need::None {
            continue;
        }
        for input in &plan.stages[id].inputs {
            let need = if input.exchange == Exchange::Forward { needs[id] } else { Need::All };
            needs[input.parent] = needs[input.parent].max(need);
        }
    }
    needs
}

impl Replay<'_> {
    async fn run(mut self) -> anyhow::Result<Exit> {
        let started = Instant::now();
        loop {
            while let Some(input) = self.inputs.pop_front() {
                self.scheduler.handle(input, started.elapsed());
                if let Some(reason) = self.carry_out_actions()? {
                    note(format!("error: the task's input could not be made: {reason}"));
                    return Ok(Exit::JobFailed);
                }
            }
            if self.scheduler.is_complete() {
                bail!(
                    "stage {} now has {}",
                    self.plan.stages[self.stage].name,
                    text::count(self.scheduler.tasks(self.stage) as usize, "task")
                );
            }
            let deadline = self.scheduler.next_deadline();
            let report = tokio::select! {
                report = self.task_manager.next_report() => report.context("the TaskManager has stopped")?,
                () = sleep_until(started + deadline.unwrap_or_default()), if deadline.is_some() => {
                    self.inputs.push_back(Input::Tick);
                    continue;
                }
            };
            match report {
                report::Kind::Log(log) => self.show(log),
                report::Kind::Ended(mut ended) => {
                    let items = ended.progress.take().and_then(|progress| progress.input);
                    let (attempt, outcome) = ended.into_parts();
                    if Some(attempt) == self.attempt {
                        return Ok(self.conclude(outcome, items));
                    }
                    self.inputs.push_back(Input::AttemptEnded { attempt, outcome });
                }
                _ => {}
            }
        }
    }

    /// Returns the reason if the job has failed.
    fn carry_out_actions(&mut self) -> anyhow::Result<Option<String>> {
        while let Some(action) = self.scheduler.poll_action() {
            match action {
                Action::Launch(launch) if self.is_needed(launch.attempt) => self.launch(launch)?,
                Action::Launch(launch) => self.pretend_success(launch.attempt),
                Action::Notify(Notice::JobFailed { reason, .. }) => return Ok(Some(reason)),
                Action::Notify(Notice::Stage { stage, state: StageState::Running, .. })
                    if stage != self.stage
                        && self.needs[stage] != Need::None
                        && self.plan.shown_id(stage).is_some() =>
                {
                    note(format!("Getting the output of stage {}", self.plan.stages[stage].name));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn is_needed(&self, attempt: RunningAttempt) -> bool {
        match self.needs[attempt.stage] {
            Need::None => false,
            Need::SameTask => attempt.task == self.task,
            Need::All => true,
        }
    }

    fn pretend_success(&mut self, RunningAttempt { attempt, stage, task, number, lineage }: RunningAttempt) {
        let receipt = Receipt { stage, task, attempt, number, lineage, ..Receipt::default() };
        self.inputs
            .push_back(Input::AttemptEnded { attempt, outcome: Outcome::Succeeded(Box::new(receipt)) });
    }

    fn launch(&mut self, mut launch: Launch) -> anyhow::Result<()> {
        if launch.attempt.stage == self.stage {
            self.attempt = Some(launch.attempt.attempt);
            launch.waits = false;
            self.warn_of_changed_items();
        }
        let orders = Orders {
            plan: self.plan,
            scheduler: &self.scheduler,
            rebalanced: &self.rebalanced,
            address_of: &|_| Some(Standalone::ADDRESS),
        };
        for input in self.plan.stages[launch.attempt.stage]
            .inputs
            .iter()
            .filter(|input| input.exchange != Exchange::Forward)
        {
            let version = self.scheduler.outputs_version(input.parent);
            if self.sent_locations.insert(input.parent, version) != Some(version) {
                self.task_manager.order(order::Kind::Locations(orders.all_locations(input.parent)))?;
            }
        }
        self.task_manager.order(order::Kind::Launch(orders.launch(launch)))
    }

    fn warn_of_changed_items(&self) {
        let fanning_out =
            self.plan.stages.iter().enumerate().filter(|(_, stage)| stage.item_parent().is_some());
        let digests = self.scheduler.item_digests().into_iter().zip(self.item_digests);
        for ((id, stage), (now, &before)) in fanning_out.zip(digests) {
            if self.needs[id] != Need::None && before != 0 && now != before {
                note(format!(
                    "warning: the items of stage {} have changed since the job ran, so the task may have other input",
                    stage.name
                ));
            }
        }
    }

    /// The replayed task's lines are shown as they are, and those of its parents as `logs` shows them.
    fn show(&self, log: proto::Log) {
        let attempt = RunningAttempt::from(log.attempt.unwrap_or_default());
        let origin = format!("[{} {}] ", self.plan.stages[attempt.stage].name, attempt.task);
        let prefix = if attempt.stage == self.stage { "" } else { &origin };
        for line in log.lines {
            note(format!("{prefix}{}", text::printable(&line)));
        }
    }

    /// `items` names the task's items, if a parent printed them.
    fn conclude(&self, outcome: Outcome, items: Option<String>) -> Exit {
        let stage = &self.plan.stages[self.stage];
        let task = format!("task {} of stage {}", self.task, stage.name);
        let input = items.or_else(|| stage.source.describe(self.task));
        let input = input.map(|input| format!("\n  input: {}", text::printable(&input))).unwrap_or_default();
        let error = match outcome {
            Outcome::Succeeded(_) => {
                note(format!("Replayed {task}; nothing was published{input}"));
                return Exit::Success;
            }
            Outcome::Failed(error) | Outcome::Fatal(error) => error,
            Outcome::FetchFailed { cause, .. } => {
                launcher_model::TaskError::new(format!("could not read its input: {cause}"))
            }
            Outcome::Aborted | Outcome::Declined => return Exit::Interrupted,
        };
        note(format!("error: {task} {}{input}", error.cause));
        Exit::JobFailed
    }
}
