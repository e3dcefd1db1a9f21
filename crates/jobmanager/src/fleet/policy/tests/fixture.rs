//! A policy with made-up demand, and short ways to write its events and actions.

use std::time::Duration;

use launcher_model::{Needs, OptionSecrets, Pool, PoolId, Settings};
use launcher_platform::{Exhausted, Instance, InstanceState, Listing};
use launcher_scheduler::TaskManagerId;

use crate::fleet::policy::scaling::Demand;
use crate::fleet::policy::{Action, Event, FleetPolicy, Loss};

pub const HEARTBEAT_TIMEOUT: u64 = 30_000;
pub const IDLE_TIMEOUT: u64 = 60_000;
pub const START_TIMEOUT: u64 = 300_000;
pub const QUEUE_TIMEOUT: u64 = 3_600_000;

/// Each TaskManager has two slots. Pool 1 is for the stage `s1`, and so on.
pub fn settings(pools: usize, max_task_managers: u32) -> Settings {
    let pool = |id| Pool {
        needs: Needs::default(),
        stage: Some(format!("s{id}")),
        slots: 2,
        memory: 1 << 30,
        enforces_memory: false,
        is_larger: false,
        engine_master: None,
    };
    Settings {
        pools: (0..pools).map(pool).collect(),
        max_task_managers,
        growth_limit: max_task_managers,
        heartbeat_timeout: Duration::from_millis(HEARTBEAT_TIMEOUT),
        idle_timeout: Duration::from_millis(IDLE_TIMEOUT),
        start_timeout: Duration::from_millis(START_TIMEOUT),
        queue_timeout: Duration::from_millis(QUEUE_TIMEOUT),
        // The policy reads none of the rest.
        default_parallelism: None,
        max_split_bytes: 1,
        split_bytes: 1,
        overwrite: false,
        job_timeout: None,
        setup_timeout: Duration::ZERO,
        client_timeout: Duration::ZERO,
        orphan_timeout: Duration::ZERO,
        heartbeat_interval: Duration::ZERO,
        kill_grace: Duration::ZERO,
        background_timeout: Duration::ZERO,
        option_secrets: OptionSecrets::default(),
        max_job_manager_restarts: 0,
        max_consecutive_stage_attempts: 1,
        max_stage_attempts: 1,
        speculation: None,
        checkpoints: None,
        metrics_ports: Vec::new(),
    }
}

#[derive(Default)]
pub struct FakeDemand {
    /// The slots that each pool could use. A pool that is left out could use none.
    pub slots: Vec<usize>,
    pub has_running_tasks: bool,
    /// The TaskManagers that run or hold something.
    pub in_use: Vec<u32>,
}

impl Demand for FakeDemand {
    fn slots(&self, pool: PoolId) -> usize {
        self.slots.get(pool).copied().unwrap_or(0)
    }

    fn is_idle(&self) -> bool {
        !self.has_running_tasks
    }

    fn can_release(&self, id: TaskManagerId) -> bool {
        !self.in_use.contains(&id.0)
    }
}

pub struct Fixture {
    pub policy: FleetPolicy,
    pub demand: FakeDemand,
}

impl Fixture {
    /// The job's id is `job`. The platform has listed nothing yet.
    pub fn new(epoch: u32, settings: Settings) -> Self {
        Self {
            policy: FleetPolicy::new("job".parse().unwrap(), epoch, settings),
            demand: FakeDemand::default(),
        }
    }

    /// The first JobManager, once the platform has said that there are no TaskManagers.
    pub fn empty(settings: Settings) -> Self {
        Self::with_ready(settings, &[])
    }

    /// The first JobManager, with one member for each of `pools` that became ready at time 0. Their ids count from 1.
    pub fn with_ready(settings: Settings, pools: &[PoolId]) -> Self {
        let mut fleet = Self::new(1, settings);
        fleet.list(0, Vec::new());
        for &pool in pools {
            let size = fleet.policy.members_of(pool).count();
            fleet.policy.grow_to(pool, size + 1, Duration::ZERO);
        }
        let mut instances = Vec::new();
        for action in fleet.take_actions() {
            if let Action::Start { name, pool, .. } = action {
                instances.push(Instance { pool, ..running(&name) });
            }
        }
        assert_eq!(instances.len(), pools.len(), "the members must fit within the job's limit");
        fleet.list(0, instances);
        for id in 1..=pools.len() as u32 {
            fleet.make_ready(0, id);
        }
        fleet
    }

