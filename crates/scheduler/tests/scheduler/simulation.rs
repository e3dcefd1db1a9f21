//! The real scheduler, driven through seeded random graphs and faults.
//!
//! `SIMULATION_SCHEDULES` sets how many schedules run, and `SIMULATION_SEED` the first seed.

mod checks;
mod graph;
mod task_manager;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use launcher_model::{
    AttemptId, FailureKind, Outcome, Plan, PoolId, Receipt, RunningAttempt, Sink, Sizing, Speculation,
    StageId, StageKind, StageStatus,
};
use launcher_scheduler::{
    Action, Adopted, AdoptionProgress, Input, Launch, Notice, Policy, Scheduler, TaskManagerId,
};

use self::task_manager::{Assignment, InputLocation, Order, Output, TaskManager};

const MAX_STEPS: usize = 100_000;
const POOLS: usize = 4;
/// The last pool is for tasks that have run out of memory.
const LARGER_POOL: PoolId = POOLS - 1;

/// How often the schedules have reached what they are meant to cover.
#[derive(Debug, Default)]
struct Coverage {
    waits_in_line: u64,
    pauses: u64,
    full_stages: u64,
    skipped_tasks: u64,
    empty_stages: u64,
    changed_sizes: u64,
    launches_with_more_memory: u64,
    adopted_outputs: u64,
}

#[test]
fn every_schedule_ends_with_one_consistent_result() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let first = number("SIMULATION_SEED", 0);
    let schedules = number("SIMULATION_SCHEDULES", 3_000);
    let mut seen = Coverage::default();
    for seed in first..first + schedules {
        let run = std::panic::catch_unwind(move || {
            let mut simulation = Simulation::new(seed, seen);
            simulation.run();
            simulation.seen
        });
        seen = run.unwrap_or_else(|_| panic!("replay it with SIMULATION_SEED={seed}"));
    }
    println!("{seen:?}");
    let Coverage {
        waits_in_line,
        pauses,
        full_stages,
        skipped_tasks,
        empty_stages,
        changed_sizes,
        launches_with_more_memory,
        adopted_outputs,
    } = seen;
    let counts = [
        pauses,
        full_stages,
        skipped_tasks,
        empty_stages,
        changed_sizes,
        launches_with_more_memory,
        adopted_outputs,
    ];
    assert!(
        schedules < 1_000
            || (waits_in_line > schedules / 2 && counts.iter().all(|&count| count > schedules / 200)),
        "{seen:?}"
    );
}

struct Simulation {
    random: Rng,
    plan: Plan,
    policy: Policy,
    /// For each stage, whether a rerun of a task gives a different output.
    is_nondeterministic: Vec<bool>,
    sizings: Vec<Option<Sizing>>,
    /// The tasks that fail every time, if their stage has that many.
    bad_tasks: BTreeSet<(StageId, u32)>,
    /// Only the JobManager and connections fail, so no task has a reason to run twice.
    has_only_harmless_faults: bool,
    faults_left: u32,
    /// Tasks are many and brief, so that they wait in line.
    has_brief_tasks: bool,

    now: Duration,
    epoch: u32,
    scheduler: Scheduler,
    recorded: Vec<StageStatus>,
    failure: Option<String>,
    task_managers: BTreeMap<TaskManagerId, TaskManager>,
    /// A TaskManager's id is a fresh multiple of `POOLS` plus its pool. This is the latest multiple.
    last_id_base: u32,
    has_had_late_answer: bool,
    /// When each task that has not been launched since had a failure that calls for a pause.
    failed_at: BTreeMap<(StageId, u32), Duration>,
    /// The size that each stage had at its latest launch.
    sizes: BTreeMap<StageId, u32>,
    seen: Coverage,
    /// The output of every attempt that ever succeeded.
    made: BTreeMap<AttemptId, Output>,
}

