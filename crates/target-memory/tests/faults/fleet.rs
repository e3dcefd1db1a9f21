//! Scaling, starvation and lost TaskManagers, under the default timeouts.

use std::time::Duration;

use launcher_model::{JobState, Record, StageState, Wait};
use tokio::time::{Instant, sleep};

use crate::harness::{Harness, for_each_seed, lines_of_tasks, millis, scenario};

const WIDE_THEN_NARROW: &str = "
config: {taskmanager.count: 3}
stages:
  wide: {run: '2', parallelism: 8}
  gather: {run: '1', from: {wide: hash}, parallelism: 1}
  narrow: {run: '60', from: {gather: forward}}
";

fn printed(record: &Record) -> Vec<String> {
    let mut lines: Vec<_> =
        String::from_utf8_lossy(&record.printed.bytes).lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

/// Returns the number of TaskManagers each time that it changes, until the job ends.
async fn fleet_sizes(harness: &Harness) -> Vec<usize> {
    let mut sizes = Vec::new();
    while !harness.record().has_ended() {
        sizes.push(harness.cluster.task_managers().len());
        sleep(Duration::from_millis(100)).await;
    }
    sizes.dedup();
    sizes
}

#[test]
fn the_fleet_grows_to_its_limit_and_shrinks_when_idle() {
    scenario(async |harness| {
        harness.submit(WIDE_THEN_NARROW, false).await.unwrap();
        let sizes = fleet_sizes(harness).await;
        assert_eq!(sizes.iter().max(), Some(&3), "the fleet is not at its limit: {sizes:?}");
        assert_eq!(sizes.last(), Some(&1), "idle TaskManagers were kept: {sizes:?}");
        assert_eq!(printed(&harness.record()), lines_of_tasks(8));
        assert_eq!(harness.started_attempts(), 10, "a release has made a task run again");
    });
}

#[test]
fn a_job_says_that_it_waits_for_quota_and_runs_on_what_it_gets() {
    scenario(async |harness| {
        harness.cluster.set_quota(Some(0));
        let submitted = harness.submit(WIDE_THEN_NARROW, false).await.unwrap();
        sleep(Duration::from_secs(1_000)).await;
        let held =
            Wait::TaskManagersHeld { purpose: String::new(), obstacle: "the quota is full".to_owned() };
        assert_eq!(harness.record().wait, Some(held));
        harness.cluster.set_quota(Some(1));
        assert_eq!(printed(&harness.await_end(submitted).await), lines_of_tasks(8));
    });
}

#[test]
fn a_job_that_gets_no_task_manager_fails_at_its_deadline() {
    scenario(async |harness| {
        harness.cluster.set_quota(Some(0));
        let started = Instant::now();
        let ended =
            harness.run(&WIDE_THEN_NARROW.replace("{task", "{slot.request.timeout: 5 min, task")).await;
        assert_eq!(started.elapsed().as_secs(), 300);
        let reason = "no TaskManager came up within `slot.request.timeout` (5 min): the quota is full";
        assert_eq!((ended.status.state, ended.status.reason.as_deref()), (JobState::Failed, Some(reason)));
    });
}

#[test]
fn task_managers_that_all_die_as_they_start_fail_the_job() {
    scenario(async |harness| {
        harness.submit(WIDE_THEN_NARROW, false).await.unwrap();
        while !harness.record().has_ended() {
            for name in harness.cluster.task_managers() {
                harness.cluster.kill_task_manager(&name);
            }
            sleep(Duration::from_millis(100)).await;
        }
        let reason = harness.record().status.reason.unwrap();
        assert!(reason.contains("TaskManagers failed to start; the last was j-tm-1-"), "{reason}");
    });
}

#[test]
fn two_pools_share_a_tight_limit_through_kills_partitions_and_failovers() {
    const TWO_POOLS: &str = "
config: {taskmanager.count: 3}
stages:
  plain: {run: '2', parallelism: 4}
  special: {run: '2', from: {plain: hash}, parallelism: 3, resources: {gpu: 1}}
  last: {run: '2', from: {special: rebalance}, parallelism: 2}
";
    for_each_seed(20, async |harness, random| {
        harness.submit(TWO_POOLS, false).await.unwrap();
        let disturb = async {
            for _ in 0..3 {
                sleep(millis(random, 0..6_000)).await;
                let Some(name) = random.choice(harness.cluster.task_managers()) else { continue };
                match random.u8(..3) {
                    0 => harness.cluster.kill_task_manager(&name),
                    1 => harness.cluster.partition_task_manager(&name, millis(random, 1_000..60_000)),
                    _ => harness.cluster.kill_job_manager(&harness.id),
                }
            }
        };
        let (sizes, ()) = tokio::join!(fleet_sizes(harness), disturb);
        let ended = harness.record();
        assert_eq!(ended.status.state, JobState::Finished, "{:?}", ended.status.reason);
        assert_eq!(printed(&ended), lines_of_tasks(4));
        assert!(sizes.iter().all(|&size| size <= 3), "the fleet has passed its limit: {sizes:?}");
        harness.assert_nothing_is_left().await;
    });
}

#[test]
fn evictions_repeat_no_finished_task_and_count_against_no_limit() {
    const HELD_OUTPUT: &str = "
config: {taskmanager.count: 2}
stages:
  wide: {run: '1', parallelism: 8}
  gate: {run: '100', parallelism: 1, after: wide, retries: 0}
  gather: {run: '1', from: {wide: hash}, after: gate, parallelism: 1}
";
    for_each_seed(10, async |harness, random| {
        let submitted = harness.submit(HELD_OUTPUT, false).await.unwrap();
        while harness.record().status.stages[1].state != StageState::Running {
            sleep(Duration::from_millis(100)).await;
        }
        for _ in 0..12 {
            let names = harness.cluster.task_managers();
            let everyone = random.bool();
            for name in names.iter().filter(|_| everyone || random.bool()) {
                harness.cluster.evict_task_manager(name);
            }
            sleep(millis(random, 5_000..20_000)).await;
        }
        let ended = harness.await_end(submitted).await;
        assert_eq!(ended.status.state, JobState::Finished, "{:?}", ended.status.reason);
        assert!(printed(&ended).ends_with(&lines_of_tasks(8)[1..]));
        assert_eq!(ended.status.stages[0].attempt, 0, "finished tasks ran again");
        harness.assert_nothing_is_left().await;
    });
}

#[test]
fn a_printed_secret_stays_out_of_the_record_when_a_task_manager_that_ran_no_task_takes_it_over() {
    const PRINTS_A_SECRET: &str = "
config: {taskmanager.count: 3, output.overwrite: true}
stages:
  tell: {run: '10', env: {KEY: {secret: api, key: key}}}
  make: {run: '1', parallelism: 2}
  gate: {run: '100', from: {make: hash}, parallelism: 1, write: left}
";
    scenario(async |harness| {
        harness.cluster.add_secret("api", "key", &lines_of_tasks(1)[0]).unwrap();
        // The first TaskManager runs `tell`, the second runs the rest, and the third comes too late for any task.
        harness.cluster.set_quota(Some(1));
        let submitted = harness.submit(PRINTS_A_SECRET, false).await.unwrap();
        sleep(Duration::from_secs(2)).await;
        let holder = harness.cluster.task_managers().remove(0);
        harness.cluster.set_quota(Some(2));
        sleep(Duration::from_secs(10)).await;
        harness.cluster.set_quota(None);
        sleep(Duration::from_secs(3)).await;
        assert_eq!(harness.cluster.task_managers().len(), 3);

        harness.cluster.evict_task_manager(&holder);
        let ended = harness.await_end(submitted).await;
        assert_eq!(ended.status.state, JobState::Finished, "{:?}", ended.status.reason);
        assert_eq!(harness.started_attempts(), 4, "a task ran again");
        assert!(ended.printed.holds_secret);
        assert_eq!(printed(&ended), [""; 0]);
    });
}

#[test]
fn more_readers_than_a_task_manager_admits_all_get_their_input_in_turn() {
    let readers = launcher_rpc::ADMITTED_CONNECTIONS + 20;
    scenario(async |harness| {
        let job = format!(
            "
config: {{taskmanager.count: {readers}}}
stages:
  make: {{run: '2'}}
  read: {{run: '60', from: {{make: broadcast}}, parallelism: {readers}}}"
        );
        let began = Instant::now();
        let record = harness.run(&job).await;
        assert_eq!(printed(&record).len(), readers * lines_of_tasks(1).len());
        assert_eq!(harness.started_attempts() as usize, readers + 1);
        // Those that were turned away have had to wait for the first connections to close.
        assert!((67..90).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());
    });
}
