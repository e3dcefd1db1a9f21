//! The real scheduler, driven through seeded random graphs and faults.
//!
//! `SIMULATION_SCHEDULES` sets how many schedules run, and `SIMULATION_SEED` the first seed.

mod graph;
mod task_manager;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use launcher_model::{
    AttemptId, Exchange, Outcome, Plan, PoolId, Sink, Speculation, StageId, StageKind, StageStatus,
};
use launcher_scheduler::{Action, Input, Launch, Notice, Policy, Scheduler, TaskManagerId};

use self::task_manager::{Data, Order, TaskManager};

const MAX_STEPS: usize = 100_000;
const POOLS: usize = 3;

#[test]
fn every_schedule_ends_with_one_consistent_result() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let first = number("SIMULATION_SEED", 0);
    let (schedules, mut waits) = (number("SIMULATION_SCHEDULES", 3_000), 0);
    for seed in first..first + schedules {
        let run = std::panic::catch_unwind(|| {
            let mut world = World::new(seed);
            world.run();
            world.waits
        });
        waits += run.unwrap_or_else(|_| panic!("replay it with SIMULATION_SEED={seed}"));
    }
    assert!(schedules < 100 || waits > schedules, "only {waits} attempts waited in line");
}

struct World {
    random: Rng,
    plan: Plan,
    policy: Policy,
    is_random: Vec<bool>,
    /// A task that fails every time.
    doomed: Option<(StageId, u32)>,
    /// Only the JobManager and connections fail, so no task has a reason to run twice.
    is_gentle: bool,
    faults_left: u32,
    /// Tasks are many and brief, so that they wait in line.
    is_brisk: bool,