impl Simulation {
    fn new(seed: u64, seen: Coverage) -> Self {
        let mut random = Rng::with_seed(seed);
        let has_brief_tasks = random.u8(..5) == 0;
        let plan = graph::random_plan(&mut random, if has_brief_tasks { 16 } else { 4 });
        let has_only_harmless_faults = random.u8(..4) == 0;
        let rule = Speculation { finished_ratio: 0.3, multiplier: 1.1, lower_bound: Duration::ZERO };
        let speculation = if !has_only_harmless_faults && random.bool() { Some(rule) } else { None };
        let policy = Policy { max_consecutive_stage_attempts: 50, max_stage_attempts: 200, speculation };
        let is_deterministic = random.u8(..5) == 0;
        let is_nondeterministic = plan.stages.iter().map(|_| !is_deterministic && random.bool()).collect();
        let bad_count = if random.u8(..4) == 0 { random.usize(1..4) } else { 0 };
        let bad_tasks =
            (0..bad_count).map(|_| (random.usize(..plan.stages.len()), random.u32(..3))).collect();
        Self {
            is_nondeterministic,
            sizings: plan.sizings(),
            bad_tasks,
            has_only_harmless_faults,
            has_brief_tasks,
            faults_left: random.u32(..12),
            now: Duration::ZERO,
            epoch: 1,
            scheduler: Scheduler::new(&plan, 0, 1, policy.clone()),
            recorded: StageStatus::all_waiting(&plan),
            failure: None,
            task_managers: BTreeMap::new(),
            last_id_base: 0,
            has_had_late_answer: false,
            failed_at: BTreeMap::new(),
            sizes: BTreeMap::new(),
            seen,
            made: BTreeMap::new(),
            random,
            plan,
            policy,
        }
    }

    fn run(&mut self) {
        let cluster_size = self.random.usize(1..5);
        for _ in 0..MAX_STEPS {
            if let Some(reason) = &self.failure {
                return self.check_failure(reason);
            }
            if self.scheduler.is_complete() {
                // A rerun that the job turns out not to need is dropped, with its pause.
                self.failed_at.clear();
                if self.results_are_readable() {
                    return self.check_result();
                }
            }
            if let Some(pool) = self.starved_pool() {
                self.start_task_manager(pool);
            } else if self.staying().count() < cluster_size {
                self.start_task_manager(0);
            }
            let max_step_millis = if self.has_brief_tasks { 2 } else { 40 };
            self.now += Duration::from_millis(self.random.u64(..max_step_millis));
            if self.scheduler.next_deadline().is_some_and(|deadline| deadline <= self.now) {
                self.handle(Input::Tick);
            }
            let id = *self.random.choice(self.task_managers.keys()).unwrap();
            if self.faults_left > 0 && self.random.u8(..20) == 0 {
                self.faults_left -= 1;
                self.inject_fault(id);
            } else {
                self.advance(id);
                self.check_concurrency();
            }
        }
        panic!("the job does not end");
    }

    /// A pool that has tasks to run, but no TaskManager.
    fn starved_pool(&self) -> Option<PoolId> {
        (0..POOLS).find(|&pool| {
            self.scheduler.demand(pool) > 0 && self.staying().all(|id| self.pool_of(id) != pool)
        })
    }

    fn staying(&self) -> impl Iterator<Item = TaskManagerId> {
        self.task_managers.iter().filter(|(_, task_manager)| !task_manager.is_leaving).map(|(&id, _)| id)
    }

    fn start_task_manager(&mut self, pool: PoolId) {
        self.last_id_base += POOLS as u32;
        let id = TaskManagerId(self.last_id_base + pool as u32);
        let slots = self.random.u32(1..4);
        self.task_managers.insert(id, TaskManager::new(slots));
    }

    fn pool_of(&self, id: TaskManagerId) -> PoolId {
        id.0 as usize % POOLS
    }