    pub fn handle(&mut self, now: u64, event: Event) -> Vec<Action> {
        self.policy.handle(event, Duration::from_millis(now));
        self.take_actions()
    }

    pub fn list(&mut self, now: u64, instances: Vec<Instance>) -> Vec<Action> {
        self.handle(now, Event::Listed(Listing::All(instances)))
    }

    pub fn tick(&mut self, now: u64) -> Vec<Action> {
        self.handle(now, Event::Tick)
    }

    pub fn make_ready(&mut self, now: u64, id: u32) -> Vec<Action> {
        assert_eq!(self.handle(now, Event::Greeted(TaskManagerId(id))), []);
        self.handle(now, Event::Ready(TaskManagerId(id)))
    }

    /// Also checks that `scale` returns the very TaskManager that it releases.
    pub fn scale(&mut self, now: u64) -> Vec<Action> {
        let returned = self.policy.scale(&self.demand, Duration::from_millis(now));
        let actions = self.take_actions();
        let removed = actions.iter().find_map(|action| match action {
            Action::Remove { id, .. } => Some(*id),
            _ => None,
        });
        assert_eq!(returned, removed);
        actions
    }

    /// Checks that the policy asks for TaskManager `id` of pool 0, and lets that one end before it is ready.
    pub fn fail_start(&mut self, now: u64, id: u32) {
        assert_eq!(self.scale(now), [add(id, &name(id)), start(id, &name(id), 0)]);
        assert_eq!(
            self.list(now, vec![ended(&name(id), "it crashed", None)]),
            [lost_unused(id, "it crashed")]
        );
    }

    pub fn take_actions(&mut self) -> Vec<Action> {
        std::iter::from_fn(|| self.policy.poll_action()).collect()
    }
}

/// The name that the first JobManager gives a TaskManager of pool 0.
pub fn name(serial: u32) -> String {
    format!("job-tm-1-{serial}")
}

fn instance(name: &str, state: InstanceState) -> Instance {
    Instance { name: name.to_owned(), pool: 0, host: None, address: None, state }
}

pub fn starting(name: &str, obstacle: Option<&str>) -> Instance {
    instance(name, InstanceState::Starting { obstacle: obstacle.map(str::to_owned) })
}

pub fn running(name: &str) -> Instance {
    instance(name, InstanceState::Running)
}

pub fn ended(name: &str, cause: &str, exhausted: Option<Exhausted>) -> Instance {
    instance(name, InstanceState::Ended { cause: cause.to_owned(), exhausted })
}

pub fn add(id: u32, name: &str) -> Action {
    Action::Add { id: TaskManagerId(id), name: name.to_owned() }
}

pub fn start(id: u32, name: &str, pool: PoolId) -> Action {
    Action::Start { id: TaskManagerId(id), name: name.to_owned(), pool, after: Duration::ZERO }
}

pub fn remove(id: u32, has_worked: bool, loss: Option<Loss>) -> Action {
    Action::Remove { id: TaskManagerId(id), host: None, has_worked, loss }
}

/// A member that has worked is released.
pub fn released(id: u32) -> Action {
    remove(id, true, None)
}

/// A member that has worked is lost.
pub fn lost(id: u32, cause: &str) -> Action {
    remove(id, true, Some(Loss { cause: cause.to_owned(), task_error: None }))
}

/// A member is lost before it has ever been ready.
pub fn lost_unused(id: u32, cause: &str) -> Action {
    remove(id, false, Some(Loss { cause: cause.to_owned(), task_error: None }))
}

pub fn fail_job(reason: &str) -> Action {
    Action::FailJob(reason.to_owned())
}
