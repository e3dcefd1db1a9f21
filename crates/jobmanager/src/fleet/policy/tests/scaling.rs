//! When TaskManagers are started, and when they are released.

use std::time::Duration;

use launcher_scheduler::TaskManagerId;

use super::fixture::*;
use crate::fleet::policy::Action;
use crate::fleet::policy::Event;

#[test]
fn nothing_starts_before_the_first_listing() {
    let mut fleet = Fixture::new(1, settings(1, 4));
    assert_eq!(fleet.scale(0), []);
    assert_eq!(fleet.list(10, vec![]), []);
    assert_eq!(fleet.scale(10), [add(1, "job-tm-1-1"), start(1, "job-tm-1-1", 0)]);
}

#[test]
fn a_pool_grows_with_demand_up_to_the_limit() {
    let mut fleet = Fixture::with_ready(settings(1, 3), &[0]);
    fleet.demand.slots = vec![2];
    assert_eq!(fleet.scale(10), []);
    fleet.demand.slots = vec![3];
    assert_eq!(fleet.scale(20), [add(2, "job-tm-1-2"), start(2, "job-tm-1-2", 0)]);
    fleet.demand.slots = vec![100];
    assert_eq!(fleet.scale(30), [add(3, "job-tm-1-3"), start(3, "job-tm-1-3", 0)]);
    assert_eq!(fleet.scale(40), []);
}

#[test]
fn every_pool_gets_one_before_any_gets_two() {
    let mut fleet = Fixture::empty(settings(3, 4));
    fleet.demand.slots = vec![100, 100, 100];
    let expected = [
        add(1, "job-tm-1-1"),
        start(1, "job-tm-1-1", 0),
        add(2, "job-tm-1-2-p1"),
        start(2, "job-tm-1-2-p1", 1),
        add(3, "job-tm-1-3-p2"),
        start(3, "job-tm-1-3-p2", 2),
        add(4, "job-tm-1-4"),
        start(4, "job-tm-1-4", 0),
    ];
    assert_eq!(fleet.scale(0), expected);
}

#[test]
fn a_place_is_kept_for_each_pool_with_more_memory() {
    let mut settings = settings(3, 4);
    settings.pools[1].is_larger = true;
    settings.pools[2].is_larger = true;
    let mut fleet = Fixture::with_ready(settings, &[0, 0]);
    fleet.demand.slots = vec![100, 0, 0];
    assert_eq!(fleet.scale(10), []);
    fleet.demand.slots = vec![100, 100, 0];
    assert_eq!(fleet.scale(20), [add(3, "job-tm-1-3-p1"), start(3, "job-tm-1-3-p1", 1)]);
    fleet.demand.slots = vec![100, 100, 100];
    assert_eq!(fleet.scale(30), [add(4, "job-tm-1-4-p2"), start(4, "job-tm-1-4-p2", 2)]);
}

#[test]
fn pool_0_leaves_room_for_another_pool() {
    let mut fleet = Fixture::with_ready(settings(2, 3), &[0, 0]);
    fleet.demand.slots = vec![100, 0];
    assert_eq!(fleet.scale(10), []);
    fleet.demand.slots = vec![100, 100];
    assert_eq!(fleet.scale(20), [add(3, "job-tm-1-3-p1"), start(3, "job-tm-1-3-p1", 1)]);
}

#[test]
fn an_engine_that_sets_the_size_is_held_to_the_limit_too() {
    let mut fleet = Fixture::with_ready(settings(1, 2), &[0]);
    fleet.policy.want(0, 5, Duration::from_millis(10));
    assert_eq!(fleet.take_actions(), [add(2, "job-tm-1-2"), start(2, "job-tm-1-2", 0)]);
    fleet.policy.want(0, 1, Duration::from_millis(IDLE_TIMEOUT));
    assert_eq!(fleet.take_actions(), []);
}

#[test]
fn idle_members_are_released_newest_first_and_one_stays() {
    let mut fleet = Fixture::with_ready(settings(1, 4), &[0, 0, 0]);
    assert_eq!(fleet.scale(IDLE_TIMEOUT - 1), []);
    assert_eq!(fleet.scale(IDLE_TIMEOUT), [released(3)]);
    assert_eq!(fleet.scale(IDLE_TIMEOUT), [released(2)]);
    assert_eq!(fleet.scale(10 * IDLE_TIMEOUT), []);
}

#[test]
fn the_end_of_an_attempt_restarts_the_idle_timeout() {
    let mut fleet = Fixture::with_ready(settings(1, 4), &[0, 0]);
    for id in [1, 2] {
        assert_eq!(fleet.handle(5_000, Event::AttemptEnded(TaskManagerId(id))), []);
    }
    assert_eq!(fleet.scale(5_000 + IDLE_TIMEOUT - 1), []);
    assert_eq!(fleet.scale(5_000 + IDLE_TIMEOUT), [released(2)]);
}

#[test]
fn demand_prevents_a_release() {
    let mut fleet = Fixture::with_ready(settings(1, 4), &[0, 0]);
    fleet.demand.slots = vec![3];
    assert_eq!(fleet.scale(IDLE_TIMEOUT), []);
    fleet.demand.slots = vec![2];
    assert_eq!(fleet.scale(IDLE_TIMEOUT), [released(2)]);
}

