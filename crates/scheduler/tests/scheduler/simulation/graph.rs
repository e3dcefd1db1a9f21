//! Random plans for the simulation.

use fastrand::Rng;
use launcher_model::{Exchange, Input, Location, Plan, Side, Sink, Stage};

/// Up to seven stages, with every kind of link, sink and pool, numbered in no particular order.
pub fn random_plan(random: &mut Rng, most_tasks: u32) -> Plan {
    let mut order: Vec<_> = (0..random.usize(1..8)).collect();
    random.shuffle(&mut order);
    let mut stages = vec![Stage::default(); order.len()];
    for (position, &id) in order.iter().enumerate() {
        let mut stage = Stage {
            name: format!("s{id}"),
            tasks: random.u32(1..=most_tasks),
            retries: 12,
            ..Stage::default()
        };
        for &parent in &order[..position] {
            match random.u8(..8) {
                0 | 1 => stage.inputs.push(Input { parent, exchange: Exchange::Hash }),
                2 if stage.inputs.is_empty() => {
                    stage.tasks = stages[parent].tasks;
                    stage.inputs.push(Input { parent, exchange: Exchange::Forward });
                }
                4 if random.u8(..4) == 0 => stage.inputs.push(Input { parent, exchange: Exchange::Range }),
                3 => stage.after.push(parent),
                _ => {}
            }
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
            stage.pool = random.usize(..super::POOLS);
        }
    }
    let mut plan = Plan { stages, ..Plan::default() };
    launcher_planner::add_hidden_stages(&mut plan);
    plan
}
