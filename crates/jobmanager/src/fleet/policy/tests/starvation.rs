//! When a job gives up on getting TaskManagers, and what it says while it waits.

use launcher_model::Wait;
use launcher_platform::{Exhausted, Instance, StartError};
use launcher_scheduler::TaskManagerId;

use super::fixture::*;
use crate::fleet::policy::Event;

const FIRST: TaskManagerId = TaskManagerId(1);

fn after_failed_starts(count: u32) -> Fixture {
    let mut fleet = Fixture::empty(settings(1, 4));
    for id in 1..=count {
        fleet.fail_start(0, id);
    }
    fleet
}

#[test]
fn five_failed_starts_fail_the_job() {
    let mut fleet = after_failed_starts(4);
    assert_eq!(fleet.tick(10), []);
    fleet.fail_start(20, 5);
    assert_eq!(fleet.scale(30), []);
    assert_eq!(
        fleet.tick(30),
        [fail_job("5 TaskManagers failed to start; the last was job-tm-1-5: it crashed")]
    );
}

#[test]
fn a_member_that_becomes_ready_clears_the_failed_starts() {
    let mut fleet = after_failed_starts(4);
    assert_eq!(fleet.scale(10), [add(5, "job-tm-1-5"), start(5, "job-tm-1-5", 0)]);
    fleet.list(20, vec![running(&name(5))]);
    fleet.make_ready(30, 5);
    assert_eq!(fleet.list(40, vec![]), [lost(5, "it was deleted")]);
    for id in 6..=9 {
        fleet.fail_start(50, id);
    }
    assert_eq!(fleet.tick(60), []);
}

#[test]
fn a_pool_with_a_member_survives_five_failed_starts_and_progress_earns_one_more_try() {
    let mut fleet = Fixture::with_ready(settings(1, 4), &[0]);
    fleet.demand.slots = vec![4];
    let fail_start = |fleet: &mut Fixture, now, id| {
        assert_eq!(fleet.scale(now), [add(id, &name(id)), start(id, &name(id), 0)]);
        let listed = vec![running(&name(1)), ended(&name(id), "it crashed", None)];
        assert_eq!(fleet.list(now, listed), [lost_unused(id, "it crashed")]);
    };
    for id in 2..=6 {
        fail_start(&mut fleet, 10, id);
    }
    assert_eq!(fleet.scale(20), []);
    assert_eq!(fleet.tick(20), []);
    assert_eq!(fleet.handle(30, Event::Progress), []);
    fail_start(&mut fleet, 30, 7);
    assert_eq!(fleet.scale(40), []);
}

#[test]
fn a_starved_job_fails_at_the_start_timeout() {
    let mut fleet = Fixture::empty(settings(1, 4));
    fleet.scale(0);
    assert_eq!(fleet.tick(50), []);
    assert_eq!(fleet.tick(50 + START_TIMEOUT - 1), []);
    assert_eq!(
        fleet.tick(50 + START_TIMEOUT),
        [fail_job("no TaskManager came up within `slot.request.timeout` (5 min): they are starting")]
    );
}

/// Pool 0 has `others` ready members, and the one member of pool 1 cannot start.
fn starved_pool(others: u32) -> Fixture {
    let mut fleet = Fixture::with_ready(settings(2, 4), &vec![0; others as usize]);
    fleet.demand.slots = vec![2 * others as usize, 1];
    fleet.scale(0);
    let mut listed: Vec<_> = (1..=others).map(|serial| running(&name(serial))).collect();
    listed.push(Instance {
        pool: 1,
        ..starting(&format!("{}-p1", name(others + 1)), Some("no node has a GPU"))
    });
    assert_eq!(fleet.list(0, listed), []);
    assert_eq!(fleet.tick(0), []);
    fleet
}

const STARVED_POOL: &str =
    "no TaskManager for stage s1 came up within `slot.request.timeout` (5 min): no node has a GPU";

#[test]
fn the_reason_for_starvation_names_the_stage_and_the_obstacle() {
    assert_eq!(starved_pool(1).tick(START_TIMEOUT), [fail_job(STARVED_POOL)]);
}

#[test]
fn a_starved_job_that_holds_several_others_is_advised_to_hold_fewer() {
    let reason =
        format!("{STARVED_POOL}; the job holds 2 others, so a lower `taskmanager.count` may leave room");
    assert_eq!(starved_pool(2).tick(START_TIMEOUT), [fail_job(&reason)]);
}

#[test]
fn running_tasks_restart_the_start_timeout() {
    let mut fleet = starved_pool(1);
    fleet.demand.has_running_tasks = true;
    assert_eq!(fleet.scale(START_TIMEOUT), []);
    assert_eq!(fleet.tick(START_TIMEOUT), []);
    fleet.demand.has_running_tasks = false;
    assert_eq!(fleet.scale(400_000), []);
    assert_eq!(fleet.tick(400_000), []);
    assert_eq!(fleet.tick(400_000 + START_TIMEOUT - 1), []);
    assert_eq!(fleet.tick(400_000 + START_TIMEOUT), [fail_job(STARVED_POOL)]);
}

#[test]
fn a_pool_whose_member_has_answered_is_not_starved() {
    let mut fleet = starved_pool(1);
    assert_eq!(fleet.handle(10, Event::Greeted(TaskManagerId(2))), []);
    assert_eq!(fleet.tick(START_TIMEOUT), []);
}

