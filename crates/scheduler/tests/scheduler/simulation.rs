//! The real scheduler, driven through seeded random graphs and faults.
//!
//! `SIMULATION_SCHEDULES` sets how many schedules run, and `SIMULATION_SEED` the first seed.

mod graph;
mod worker;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use launcher_model::{AttemptId, Exchange, Plan, PoolId, Sink, Speculation, StageId, StageKind, StageStatus};
use launcher_scheduler::{Action, Input, Launch, Notice, Outcome, Policy, Scheduler, WorkerId};

use self::worker::{Data, Order, Worker};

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
    workers: BTreeMap<WorkerId, Worker>,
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
            workers: BTreeMap::new(),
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
                self.scheduler.demand(pool) > 0 && self.workers.keys().all(|&id| self.pool_of(id) != pool)
            });
            if let Some(pool) = unstaffed.or((self.workers.len() < size).then_some(0)) {
                self.hired += POOLS as u32;
                self.workers.insert(WorkerId(self.hired + pool as u32), Worker::new(self.random.u32(1..4)));
            }
            self.now += Duration::from_millis(self.random.u64(..if self.is_brisk { 2 } else { 40 }));
            if self.scheduler.next_deadline().is_some_and(|deadline| deadline <= self.now) {
                self.handle(Input::Tick);
            }
            let id = *self.random.choice(self.workers.keys()).unwrap();
            if self.faults_left > 0 && self.random.u8(..20) == 0 {
                self.faults_left -= 1;
                self.strike(id);
            } else {
                self.advance(id);
            }
        }
        panic!("the job does not end");
    }

    fn pool_of(&self, id: WorkerId) -> PoolId {
        id.0 as usize % POOLS
    }

    /// One step of one worker, or of the network between it and the JobManager.
    fn advance(&mut self, id: WorkerId) {
        let worker = self.workers.get_mut(&id).unwrap();
        match self.random.u8(..6) {
            0 if worker.is_dead => self.give_up_on(id),
            _ if !worker.is_connected && !worker.is_dead => {
                worker.is_connected = true;
                let (slots, inventory) = (worker.slots, worker.inventory());
                self.handle(Input::WorkerReady { worker: id, pool: self.pool_of(id), slots, inventory });
            }
            1 | 2 => {
                if let Some((attempt, outcome)) = worker.reports.pop_front() {
                    self.report(attempt, outcome);
                }
            }
            _ if worker.is_dead => {}
            3 if self.random.u8(..10) == 0 => worker.decline_line(),
            3 | 4 => worker.obey_next(),
            _ => self.end_an_attempt(id),
        }
    }

    fn strike(&mut self, id: WorkerId) {
        let worker = self.workers.get_mut(&id).unwrap();
        match self.random.u8(..if self.is_gentle { 3 } else { 8 }) {
            0 => self.replace_job_manager(),
            1 => {
                worker.disconnect();
                self.handle(Input::WorkerUnreachable { worker: id });
            }
            2 if self.is_gentle => {}
            2 if self.scheduler.can_release(id) => self.give_up_on(id),
            2..=4 => worker.is_dead = true,
            5 => self.give_up_on(id),
            6 => worker.lose_disk(),
            _ => worker.fail_any(),
        }
    }

    fn give_up_on(&mut self, id: WorkerId) {
        let mut worker = self.workers.remove(&id).unwrap();
        self.handle(Input::WorkerLost { worker: id, blame: None });
        if let Some((attempt, outcome)) = worker.reports.pop_front() {
            self.report(attempt, outcome);
        }
    }

    fn replace_job_manager(&mut self) {
        self.epoch += 1;
        self.scheduler = Scheduler::new(&self.plan, 0, self.epoch, self.policy.clone());
        self.workers.values_mut().for_each(Worker::disconnect);
        // A worker may answer too late to be part of the recovery.
        let in_time = self
            .workers
            .iter()
            .filter(|(_, worker)| !worker.is_dead && (self.is_gentle || self.random.u8(..8) > 0));
        let inventories: Vec<_> = in_time.map(|(&id, worker)| (id, worker.inventory())).collect();
        self.scheduler.recover(&self.recorded, &inventories);
        self.handle(Input::Tick);
    }

    fn end_an_attempt(&mut self, id: WorkerId) {
        let Some(job) = self.random.choice(self.workers[&id].running.values()).cloned() else { return };
        let (stage, task) = (job.attempt.stage, job.attempt.task);
        // An attempt may have fetched its input before that was lost.
        let missing = job
            .inputs
            .iter()
            .find(|&&(_, output, holder)| !self.can_fetch(holder, output))
            .filter(|_| self.random.u8(..4) > 0);
        let worker = self.workers.get_mut(&id).unwrap();
        if let Some(&(stage, output, _)) = missing {
            return worker
                .end(job.attempt.attempt, Outcome::FetchFailed { stage, output, cause: "gone".into() });
        }
        if self.doomed == Some((stage, task)) {
            return worker.fail(job.attempt.attempt);
        }
        let noise = if self.is_random[stage] { self.random.u64(..) } else { 0 };
        let data =
            Data::make((stage, task), noise, job.inputs.iter().map(|(_, output, _)| &self.made[output]));
        worker.succeed(job.attempt, data.checksum);
        self.made.insert(job.attempt.attempt, data);
    }

    fn can_fetch(&self, holder: WorkerId, output: AttemptId) -> bool {
        self.workers.get(&holder).is_some_and(|worker| worker.can_serve(output))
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
            let (worker, order) = match action {
                Action::Launch(launch) => (
                    launch.worker,
                    Order::Run(worker::Job {
                        attempt: launch.attempt,
                        waits: launch.waits,
                        inputs: self.inputs_of(launch),
                    }),
                ),
                Action::Kill { worker, attempt } => (worker, Order::Kill(attempt)),
                Action::Discard { worker, attempt } => (worker, Order::Discard(attempt)),
                Action::Entrust { worker, receipts } => (worker, Order::Entrust(receipts)),
                Action::Notify(notice) => {
                    self.hear(notice);
                    continue;
                }
            };
            if let Some(worker) = self.workers.get_mut(&worker).filter(|worker| worker.is_connected) {
                worker.orders.push_back(order);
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

    fn inputs_of(&self, launch: Launch) -> Vec<(StageId, AttemptId, WorkerId)> {
        const EARLY: &str = "a task starts before its input exists";
        assert!(self.workers[&launch.worker].is_connected, "a task goes to an unreachable worker");
        let stage = &self.plan.stages[launch.attempt.stage];
        assert_eq!(self.pool_of(launch.worker), stage.pool, "a task goes to the wrong pool");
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
                    holder.filter(|id| self.workers.contains_key(id)).expect(EARLY),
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