    /// One step of one TaskManager, or of the network between it and the JobManager.
    fn advance(&mut self, id: TaskManagerId) {
        let task_manager = self.task_managers.get_mut(&id).unwrap();
        match self.random.u8(..6) {
            0 if task_manager.is_dead => self.declare_lost(id),
            0 if task_manager.is_leaving && self.scheduler.can_release(id) => self.declare_lost(id),
            _ if !task_manager.is_connected && !task_manager.is_dead => {
                task_manager.is_connected = true;
                let slots = task_manager.slots;
                let inventory = task_manager.inventory();
                if task_manager.is_leaving {
                    self.handle(Input::TaskManagerLeaving { task_manager: id });
                }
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
                } else if let Some(adopted) = task_manager.adoptions.pop_front() {
                    self.handle(Input::Adopted(adopted));
                }
            }
            _ if task_manager.is_dead => {}
            3 if self.random.u8(..10) == 0 => task_manager.decline_line(),
            3 | 4 => match task_manager.orders.pop_front() {
                Some(Order::Adopt { source, outputs }) => self.adopt(id, source, &outputs),
                Some(order) => task_manager.obey(order),
                None => {}
            },
            _ => self.end_an_attempt(id),
        }
    }

    fn adopt(&mut self, id: TaskManagerId, source: TaskManagerId, outputs: &[AttemptId]) {
        let holder = self.task_managers.get(&source);
        let copies: Vec<_> = outputs.iter().map_while(|&output| holder?.copy(output)).collect();
        let progress =
            if copies.len() == outputs.len() { AdoptionProgress::Complete } else { AdoptionProgress::Failed };
        self.seen.adopted_outputs += copies.len() as u64;
        let adopter = self.task_managers.get_mut(&id).unwrap();
        let outputs = copies.into_iter().map(|receipt| adopter.keep(receipt)).collect();
        adopter.adoptions.push_back(Adopted { task_manager: id, source, outputs, progress });
    }

    fn inject_fault(&mut self, id: TaskManagerId) {
        let task_manager = self.task_managers.get_mut(&id).unwrap();
        match self.random.u8(..if self.has_only_harmless_faults { 3 } else { 10 }) {
            0 => self.replace_job_manager(),
            1 => {
                task_manager.disconnect();
                self.handle(Input::TaskManagerUnreachable { task_manager: id });
            }
            2 if self.has_only_harmless_faults => {}
            2 if self.scheduler.can_release(id) => self.declare_lost(id),
            2..=4 => task_manager.is_dead = true,
            5 => self.declare_lost(id),
            6 => task_manager.lose_disk(),
            7 | 8 => {
                task_manager.is_leaving = true;
                self.handle(Input::TaskManagerLeaving { task_manager: id });
            }
            _ => task_manager.fail_any(),
        }
    }

    fn declare_lost(&mut self, id: TaskManagerId) {
        let mut task_manager = self.task_managers.remove(&id).unwrap();
        self.handle(Input::TaskManagerLost { task_manager: id, blame: None });
        if let Some((attempt, outcome)) = task_manager.reports.pop_front() {
            self.report(attempt, outcome);
        }
    }

    fn replace_job_manager(&mut self) {
        self.epoch += 1;
        self.failed_at.clear();
        self.scheduler = Scheduler::new(&self.plan, 0, self.epoch, self.policy.clone());
        let mut inventories = Vec::new();
        for (&id, task_manager) in &mut self.task_managers {
            task_manager.disconnect();
            if task_manager.is_dead {
                continue;
            }
            // A TaskManager may answer too late to be part of the recovery.
            let answers_in_time = self.has_only_harmless_faults || self.random.u8(..8) > 0;
            if answers_in_time {
                inventories.push((id, task_manager.inventory()));
            } else {
                self.has_had_late_answer = true;
            }
        }
        self.scheduler.recover(&self.recorded, &inventories);
        self.handle(Input::Tick);
    }

    fn end_an_attempt(&mut self, id: TaskManagerId) {
        let Some(assignment) = self.random.choice(self.task_managers[&id].running.values()).cloned() else {
            return;
        };
        let RunningAttempt { attempt, stage, task, .. } = assignment.attempt;
        let lost_input = assignment.inputs.iter().find(|input| !self.can_fetch(input.holder, input.output));
        let task_manager = self.task_managers.get_mut(&id).unwrap();
        // One time in four, the attempt has fetched the input before it was lost.
        if let Some(&InputLocation { stage, output, .. }) = lost_input
            && self.random.u8(..4) > 0
        {
            return task_manager.end(attempt, Outcome::FetchFailed { stage, output, cause: "gone".into() });
        }
        let is_bad = self.bad_tasks.contains(&(stage, task));
        if task == 1
            && !self.plan.stages[stage].larger_pools.is_empty()
            && id.0 as usize % POOLS != LARGER_POOL
        {
            return task_manager.fail(attempt, FailureKind::OutOfMemory);
        }
        if is_bad && !assignment.is_salvage {
            return task_manager
                .fail(attempt, if task == 0 { FailureKind::Permanent } else { FailureKind::Work });
        }
        let noise = if self.is_nondeterministic[stage] { self.random.u64(..) } else { 0 };
        let inputs = assignment.inputs.iter().map(|input| &self.made[&input.output]);
        let output = Output::make((stage, task), noise, inputs);
        task_manager.succeed(assignment.attempt, output.checksum, assignment.is_salvage);
        self.made.insert(attempt, output);
    }

    fn can_fetch(&self, holder: TaskManagerId, output: AttemptId) -> bool {
        self.task_managers.get(&holder).is_some_and(|task_manager| task_manager.can_serve(output))
    }

    fn report(&mut self, attempt: AttemptId, outcome: Outcome) {
        let committed = self.committed_receipt(attempt).cloned();
        self.handle(Input::AttemptEnded { attempt, outcome });
        if let Some(Receipt { stage, task, attempt: first, .. }) = committed {
            assert_eq!(
                self.scheduler.output(stage, task).unwrap().0.attempt,
                first,
                "a partition was committed twice"
            );
        }
    }

    /// The receipt that already counts for the task of a successful attempt, unless its data is lost.
    fn committed_receipt(&self, attempt: AttemptId) -> Option<&Receipt> {
        let (stage, task) = self.made.get(&attempt)?.partition;
        let (receipt, holder) = self.scheduler.output(stage, task)?;
        let leaves_data =
            self.plan.kind(stage) == StageKind::ShuffleMap || self.plan.stages[stage].sink.is_held();
        if leaves_data && holder.is_none() {
            return None;
        }
        Some(receipt)
    }

    fn handle(&mut self, input: Input) {
        self.scheduler.handle(input, self.now);
        while let Some(action) = self.scheduler.poll_action() {
            let (id, order) = match action {
                Action::Launch(launch) => {
                    let Launch { task_manager, attempt, waits, memory_step } = launch;
                    self.check_launch(launch);
                    let size = self.scheduler.tasks(attempt.stage);
                    self.seen.changed_sizes +=
                        u64::from(self.sizes.insert(attempt.stage, size).is_some_and(|old| old != size));
                    self.seen.waits_in_line += u64::from(waits);
                    self.seen.launches_with_more_memory += u64::from(memory_step);
                    let is_salvage = self.scheduler.given_up(attempt.stage, attempt.task).is_some();
                    let inputs = self.inputs_of(launch);
                    (task_manager, Order::Run(Assignment { attempt, waits, is_salvage, inputs }))
                }
                Action::Kill { task_manager, attempt } => (task_manager, Order::Kill(attempt)),
                Action::Discard { task_manager, attempt } => (task_manager, Order::Discard(attempt)),
                Action::Entrust { task_manager, receipts } => (task_manager, Order::Entrust(receipts)),
                Action::Adopt { task_manager, source, outputs } => {
                    (task_manager, Order::Adopt { source, outputs })
                }
                Action::Notify(notice) => {
                    self.on_notice(notice);
                    continue;
                }
            };
            if let Some(task_manager) = self.task_managers.get_mut(&id)
                && task_manager.is_connected
            {
                task_manager.orders.push_back(order);
            }
        }
    }

    fn on_notice(&mut self, notice: Notice) {
        match notice {
            // The record may lag behind when a JobManager dies.
            Notice::Stage { stage, state, attempt } if self.random.u8(..5) > 0 => {
                self.recorded[stage].state = state;
                self.recorded[stage].attempt = attempt;
            }
            Notice::TaskFailed { stage, task, error, .. } if error.kind == FailureKind::Work => {
                self.failed_at.insert((stage, task), self.now);
            }

            Notice::JobFailed { reason, .. } => self.failure = Some(reason),
            _ => {}
        }
    }

    fn results_are_readable(&mut self) -> bool {
        for (stage, task) in self.partitions() {
            if self.plan.stages[stage].sink != Sink::Print {
                continue;
            }
            let (receipt, holder) = self.scheduler.output(stage, task).unwrap();
            let output = receipt.attempt;
            if !self.can_fetch(holder.unwrap(), output) {
                self.handle(Input::OutputUnreadable { stage, output });
                return false;
            }
        }
        true
    }
}
