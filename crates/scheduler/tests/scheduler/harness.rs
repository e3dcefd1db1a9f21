//! A scheduler with TaskManagers whose every move the test decides.

use std::time::Duration;

use launcher_model::{
    Backoff, Exchange, Input as Edge, Inventory, Outcome, Plan, Receipt, RunningAttempt, Sink, Stage,
    StageId, StageState, TaskError,
};
use launcher_scheduler::{Action, Input, Launch, Notice, Policy, Scheduler, TaskManagerId};

pub const A: TaskManagerId = TaskManagerId(0);
pub const B: TaskManagerId = TaskManagerId(1);
pub const C: TaskManagerId = TaskManagerId(2);

pub const POLICY: Policy =
    Policy { max_consecutive_stage_attempts: 4, max_stage_attempts: 50, speculation: None };

/// Each stage is its number of tasks and the stages that it reads by hash. None has a result to hold.
pub fn plan(stages: &[(u32, &[StageId])]) -> Plan {
    let mut plan = Plan::default();
    for (id, &(tasks, parents)) in stages.iter().enumerate() {
        plan.stages.push(Stage {
            name: format!("s{id}"),
            inputs: parents.iter().map(|&parent| Edge { parent, exchange: Exchange::Hash }).collect(),
            tasks,
            retries: 3,
            backoff: Backoff::NONE,
            sink: Sink::None,
            ..Stage::default()
        });
    }
    plan
}

pub fn receipt(running: RunningAttempt, checksum: u64) -> Receipt {
    Receipt {
        stage: running.stage,
        task: running.task,
        attempt: running.attempt,
        number: running.number,
        checksum,
        lineage: running.lineage,
        ..Receipt::default()
    }
}

pub struct Harness {
    pub scheduler: Scheduler,
    pub now: Duration,
    /// The attempts that were launched, and have neither ended nor been killed.
    pub running: Vec<Launch>,
    pub launched: Vec<Launch>,
    pub killed: Vec<Launch>,
    pub notices: Vec<Notice>,
}

impl Harness {
    /// Starts a job on TaskManagers A and B, which have room for every task and get them in turn.
    pub fn new(stages: &[(u32, &[StageId])]) -> Self {
        Self::start(Scheduler::new(&plan(stages), 0, 1, POLICY), &[A, B], 8)
    }

    pub fn start(scheduler: Scheduler, task_managers: &[TaskManagerId], slots: u32) -> Self {
        let mut harness = Self {
            scheduler,
            now: Duration::ZERO,
            running: vec![],
            launched: vec![],
            killed: vec![],
            notices: vec![],
        };
        // Slots are added one at a time, or else the first TaskManager would take every task.
        for slots in 0..=slots {
            for &task_manager in task_managers {
                let running = harness
                    .running
                    .iter()
                    .filter(|launch| launch.task_manager == task_manager)
                    .map(|launch| launch.attempt)
                    .collect();
                harness.handle(Input::TaskManagerReady {
                    task_manager,
                    pool: 0,
                    slots,
                    inventory: Inventory { running, ..Inventory::default() },
                });
            }
        }
        harness
    }

    pub fn handle(&mut self, input: Input) {
        self.scheduler.handle(input, self.now);
        while let Some(action) = self.scheduler.poll_action() {
            match action {
                Action::Launch(launch) => {
                    self.running.push(launch);
                    self.launched.push(launch);
                }
                Action::Kill { attempt, .. } => {
                    self.killed.extend(self.running.extract_if(.., |other| other.attempt.attempt == attempt))
                }
                Action::Notify(notice) => self.notices.push(notice),
                Action::Discard { .. } | Action::Entrust { .. } | Action::Adopt { .. } => {}
            }
        }
    }

    pub fn advance_millis(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
        self.handle(Input::Tick);
    }

    pub fn attempt(&self, stage: StageId, task: u32) -> Launch {
        *self
            .running
            .iter()
            .rfind(|launch| (launch.attempt.stage, launch.attempt.task) == (stage, task))
            .expect("the task runs")
    }

    pub fn end(&mut self, launch: Launch, outcome: Outcome) {
        self.running.retain(|&other| other != launch);
        self.handle(Input::AttemptEnded { attempt: launch.attempt.attempt, outcome });
    }

    pub fn succeed_with(&mut self, stage: StageId, task: u32, checksum: u64) {
        let launch = self.attempt(stage, task);
        self.end(launch, Outcome::Succeeded(Box::new(receipt(launch.attempt, checksum))));
    }

    pub fn succeed(&mut self, stage: StageId, task: u32) {
        self.succeed_with(stage, task, 0);
    }

    /// Lets the stage's tasks succeed until none of them runs.
    pub fn finish(&mut self, stage: StageId) {
        while let Some(&launch) = self.running.iter().find(|launch| launch.attempt.stage == stage) {
            self.succeed(stage, launch.attempt.task);
        }
    }

    pub fn fail(&mut self, stage: StageId, task: u32) {
        self.end(self.attempt(stage, task), Outcome::Failed(TaskError::new("exited with code 1")));
    }

    /// Ends a task because it cannot fetch the latest output of a parent's task.
    pub fn fail_fetch(&mut self, (stage, task): (StageId, u32), (parent, of_task): (StageId, u32)) {
        let output = self.scheduler.output(parent, of_task).unwrap().0.attempt;
        self.end(
            self.attempt(stage, task),
            Outcome::FetchFailed { stage: parent, output, cause: "refused".into() },
        );
    }

    pub fn fail_fetch_and_resubmit(&mut self, reader: (StageId, u32), output: (StageId, u32)) {
        self.fail_fetch(reader, output);
        self.advance_millis(200);
    }

    pub fn lose(&mut self, task_manager: TaskManagerId) {
        self.running.retain(|launch| launch.task_manager != task_manager);
        self.handle(Input::TaskManagerLost { task_manager, blame: None });
    }

    #[track_caller]
    pub fn assert_running(&self, expected: &[(StageId, u32)]) {
        let mut running: Vec<_> =
            self.running.iter().map(|launch| (launch.attempt.stage, launch.attempt.task)).collect();
        running.sort_unstable();
        assert_eq!(running, expected);
    }

    #[track_caller]
    pub fn assert_complete(&self) {
        assert!(self.scheduler.is_complete());
        assert_eq!((self.running.len(), self.scheduler.next_deadline()), (0, None));
    }

    /// The stages that entered `wanted`, in order and as often as they did.
    pub fn entered(&self, wanted: StageState) -> Vec<StageId> {
        let stage = |notice: &Notice| match *notice {
            Notice::Stage { stage, state, .. } if state == wanted => Some(stage),
            _ => None,
        };
        self.notices.iter().filter_map(stage).collect()
    }

    pub fn failure(&self) -> Option<&str> {
        self.notices.iter().find_map(|notice| match notice {
            Notice::JobFailed { reason, .. } => Some(reason.as_str()),
            _ => None,
        })
    }
}
