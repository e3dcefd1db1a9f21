//! Measures the scheduler alone. Each argument is the task count of a stage, which reads the one before it by hash.
//!
//! It prints the seconds, the bytes by which its peak memory grew, and the tasks that finished.

use std::time::{Duration, Instant};

use launcher_model::{Exchange, Inventory, Outcome, Plan, Receipt, RunningAttempt, Share, Stage};
use launcher_scheduler::{Action, Input, Notice, Policy, Scheduler, TaskManagerId};

const TASK_MANAGERS: u32 = 1_000;
/// How many of an output's largest blocks a TaskManager reports.
const SHARES: usize = 8;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut plan = Plan::default();
    for (id, tasks) in std::env::args().skip(1).enumerate() {
        let input =
            id.checked_sub(1).map(|parent| launcher_model::Input { parent, exchange: Exchange::Hash });
        plan.stages.push(Stage { tasks: tasks.parse()?, inputs: Vec::from_iter(input), ..Stage::default() });
    }
    let memory_before = peak_memory()?;
    let began = Instant::now();
    let finished = run(&plan);
    println!("{} {} {finished}", began.elapsed().as_secs_f64(), peak_memory()? - memory_before);
    Ok(())
}

/// Running attempts end in random order, about a second after their launch.
fn run(plan: &Plan) -> u64 {
    let policy = Policy { max_consecutive_stage_attempts: 4, max_stage_attempts: 50, speculation: None };
    let mut scheduler = Scheduler::new(plan, 0, 1, policy);
    let mut random = fastrand::Rng::with_seed(1);
    let mut unconnected = 0..TASK_MANAGERS;
    let mut running = Vec::new();
    let mut finished = 0;
    let mut now = Duration::ZERO;
    while !scheduler.is_complete() {
        let input = match unconnected.next().map(TaskManagerId) {
            Some(task_manager) => {
                Input::TaskManagerReady { task_manager, pool: 0, slots: 1, inventory: Inventory::default() }
            }
            None => success(running.swap_remove(random.usize(..running.len())), plan, &mut random),
        };
        now += Duration::from_secs(1) / TASK_MANAGERS;
        scheduler.handle(input, now);
        while let Some(action) = scheduler.poll_action() {
            match action {
                Action::Launch(launch) => running.push(launch.attempt),
                Action::Notify(Notice::TaskFinished { .. }) => finished += 1,
                _ => {}
            }
        }
    }
    finished
}

fn success(running: RunningAttempt, plan: &Plan, random: &mut fastrand::Rng) -> Input {
    let RunningAttempt { attempt, stage, task, number, lineage } = running;
    let shares = match plan.stages.get(stage + 1) {
        Some(reader) => (0..SHARES)
            .map(|_| Share {
                stage: stage + 1,
                task: random.u32(..reader.tasks),
                bytes: random.u64(1..1 << 20),
            })
            .collect(),
        None => Vec::new(),
    };
    let receipt = Receipt {
        stage,
        task,
        attempt,
        number,
        checksum: random.u64(..),
        lineage,
        shares,
        ..Receipt::default()
    };
    Input::AttemptEnded { attempt, outcome: Outcome::Succeeded(Box::new(receipt)) }
}

fn peak_memory() -> Result<u64, Box<dyn std::error::Error>> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kibibytes = status.split_whitespace().skip_while(|&word| word != "VmHWM:").nth(1);
    Ok(kibibytes.ok_or("the kernel tells no peak")?.parse::<u64>()? << 10)
}
