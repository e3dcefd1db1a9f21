//! Which kinds of TaskManager a job needs, and how many it may have.

use launcher_config::{Config, options};
use launcher_jobfile::JobDefinition;
use launcher_model::{DraftPlan, DraftStage, Needs, Plan, Pool, PoolId, Problem, limits};

use crate::{FleetSize, TargetProfile};

/// On a cluster, a job may have at least this many TaskManagers by default.
const CLUSTER_TASK_MANAGERS: u32 = 4;
/// With more slots, a TaskManager's two threads could not start their commands fast enough.
const MAX_LOCAL_SLOTS: u32 = 8;

pub(crate) fn size_fleet(
    job: &mut JobDefinition,
    config: &Config,
    target: &TargetProfile,
) -> Result<FleetSize, Problem> {
    let mut pools = for_stages(job, config, target, config.get(&options::TASK_MANAGER_MEMORY).0)?;
    let is_left_to_us =
        pools.len() == 1 && !pools[0].needs.has_resources() && !config.is_set(&options::TASK_MANAGERS);
    if let Some(cores) = target.client_cores
        && is_left_to_us
        && shuffles(&job.plan)
        && may_share_task_managers(config)
    {
        let count = cores.div_ceil(MAX_LOCAL_SLOTS);
        pools[0].slots = cores.div_ceil(count);
        pools[0].memory *= u64::from(pools[0].slots);
        return Ok(FleetSize { pools, max_task_managers: count, growth_limit: count, job_manager: None });
    }
    let max_task_managers = match config.find(&options::TASK_MANAGERS) {
        Some(count) if count.0 == 1 && pools.len() > 1 => {
            let problem = Problem::new(
                "stages that differ in `image` or `resources`, or have `max-memory`, cannot share one TaskManager",
            );
            return Err(
                config.blame(&options::TASK_MANAGERS, problem.hint("allow 2 or more in `taskmanager.count`"))
            );
        }
        Some(count) => count.0,
        None => {
            let larger = pools.iter().filter(|pool| pool.is_larger).count() as u32;
            default_count(config, target, pools[0].slots)
                + u32::from(pools.len() as u32 - larger > 1)
                + larger
        }
    };
    // A larger fleet for one of several pools could leave the cluster no room for the next.
    let may_grow = is_left_to_us && target.client_cores.is_none() && !config.is_set(&options::GPUS);
    let growth_limit = if may_grow { config.get(&options::GROWTH_LIMIT).0 } else { 0 };
    Ok(FleetSize {
        pools,
        max_task_managers,
        growth_limit: growth_limit.max(max_task_managers),
        job_manager: None,
    })
}

/// Slots that share a TaskManager shuffle with no network. For any other job, separate ones start commands faster.
fn shuffles(plan: &DraftPlan) -> bool {
    let is_divided = |stage: &DraftStage| stage.inputs.iter().any(|input| input.exchange.is_partitioned());
    plan.stages.iter().any(|stage| stage.combine.is_some() || is_divided(stage))
}

/// A memory limit would be shared too, and a speculative attempt needs another TaskManager.
fn may_share_task_managers(config: &Config) -> bool {
    !config.is_set(&options::SLOTS)
        && !config.is_set(&options::TASK_MANAGER_MEMORY)
        && !config.get(&options::SPECULATION)
}

/// How many tasks run at once, if no stage has `resources`.
pub fn slots(config: &Config, target: &TargetProfile) -> u32 {
    let slots = config.get(&options::SLOTS).0;
    let count = config.find(&options::TASK_MANAGERS).map(|count| count.0);
    slots.saturating_mul(count.unwrap_or_else(|| default_count(config, target, slots)))
}

fn default_count(config: &Config, target: &TargetProfile, slots: u32) -> u32 {
    match target.client_cores {
        Some(cores) => cores.div_ceil(slots),
        None => config.get(&options::PARALLELISM).0.div_ceil(slots).max(CLUSTER_TASK_MANAGERS),
    }
}

/// Gives each stage its pool, and returns the pools. `default_memory` applies if nothing else sets a TaskManager's.
pub fn for_stages(
    job: &mut JobDefinition,
    config: &Config,
    target: &TargetProfile,
    default_memory: u64,
) -> Result<Vec<Pool>, Problem> {
    let mut all_needs = assign(&mut job.plan);
    let first_larger = all_needs.len();
    all_needs.extend(assign_larger(&mut job.plan, first_larger));
    let is_past_limit = |stage: &DraftStage| {
        stage.larger_pools.iter().chain([&stage.pool]).any(|&pool| pool >= limits::POOLS)
    };
    if let Some(id) = job.plan.stages.iter().position(is_past_limit) {
        let problem = Problem::new(format!("the job needs over {} kinds of TaskManager", limits::POOLS));
        return Err(problem
            .at(job.spots[id].place())
            .hint("give more stages the same `image` and `resources`"));
    }
    let memory = if config.is_set(&options::TASK_MANAGER_MEMORY) {
        config.get(&options::TASK_MANAGER_MEMORY).0
    } else {
        target.task_manager_memory.unwrap_or(default_memory)
    };
    let mut pools = Vec::new();
    for (id, needs) in all_needs.into_iter().enumerate() {
        let first_stage =
            job.plan.stages.iter().find(|stage| stage.pool == id || stage.larger_pools.contains(&id));
        let is_memory_chosen = needs.memory.is_some() || config.is_set(&options::TASK_MANAGER_MEMORY);
        pools.push(Pool {
            stage: first_stage.map(|stage| stage.name.clone()),
            // `resources` are per task, and a pod for one task is the easiest to place.
            slots: if needs.has_resources() { 1 } else { config.get(&options::SLOTS).0 },
            memory: needs.memory.unwrap_or(memory),
            enforces_memory: is_memory_chosen,
            is_larger: id >= first_larger,
            engine_master: None,
            needs,
        });
    }
    Ok(pools)
}

/// Sets each stage's `pool`, and returns the needs of each pool.
pub(crate) fn assign<Tasks>(plan: &mut Plan<Tasks>) -> Vec<Needs> {
    let are_alike = plan.stages.iter().all(|stage| stage.needs == plan.stages[0].needs);
    // Pool 0 lasts for the whole job, so it has special needs only if every stage has them.
    let mut pools = if are_alike { Vec::new() } else { vec![Needs::default()] };
    for stage in &mut plan.stages {
        match pools.iter().position(|needs| *needs == stage.needs) {
            Some(pool) => stage.pool = pool,
            None => {
                stage.pool = pools.len();
                pools.push(stage.needs.clone());
            }
        }
    }
    pools
}

/// Gives each stage with `max-memory` a pool for each doubling of its memory, and returns the needs of those pools.
fn assign_larger<Tasks>(plan: &mut Plan<Tasks>, first_id: PoolId) -> Vec<Needs> {
    let mut pools = Vec::new();
    for stage in &mut plan.stages {
        let (Some(mut memory), Some(max)) = (stage.needs.memory, stage.max_memory) else { continue };
        while memory < max {
            memory = max.min(2 * memory);
            let needs = Needs { memory: Some(memory), ..stage.needs.clone() };
            let index = pools.iter().position(|known| *known == needs).unwrap_or(pools.len());
            if index == pools.len() {
                pools.push(needs);
            }
            stage.larger_pools.push(first_id + index);
        }
    }
    pools
}
