//! A scheduler with TaskManagers whose every move the test decides.

use std::time::Duration;

use launcher_model::{
    Exchange, Input as Edge, Inventory, Outcome, Plan, Receipt, RunningAttempt, Sink, Stage, StageId,
    StageState, TaskError,
};
use launcher_scheduler::{Action, Input, Launch, Notice, Policy, Scheduler, TaskManagerId};

pub const A: TaskManagerId = TaskManagerId(0);
pub const B: TaskManagerId = TaskManagerId(1);
pub const C: TaskManagerId = TaskManagerId(2);

pub const POLICY: Policy =
    Policy { max_consecutive_stage_attempts: 4, max_stage_attempts: 50, speculation: None };

/// Each stage is its number of tasks and the stages that it reads by hash. None has a result to hold.
pub fn plan(stages: &[(u32, &[StageId])]) -> Plan {
    let stage = |(id, &(tasks, parents)): (usize, &(u32, &[StageId]))| Stage {
        name: format!("s{id}"),
        inputs: parents.iter().map(|&parent| Edge { parent, exchange: Exchange::Hash }).collect(),
        tasks,
        retries: 3,
        sink: Sink::None,
        ..Stage::default()
    };
    Plan { stages: stages.iter().enumerate().map(stage).collect(), ..Plan::default() }
}

pub fn receipt(it: RunningAttempt, checksum: u64) -> Receipt {
    Receipt {
        stage: it.stage,
        task: it.task,
        attempt: it.attempt,
        number: it.number,
        checksum,
        lineage: it.lineage,
        shares: Vec::new(),
        counters: Vec::new(),
        usage: Default::default(),
        reads: Vec::new(),
        staged: 0,
    }
}

pub struct Bench {
    pub scheduler: Scheduler,
    pub now: Duration,
    /// Launched, and neither ended nor killed.
    pub running: Vec<Launch>,
    pub launched: Vec<Launch>,
    pub killed: Vec<Launch>,
    pub notices: Vec<Notice>,
}

impl Bench {
    /// With TaskManagers A and B, which have room for every task and get them in turn.
    pub fn new(stages: &[(u32, &[StageId])]) -> Self {
        Self::start(Scheduler::new(&plan(stages), 0, 1, POLICY), &[A, B], 8)
    }

    pub fn start(scheduler: Scheduler, task_managers: &[TaskManagerId], slots: u32) -> Self {
        let mut bench = Self {
            scheduler,
            now: Duration::ZERO,
            running: vec![],
            launched: vec![],
            killed: vec![],
            notices: vec![],
        };
        // One slot each at first, or the TaskManager that comes first would take every task.
        for slots in 0..=slots {
            for &task_manager in task_managers {
                let running = bench
                    .running
                    .iter()
                    .filter(|it| it.task_manager == task_manager)
                    .map(|it| it.attempt)
                    .collect();
                bench.handle(Input::TaskManagerReady {
                    task_manager,
                    pool: 0,
                    slots,
                    inventory: Inventory { running, ..Inventory::default() },
                });
            }
        }
        bench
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
                    self.killed.extend(self.running.extract_if(.., |it| it.attempt.attempt == attempt))
                }
                Action::Notify(notice) => self.notices.push(notice),
                Action::Discard { .. } | Action::Entrust { .. } => {}
            }
        }
    }

    pub fn pass(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
        self.handle(Input::Tick);
    }

    pub fn attempt(&self, stage: StageId, task: u32) -> Launch {
        *self
            .running
            .iter()
            .rfind(|it| (it.attempt.stage, it.attempt.task) == (stage, task))
            .expect("the task runs")
    }

    pub fn end(&mut self, launch: Launch, outcome: Outcome) {
        self.running.retain(|&it| it != launch);
        self.handle(Input::AttemptEnded { attempt: launch.attempt.attempt, outcome });
    }

    pub fn succeed_with(&mut self, stage: StageId, task: u32, checksum: u64) {
        let launch = self.attempt(stage, task);
        self.end(launch, Outcome::Succeeded(Box::new(receipt(launch.attempt, checksum))));
    }

    pub fn succeed(&mut self, stage: StageId, task: u32) {
        self.succeed_with(stage, task, 0);
    }

    /// All of the stage's tasks that run.
    pub fn finish(&mut self, stage: StageId) {
        while let Some(&launch) = self.running.iter().find(|it| it.attempt.stage == stage) {
            self.succeed(stage, launch.attempt.task);
        }
    }

    pub fn fail(&mut self, stage: StageId, task: u32) {
        self.end(self.attempt(stage, task), Outcome::Failed(TaskError::new("exited with code 1")));
    }

    /// The task cannot fetch the latest output of a parent's task.
    pub fn miss(&mut self, (stage, task): (StageId, u32), (parent, of_task): (StageId, u32)) {
        let output = self.scheduler.output(parent, of_task).unwrap().0.attempt;
        self.end(
            self.attempt(stage, task),
            Outcome::FetchFailed { stage: parent, output, cause: "refused".into() },
        );
    }

    pub fn miss_and_resubmit(&mut self, reader: (StageId, u32), output: (StageId, u32)) {
        self.miss(reader, output);
        self.pass(200);
    }

    pub fn lose(&mut self, task_manager: TaskManagerId) {
        self.running.retain(|it| it.task_manager != task_manager);
        self.handle(Input::TaskManagerLost { task_manager, blame: None });
    }

    #[track_caller]
    pub fn assert_running(&self, expected: &[(StageId, u32)]) {
        let mut running: Vec<_> = self.running.iter().map(|it| (it.attempt.stage, it.attempt.task)).collect();
        running.sort_unstable();
        assert_eq!(running, expected);
    }

    #[track_caller]
    pub fn assert_complete(&self) {
        assert!(self.scheduler.is_complete());
        assert_eq!((self.running.len(), self.scheduler.next_deadline()), (0, None));
    }

    /// The stages that entered `state`, in order and as often as they did.
    pub fn entered(&self, wanted: StageState) -> Vec<StageId> {
        let stage = |notice: &Notice| match *notice {
            Notice::Stage { stage, state, .. } if state == wanted => Some(stage),
            _ => None,
        };
        self.notices.iter().filter_map(stage).collect()
    }

    pub fn failure(&self) -> Option<&str> {
        self.notices.iter().find_map(|notice| {
            if let Notice::JobFailed { reason } = notice { Some(reason.as_str()) } else { None }
        })
    }
}
