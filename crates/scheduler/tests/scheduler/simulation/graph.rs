//! Random plans for the simulation.

use std::time::Duration;

use fastrand::Rng;
use launcher_model::{
    AutoSize, Backoff, Exchange, Input, Location, Plan, Side, Sink, Source, Stage, StageId, Tolerance,
};

use super::LARGER_POOL;

/// Up to seven stages, with every kind of link, size, sink and pool, numbered in no particular order.
pub fn random_plan(random: &mut Rng, most_tasks: u32) -> Plan {
    let mut order: Vec<_> = (0..random.usize(1..8)).collect();
    random.shuffle(&mut order);
    let mut stages = vec![Stage::default(); order.len()];
    for (position, &id) in order.iter().enumerate() {
        let mut stage =
            Stage { name: format!("s{id}"), tasks: random.u32(1..=most_tasks), ..random_policy(random) };
        if random.u8(..30) == 0 {
            stage.tasks = 0;
        }
        for &parent in &order[..position] {
            link(random, &mut stage, parent, &stages[parent]);
        }
        let is_divided = |input: &Input| input.exchange.divides_records();
        if !stage.inputs.is_empty() && stage.inputs.iter().all(is_divided) && random.u8(..3) == 0 {
            stage.tasks = 0;
            stage.auto = Some(AutoSize { min_tasks: 1, slots: most_tasks });
        }
        stage.sink = match random.u8(..4) {
            0 => Sink::Print,
            1 => Sink::Folder {
                path: Location::parse("out"),
                side: Side::Cluster,
                options: Default::default(),
            },
            _ => Sink::None,
        };
        stages[id] = stage;
    }
    if random.u8(..4) == 0 {
        for stage in &mut stages {
            stage.pool = random.usize(..LARGER_POOL);
        }
    }
    let mut plan = Plan { stages, ..Plan::default() };
    launcher_planner::add_hidden_stages(&mut plan, 3);
    plan
}

fn random_policy(random: &mut Rng) -> Stage {
    let brief = Backoff { first: Duration::from_millis(40), max: Duration::from_millis(160) };
    Stage {
        retries: 12,
        backoff: if random.bool() { brief } else { Backoff::NONE },
        tolerate: if random.bool() { Some(Tolerance::Items(random.u32(..4))) } else { None },
        concurrency: if random.u8(..4) == 0 { Some(random.u32(1..4)) } else { None },
        larger_pools: if random.u8(..8) == 0 { vec![LARGER_POOL] } else { Vec::new() },
        ..Stage::default()
    }
}

fn link(random: &mut Rng, stage: &mut Stage, parent: StageId, of_parent: &Stage) {
    let exchange = match random.u8(..9) {
        // No output can be divided among tasks that are not counted yet.
        0 | 1 if stage.tasks == 0 => Exchange::Broadcast,
        0 | 1 => Exchange::Hash,
        2 if stage.inputs.is_empty() => {
            stage.tasks = of_parent.tasks;
            Exchange::Forward
        }
        3 => return stage.after.push(parent),
        4 if stage.tasks > 0 && random.u8(..4) == 0 => Exchange::Range,
        5 if stage.inputs.is_empty() => {
            stage.tasks = 0;
            stage.source = Source::ParentLines { batch: random.u32(1..4) };
            Exchange::Items
        }
        _ => return,
    };
    stage.inputs.push(Input { parent, exchange });
}