    now: Duration,
    epoch: u32,
    scheduler: Scheduler,
    recorded: Vec<StageStatus>,
    failure: Option<String>,
    task_managers: BTreeMap<TaskManagerId, TaskManager>,
    hired: u32,
    waits: u64,
    /// What each attempt that ever succeeded made.
    made: BTreeMap<AttemptId, Data>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let is_brisk = random.u8(..5) == 0;
        let plan = graph::random_plan(&mut random, if is_brisk { 16 } else { 4 });
        let is_gentle = random.u8(..4) == 0;
        let rule = Speculation { finished_ratio: 0.3, multiplier: 1.1, lower_bound: Duration::ZERO };
        let speculation = (!is_gentle && random.bool()).then_some(rule);
        let policy = Policy { max_consecutive_stage_attempts: 50, max_stage_attempts: 200, speculation };
        Self {
            is_random: plan.stages.iter().map(|_| random.bool()).collect(),
            doomed: (!is_gentle && random.u8(..20) == 0).then(|| (random.usize(..plan.stages.len()), 0)),
            is_gentle,
            is_brisk,
            faults_left: random.u32(..12),
            now: Duration::ZERO,
            epoch: 1,
            scheduler: Scheduler::new(&plan, 0, 1, policy.clone()),
            recorded: StageStatus::all_waiting(&plan),
            failure: None,
            task_managers: BTreeMap::new(),
            hired: 0,
            waits: 0,
            made: BTreeMap::new(),
            random,
            plan,
            policy,
        }
    }

    fn run(&mut self) {
        let size = self.random.usize(1..5);
        for _ in 0..MAX_STEPS {
            if let Some(reason) = &self.failure {
                return assert!(self.doomed.is_some(), "the job failed with no task to blame: {reason}");
            }
            if self.scheduler.is_complete() && self.results_are_readable() {
                return self.check_result();
            }
            let unstaffed = (0..POOLS).find(|&pool| {
                self.scheduler.demand(pool) > 0
                    && self.task_managers.keys().all(|&id| self.pool_of(id) != pool)
            });
            if let Some(pool) = unstaffed.or((self.task_managers.len() < size).then_some(0)) {
                self.hired += POOLS as u32;
                self.task_managers
                    .insert(TaskManagerId(self.hired + pool as u32), TaskManager::new(self.random.u32(1..4)));
            }
            self.now += Duration::from_millis(self.random.u64(..if self.is_brisk { 2 } else { 40 }));
            if self.scheduler.next_deadline().is_some_and(|deadline| deadline <= self.now) {
                self.handle(Input::Tick);
            }
            let id = *self.random.choice(self.task_managers.keys()).unwrap();
            if self.faults_left > 0 && self.random.u8(..20) == 0 {
                self.faults_left -= 1;
                self.strike(id);
            } else {
                self.advance(id);
            }
        }
        panic!("the job does not end");
    }

    fn pool_of(&self, id: TaskManagerId) -> PoolId {
        id.0 as usize % POOLS
    }

    /// One step of one TaskManager, or of the network between it and the JobManager.
    fn advance(&mut self, id: TaskManagerId) {
        let task_manager = self.task_managers.get_mut(&id).unwrap();
        match self.random.u8(..6) {
            0 if task_manager.is_dead => self.give_up_on(id),
            _ if !task_manager.is_connected && !task_manager.is_dead => {
                task_manager.is_connected = true;
                let (slots, inventory) = (task_manager.slots, task_manager.inventory());
                self.handle(Input::TaskManagerReady {
                    task_manager: id,
                    pool: self.pool_of(id),
                    slots,
                    inventory,
                });
            }
            1 | 2 => {
                if let Some((attempt, outcome)) = task_manager.reports.pop_front() {
                    self.report(attempt, outcome);
                }
            }
            _ if task_manager.is_dead => {}
            3 if self.random.u8(..10) == 0 => task_manager.decline_line(),
            3 | 4 => task_manager.obey_next(),
            _ => self.end_an_attempt(id),
        }
    }

    fn strike(&mut self, id: TaskManagerId) {
        let task_manager = self.task_managers.get_mut(&id).unwrap();
        match self.random.u8(..if self.is_gentle { 3 } else { 8 }) {
            0 => self.replace_job_manager(),
            1 => {
                task_manager.disconnect();
                self.handle(Input::TaskManagerUnreachable { task_manager: id });
            }
            2 if self.is_gentle => {}
            2 if self.scheduler.can_release(id) => self.give_up_on(id),
            2..=4 => task_manager.is_dead = true,
            5 => self.give_up_on(id),
            6 => task_manager.lose_disk(),
            _ => task_manager.fail_any(),
        }
    }

    fn give_up_on(&mut self, id: TaskManagerId) {
        let mut task_manager = self.task_managers.remove(&id).unwrap();
        self.handle(Input::TaskManagerLost { task_manager: id, blame: None });
        if let Some((attempt, outcome)) = task_manager.reports.pop_front() {
            self.report(attempt, outcome);
        }
    }

    fn replace_job_manager(&mut self) {
        self.epoch += 1;
        self.scheduler = Scheduler::new(&self.plan, 0, self.epoch, self.policy.clone());
        self.task_managers.values_mut().for_each(TaskManager::disconnect);
        // A TaskManager may answer too late to be part of the recovery.
        let in_time = self
            .task_managers
            .iter()
            .filter(|(_, task_manager)| !task_manager.is_dead && (self.is_gentle || self.random.u8(..8) > 0));
        let inventories: Vec<_> = in_time.map(|(&id, task_manager)| (id, task_manager.inventory())).collect();
        self.scheduler.recover(&self.recorded, &inventories);
        self.handle(Input::Tick);
    }

    fn end_an_attempt(&mut self, id: TaskManagerId) {
        let Some(job) = self.random.choice(self.task_managers[&id].running.values()).cloned() else { return };
        let (stage, task) = (job.attempt.stage, job.attempt.task);
        // An attempt may have fetched its input before that was lost.
        let missing = job
            .inputs
            .iter()
            .find(|&&(_, output, holder)| !self.can_fetch(holder, output))
            .filter(|_| self.random.u8(..4) > 0);
        let task_manager = self.task_managers.get_mut(&id).unwrap();
        if let Some(&(stage, output, _)) = missing {
            return task_manager
                .end(job.attempt.attempt, Outcome::FetchFailed { stage, output, cause: "gone".into() });
        }
        if self.doomed == Some((stage, task)) {
            return task_manager.fail(job.attempt.attempt);
        }
        let noise = if self.is_random[stage] { self.random.u64(..) } else { 0 };
        let data =
            Data::make((stage, task), noise, job.inputs.iter().map(|(_, output, _)| &self.made[output]));
        task_manager.succeed(job.attempt, data.checksum);
        self.made.insert(job.attempt.attempt, data);
    }

    fn can_fetch(&self, holder: TaskManagerId, output: AttemptId) -> bool {
        self.task_managers.get(&holder).is_some_and(|task_manager| task_manager.can_serve(output))
    }

    fn report(&mut self, attempt: AttemptId, outcome: Outcome) {
        let partition = self.made.get(&attempt).map(|data| data.partition);
        let committed = partition.and_then(|(stage, task)| {
            let (receipt, holder) = self.scheduler.output(stage, task)?;
            let leaves_data =
                self.plan.kind(stage) == StageKind::ShuffleMap || self.plan.stages[stage].sink.is_held();
            (holder.is_some() || !leaves_data).then_some((stage, task, receipt.attempt))
        });
        self.handle(Input::AttemptEnded { attempt, outcome });
        if let Some((stage, task, first)) = committed {
            assert_eq!(
                self.scheduler.output(stage, task).unwrap().0.attempt,
                first,
                "a partition was committed twice"
            );
        }
    }

    fn handle(&mut self, input: Input) {
        self.scheduler.handle(input, self.now);
        while let Some(action) = self.scheduler.poll_action() {
            self.waits += u64::from(matches!(action, Action::Launch(Launch { waits: true, .. })));
            let (task_manager, order) = match action {
                Action::Launch(launch) => (
                    launch.task_manager,
                    Order::Run(task_manager::Job {
                        attempt: launch.attempt,
                        waits: launch.waits,
                        inputs: self.inputs_of(launch),
                    }),
                ),
                Action::Kill { task_manager, attempt } => (task_manager, Order::Kill(attempt)),
                Action::Discard { task_manager, attempt } => (task_manager, Order::Discard(attempt)),
                Action::Entrust { task_manager, receipts } => (task_manager, Order::Entrust(receipts)),
                Action::Notify(notice) => {
                    self.hear(notice);
                    continue;
                }
            };
            if let Some(task_manager) =
                self.task_managers.get_mut(&task_manager).filter(|task_manager| task_manager.is_connected)
            {
                task_manager.orders.push_back(order);
            }
        }
    }

    fn hear(&mut self, notice: Notice) {
        match notice {
            // The record may lag behind when a JobManager dies.
            Notice::Stage { stage, state, attempt } if self.random.u8(..5) > 0 => {
                (self.recorded[stage].state, self.recorded[stage].attempt) = (state, attempt);
            }
            Notice::JobFailed { reason } => self.failure = Some(reason),
            _ => {}
        }
    }

    fn inputs_of(&self, launch: Launch) -> Vec<(StageId, AttemptId, TaskManagerId)> {
        const EARLY: &str = "a task starts before its input exists";
        assert!(
            self.task_managers[&launch.task_manager].is_connected,
            "a task goes to an unreachable task_manager"
        );
        let stage = &self.plan.stages[launch.attempt.stage];
        assert_eq!(self.pool_of(launch.task_manager), stage.pool, "a task goes to the wrong pool");
        for &parent in &stage.after {
            assert!(
                (0..self.plan.stages[parent].tasks).all(|task| self.scheduler.output(parent, task).is_some()),
                "{EARLY}"
            );
        }
        let mut inputs = Vec::new();
        for input in &stage.inputs {
            let is_read = |&task: &u32| input.exchange != Exchange::Forward || task == launch.attempt.task;
            for task in (0..self.plan.stages[input.parent].tasks).filter(is_read) {
                let (receipt, holder) = self.scheduler.output(input.parent, task).expect(EARLY);
                inputs.push((
                    input.parent,
                    receipt.attempt,
                    holder.filter(|id| self.task_managers.contains_key(id)).expect(EARLY),
                ));
            }
        }
        inputs
    }

    fn partitions(&self) -> Vec<(StageId, u32)> {
        self.plan
            .stages
            .iter()
            .enumerate()
            .flat_map(|(id, stage)| (0..stage.tasks).map(move |task| (id, task)))
            .collect()
    }

    fn results_are_readable(&mut self) -> bool {
        for (stage, task) in
            self.partitions().into_iter().filter(|&(stage, _)| self.plan.stages[stage].sink == Sink::Print)
        {
            let (receipt, holder) = self.scheduler.output(stage, task).unwrap();
            let output = receipt.attempt;
            if !self.can_fetch(holder.unwrap(), output) {
                self.handle(Input::OutputUnreadable { stage, output });
                return false;
            }
        }
        true
    }

    fn check_result(&self) {
        assert!(self.doomed.is_none(), "the job is complete although a task never succeeded");
        let mut versions = BTreeMap::new();
        for (stage, task) in self.partitions() {
            let (receipt, _) = self.scheduler.output(stage, task).expect("a complete job lacks a result");
            for (&partition, &checksum) in &self.made[&receipt.attempt].built_on {
                assert_eq!(
                    *versions.entry(partition).or_insert(checksum),
                    checksum,
                    "the result mixes two versions of {partition:?}"
                );
            }
        }
        if self.is_gentle {
            assert_eq!(self.made.len(), self.partitions().len(), "a finished task ran again");
        }
    }
}