/// TaskManager `id` starts, becomes ready and is killed.
fn lose_after_ready(fleet: &mut Fixture, id: u32, exhausted: Option<Exhausted>) {
    let now = u64::from(id);
    assert_eq!(fleet.scale(now), [add(id, &name(id)), start(id, &name(id), 0)]);
    fleet.list(now, vec![running(&name(id))]);
    fleet.make_ready(now, id);
    fleet.list(now, vec![ended(&name(id), "it was killed", exhausted)]);
}

/// The job may have two TaskManagers, so it is one loss short of failing.
fn after_21_losses() -> Fixture {
    let mut fleet = Fixture::empty(settings(1, 2));
    for id in 1..=21 {
        lose_after_ready(&mut fleet, id, None);
    }
    assert_eq!(fleet.tick(21), []);
    fleet
}

#[test]
fn twenty_losses_beyond_the_limit_fail_a_job_that_makes_no_progress() {
    let mut fleet = after_21_losses();
    lose_after_ready(&mut fleet, 22, None);
    assert_eq!(
        fleet.tick(22),
        [fail_job(
            "22 TaskManagers were lost with no task finishing; the last was job-tm-1-22: it was killed"
        )]
    );
}

#[test]
fn the_reason_for_too_many_losses_says_what_the_last_one_ran_out_of() {
    let mut fleet = after_21_losses();
    lose_after_ready(&mut fleet, 22, Some(Exhausted::Memory));
    let reason = "22 TaskManagers were lost with no task finishing; the last was job-tm-1-22, whose work \
                  exceeded its TaskManager's memory of 1 GiB; raise `taskmanager.memory.process.size`";
    assert_eq!(fleet.tick(22), [fail_job(reason)]);
}

#[test]
fn progress_clears_the_losses() {
    let mut fleet = after_21_losses();
    assert_eq!(fleet.handle(21, Event::Progress), []);
    for id in 22..=42 {
        lose_after_ready(&mut fleet, id, None);
    }
    assert_eq!(fleet.tick(42), []);
}

fn held(purpose: &str, obstacle: &str) -> Option<Wait> {
    Some(Wait::TaskManagersHeld { purpose: purpose.to_owned(), obstacle: obstacle.to_owned() })
}

#[test]
fn a_job_waits_for_the_first_listing() {
    assert_eq!(
        Fixture::new(1, settings(1, 4)).policy.wait(),
        held("", "the JobManager cannot list them yet")
    );
}

#[test]
fn a_job_waits_for_a_start_until_one_member_is_ready() {
    let mut fleet = Fixture::empty(settings(1, 4));
    fleet.demand.slots = vec![4];
    fleet.scale(0);
    fleet.list(10, vec![running(&name(1))]);
    fleet.handle(20, Event::Greeted(FIRST));
    assert_eq!(fleet.policy.wait(), Some(Wait::TaskManagersStarting { purpose: String::new() }));
    fleet.handle(30, Event::Ready(FIRST));
    assert_eq!(fleet.policy.wait(), None);
}

#[test]
fn a_wait_gives_the_cause_of_a_delayed_start() {
    let mut fleet = Fixture::empty(settings(1, 4));
    fleet.scale(0);
    fleet.handle(10, Event::StartAnswered(FIRST, Err(StartError::Delayed("the quota is full".to_owned()))));
    assert_eq!(fleet.policy.wait(), held("", "the quota is full"));
}

#[test]
fn a_wait_gives_the_obstacle_that_the_platform_reports() {
    assert_eq!(starved_pool(1).policy.wait(), held(" for stage s1", "no node has a GPU"));
}

#[test]
fn a_failed_listing_comes_before_other_obstacles_until_a_listing_works() {
    let mut fleet = Fixture::empty(settings(1, 4));
    fleet.list(0, vec![starting(&name(1), Some("no node is free"))]);
    fleet.handle(10, Event::ListFailed("the cluster is away".to_owned()));
    assert_eq!(fleet.policy.wait(), held("", "the cluster is away"));
    fleet.list(20, vec![starting(&name(1), Some("no node is free"))]);
    assert_eq!(fleet.policy.wait(), held("", "no node is free"));
}

#[test]
fn a_wait_says_that_the_connection_is_broken() {
    let mut fleet = Fixture::with_ready(settings(1, 4), &[0]);
    fleet.handle(10, Event::Disconnected(FIRST));
    assert_eq!(fleet.policy.wait(), held("", "the connection to them is broken"));
}

#[test]
fn a_wait_says_that_other_stages_use_the_whole_limit() {
    let mut fleet = Fixture::with_ready(settings(3, 2), &[0, 1]);
    fleet.demand.slots = vec![0, 1, 1];
    assert_eq!(fleet.scale(10), []);
    assert_eq!(fleet.policy.wait(), held(" for stage s2", "other stages use all of `taskmanager.count`"));
}

#[test]
fn a_wait_names_the_master_that_a_pool_is_for() {
    let mut settings = settings(2, 4);
    settings.pools[1].engine_master = Some("Flink's JobManager".to_owned());
    let mut fleet = Fixture::with_ready(settings, &[0]);
    fleet.demand.slots = vec![0, 1];
    fleet.scale(10);
    let purpose = " to hold Flink's JobManager".to_owned();
    assert_eq!(fleet.policy.wait(), Some(Wait::TaskManagersStarting { purpose }));
}