#[test]
fn a_member_that_is_in_use_is_not_released() {
    let mut fleet = Fixture::with_ready(settings(1, 4), &[0, 0]);
    fleet.demand.in_use = vec![1, 2];
    assert_eq!(fleet.scale(IDLE_TIMEOUT), []);
    fleet.demand.in_use = vec![2];
    assert_eq!(fleet.scale(IDLE_TIMEOUT), [released(1)]);
}

#[test]
fn a_member_that_is_not_ready_cannot_stand_in_for_a_ready_one() {
    let mut fleet = Fixture::with_ready(settings(1, 4), &[0]);
    assert_eq!(fleet.list(1_000, vec![running(&name(1)), starting(&name(2), None)]), [add(2, "job-tm-1-2")]);
    assert_eq!(fleet.scale(1_000 + IDLE_TIMEOUT - 1), []);
    assert_eq!(fleet.scale(1_000 + IDLE_TIMEOUT), [remove(2, false, None)]);
}

#[test]
fn a_member_of_another_pool_is_released_after_half_a_second() {
    let mut fleet = Fixture::with_ready(settings(2, 4), &[0, 1]);
    assert_eq!(fleet.scale(499), []);
    assert_eq!(fleet.scale(500), [released(2)]);
}

#[test]
fn pool_0_shrinks_after_half_a_second_while_another_pool_is_short() {
    let mut fleet = Fixture::with_ready(settings(2, 3), &[0, 0, 1]);
    fleet.demand.slots = vec![0, 4];
    assert_eq!(fleet.scale(499), []);
    assert_eq!(fleet.scale(500), [released(2)]);
    assert_eq!(fleet.scale(500), [add(4, "job-tm-1-4-p1"), start(4, "job-tm-1-4-p1", 1)]);
}

#[test]
fn a_member_is_not_released_while_nobody_can_take_its_receipts() {
    let mut fleet = Fixture::with_ready(settings(2, 4), &[0, 1]);
    assert_eq!(fleet.handle(100, Event::Disconnected(TaskManagerId(1))), []);
    assert_eq!(fleet.scale(500), []);
    assert_eq!(fleet.make_ready(600, 1), []);
    assert_eq!(fleet.scale(600), [released(2)]);
}

/// Pool 1 fills the limit with output, and pool 2 needs a TaskManager.
fn blocked_fleet() -> Fixture {
    let mut fleet = Fixture::with_ready(settings(3, 3), &[0, 1, 1]);
    fleet.demand.slots = vec![0, 0, 1];
    fleet.demand.in_use = vec![1, 2, 3];
    fleet
}

#[test]
fn a_member_that_shuts_another_pool_out_is_released_after_a_second() {
    let mut fleet = blocked_fleet();
    assert_eq!(fleet.scale(999), []);
    assert_eq!(fleet.scale(1_000), [released(3)]);
    assert_eq!(fleet.scale(1_000), [add(4, "job-tm-1-4-p2"), start(4, "job-tm-1-4-p2", 2)]);
}

#[test]
fn a_blocker_stays_while_tasks_run() {
    let mut fleet = blocked_fleet();
    fleet.demand.has_running_tasks = true;
    assert_eq!(fleet.scale(1_000), []);
}

#[test]
fn a_blocker_stays_until_all_members_have_been_ready_for_a_second() {
    let mut fleet = blocked_fleet();
    assert_eq!(fleet.handle(100, Event::Disconnected(TaskManagerId(2))), []);
    assert_eq!(fleet.scale(1_000), []);
    assert_eq!(fleet.make_ready(2_000, 2), []);
    assert_eq!(fleet.scale(2_999), []);
    assert_eq!(fleet.scale(3_000), [released(3)]);
}

#[test]
fn a_lasting_backlog_doubles_a_fleet_that_is_all_ready_up_to_its_growth_limit() {
    let mut fleet =
        Fixture::with_ready(launcher_model::Settings { growth_limit: 5, ..settings(1, 2) }, &[0, 0]);
    let starts =
        |actions: Vec<Action>| actions.iter().filter(|action| matches!(action, Action::Start { .. })).count();
    fleet.demand.slots = vec![6];
    assert_eq!([0, 60_000].map(|now| starts(fleet.scale(now))), [0, 0]);

    fleet.demand.slots = vec![100];
    assert_eq!(
        [61_000, 80_999, 81_000, 82_000, 200_000].map(|now| starts(fleet.scale(now))),
        [0, 0, 2, 0, 0]
    );
    for id in [3, 4] {
        fleet.make_ready(200_000, id);
    }
    assert_eq!([200_000, 220_000].map(|now| starts(fleet.scale(now))), [0, 1]);
    fleet.make_ready(220_000, 5);
    assert_eq!([220_000, 300_000].map(|now| starts(fleet.scale(now))), [0, 0]);
}

#[test]
fn a_successor_keeps_the_size_to_which_the_fleet_has_grown() {
    let mut fleet = Fixture::new(2, launcher_model::Settings { growth_limit: 8, ..settings(1, 2) });
    fleet.demand.slots = vec![100];
    fleet.list(0, (1..=4).map(|serial| running(&name(serial))).collect());
    fleet.list(1, vec![running(&name(1))]);
    assert_eq!(fleet.scale(1).iter().filter(|action| matches!(action, Action::Start { .. })).count(), 3);
}
