//! How members are adopted, started, dialled and lost.

use std::time::Duration;

use launcher_model::{FailureKind, TaskError};
use launcher_platform::{Exhausted, Instance, StartError};
use launcher_scheduler::TaskManagerId;

use super::fixture::*;
use crate::fleet::policy::{Action, Event, Loss};

const FIRST: TaskManagerId = TaskManagerId(1);
const NO_HEARTBEAT: &str = "it gave no heartbeat for 30 s: connection refused";

/// The first TaskManager was asked for at time 0, and the platform has not answered yet.
fn requested_fleet() -> Fixture {
    let mut fleet = Fixture::empty(settings(1, 4));
    assert_eq!(fleet.scale(0), [add(1, "job-tm-1-1"), start(1, "job-tm-1-1", 0)]);
    fleet
}

fn delayed() -> Event {
    Event::StartAnswered(FIRST, Err(StartError::Delayed("the quota is full".to_owned())))
}

fn silent() -> Event {
    Event::Silent(FIRST, "connection refused".to_owned())
}

fn at_address(address: &str) -> Vec<Instance> {
    vec![Instance { address: Some(address.to_owned()), ..starting(&name(1), None) }]
}

fn dial(address: &str) -> Action {
    Action::Dial { id: FIRST, address: address.to_owned(), pool: 0 }
}

#[test]
fn the_first_task_managers_of_the_client_are_adopted_and_their_names_are_skipped() {
    let mut fleet = Fixture::new(1, settings(1, 4));
    let listed = vec![starting("job-tm-1-1", None), starting("job-tm-1-3", None)];
    assert_eq!(fleet.list(0, listed), [add(1, "job-tm-1-1"), add(2, "job-tm-1-3")]);
    fleet.policy.grow_to(0, 4, Duration::ZERO);
    assert_eq!(
        fleet.take_actions(),
        [add(3, "job-tm-1-2"), start(3, "job-tm-1-2", 0), add(4, "job-tm-1-4"), start(4, "job-tm-1-4", 0)]
    );
}

/// Five TaskManagers that the policy did not ask for are listed, and end before they are ready.
fn lose_five_adopted(epoch: u32) -> Fixture {
    let mut fleet = Fixture::new(epoch, settings(1, 8));
    for id in 1..=5 {
        let actions = fleet.list(0, vec![ended(&name(id), "it crashed", None)]);
        assert_eq!(actions, [add(id, &name(id)), lost_unused(id, "it crashed")]);
    }
    fleet
}

#[test]
fn the_loss_of_a_task_manager_of_the_client_is_a_failed_start() {
    let mut fleet = lose_five_adopted(1);
    assert_eq!(
        fleet.tick(0),
        [fail_job("5 TaskManagers failed to start; the last was job-tm-1-5: it crashed")]
    );
}

#[test]
fn the_loss_of_a_task_manager_of_a_predecessor_is_no_failed_start() {
    let mut fleet = lose_five_adopted(2);
    assert_eq!(fleet.tick(0), []);
    assert_eq!(fleet.scale(0), [add(6, "job-tm-2-1"), start(6, "job-tm-2-1", 0)]);
}

#[test]
fn a_successor_adopts_task_managers_and_awaits_the_inventory_of_those_that_run() {
    let mut fleet = Fixture::new(2, settings(1, 4));
    let listed = vec![running("job-tm-1-1"), starting("job-tm-1-2", None)];
    assert_eq!(fleet.list(0, listed), [add(1, "job-tm-1-1"), add(2, "job-tm-1-2")]);
    assert!(fleet.policy.awaits_inventory());
    assert_eq!(fleet.handle(10, Event::Greeted(FIRST)), []);
    assert!(!fleet.policy.awaits_inventory());
    fleet.demand.slots = vec![4];
    assert_eq!(fleet.scale(10), []);
}

#[test]
fn a_new_address_is_dialled_only_until_the_member_has_answered() {
    let mut fleet = requested_fleet();
    assert_eq!(fleet.list(10, at_address("a:1")), [dial("a:1")]);
    assert_eq!(fleet.list(20, at_address("a:1")), []);
    assert_eq!(fleet.list(30, at_address("b:1")), [dial("b:1")]);
    assert_eq!(fleet.handle(40, Event::Greeted(FIRST)), []);
    assert_eq!(fleet.list(50, at_address("c:1")), []);
}

#[test]
fn a_member_is_announced_only_when_it_is_first_ready() {
    let mut fleet = requested_fleet();
    let host = Some("node-7".to_owned());
    assert_eq!(fleet.list(10, vec![Instance { host: host.clone(), ..running(&name(1)) }]), []);
    assert_eq!(fleet.make_ready(20, 1), [Action::Announce { id: FIRST, host }]);
    assert_eq!(fleet.handle(30, Event::Disconnected(FIRST)), []);
    assert_eq!(fleet.make_ready(40, 1), []);
}

#[test]
fn a_delayed_start_is_asked_for_again_after_a_second_and_never_counts_as_failed() {
    let mut fleet = requested_fleet();
    for now in (0..60_000).step_by(1_000) {
        let again = Action::Start { id: FIRST, name: name(1), pool: 0, after: Duration::from_secs(1) };
        assert_eq!(fleet.handle(now, delayed()), [again]);
        assert_eq!(fleet.tick(now), []);
    }
}

#[test]
fn a_delayed_start_is_not_asked_for_again_once_the_member_is_listed() {
    let mut fleet = requested_fleet();
    assert_eq!(fleet.list(10, vec![starting(&name(1), None)]), []);
    assert_eq!(fleet.handle(20, delayed()), []);
}

#[test]
fn a_refused_start_fails_the_job() {
    let mut fleet = requested_fleet();
    let refused = Event::StartAnswered(FIRST, Err(StartError::Refused("it is forbidden".to_owned())));
    assert_eq!(fleet.handle(10, refused), [fail_job("cannot start a TaskManager: it is forbidden")]);
}

#[test]
fn an_accepted_member_that_is_never_listed_vanishes_after_the_heartbeat_timeout() {
    let mut fleet = requested_fleet();
    assert_eq!(fleet.handle(100, Event::StartAnswered(FIRST, Ok(()))), []);
    assert_eq!(fleet.list(200, vec![]), []);
    assert_eq!(fleet.tick(100 + HEARTBEAT_TIMEOUT - 1), []);
    assert_eq!(fleet.tick(100 + HEARTBEAT_TIMEOUT), [lost_unused(1, "it vanished as it was starting")]);
}

#[test]
fn a_member_that_is_no_longer_listed_was_deleted() {
    let mut fleet = Fixture::with_ready(settings(1, 4), &[0, 0]);
    assert_eq!(fleet.handle(10, Event::ListFailed("the cluster is away".to_owned())), []);
    assert_eq!(fleet.list(20, vec![running(&name(2))]), [lost(1, "it was deleted")]);
}

#[test]
fn a_removed_member_that_is_still_listed_is_not_adopted_again() {
    let mut fleet = Fixture::with_ready(settings(1, 4), &[0]);
    assert_eq!(fleet.list(10, vec![]), [lost(1, "it was deleted")]);
    assert_eq!(fleet.list(20, vec![running(&name(1))]), []);
    assert_eq!(fleet.handle(30, Event::Ready(FIRST)), []);
}

#[test]
fn silence_counts_only_from_when_the_platform_says_that_the_member_runs() {
    let mut fleet = requested_fleet();
    assert_eq!(fleet.list(0, vec![starting(&name(1), None)]), []);
    assert_eq!(fleet.handle(90_000, silent()), []);
    assert_eq!(fleet.list(100_000, vec![running(&name(1))]), []);
    assert_eq!(fleet.list(110_000, vec![running(&name(1))]), []);
    assert_eq!(fleet.handle(100_000 + HEARTBEAT_TIMEOUT - 1, silent()), []);
    assert_eq!(fleet.handle(100_000 + HEARTBEAT_TIMEOUT, silent()), [lost_unused(1, NO_HEARTBEAT)]);
}

#[test]
fn a_member_that_has_answered_is_lost_as_soon_as_it_is_reported_silent() {
    let mut fleet = Fixture::with_ready(settings(1, 4), &[0]);
    assert_eq!(fleet.handle(10, Event::Disconnected(FIRST)), []);
    assert_eq!(fleet.handle(20, silent()), [lost(1, NO_HEARTBEAT)]);
}

fn assert_tasks_are_blamed(exhausted: Exhausted, task_error: &str) {
    let mut fleet = Fixture::with_ready(settings(1, 4), &[0]);
    let kind = match exhausted {
        Exhausted::Disk(_) => FailureKind::Environment,
        Exhausted::LikelyMemory => FailureKind::LikelyOutOfMemory,
        Exhausted::Memory | Exhausted::AddressSpace => FailureKind::OutOfMemory,
    };
    let loss =
        Loss { cause: "it was killed".to_owned(), task_error: Some(TaskError::of_kind(kind, task_error)) };
    let actions = fleet.list(10, vec![ended(&name(1), "it was killed", Some(exhausted))]);
    assert_eq!(actions, [remove(1, true, Some(loss))]);
}

#[test]
fn running_out_of_memory_is_blamed_on_the_tasks() {
    assert_tasks_are_blamed(
        Exhausted::Memory,
        "exceeded its TaskManager's memory of 1 GiB; raise `taskmanager.memory.process.size`",
    );
}

#[test]
fn an_unexplained_kill_is_put_down_to_memory() {
    assert_tasks_are_blamed(
        Exhausted::LikelyMemory,
        "was killed with its TaskManager, and has probably exceeded its TaskManager's memory of 1 GiB; raise `taskmanager.memory.process.size`",
    );
}

#[test]
fn running_out_of_address_space_is_blamed_on_the_tasks() {
    assert_tasks_are_blamed(
        Exhausted::AddressSpace,
        "exceeded its TaskManager's memory of 1 GiB; raise `taskmanager.memory.process.size`, \
         which also bounds virtual memory: that is what the cluster found too large",
    );
}

#[test]
fn running_out_of_disk_is_blamed_on_the_tasks() {
    assert_tasks_are_blamed(
        Exhausted::Disk("2Gi".to_owned()),
        "exceeded its TaskManager's disk (2Gi); raise `taskmanager.disk.size`",
    );
}

#[test]
fn news_of_one_task_manager_leaves_the_others_alone() {
    use launcher_platform::Listing;
    let mut fleet = Fixture::with_ready(settings(1, 3), &[0, 0, 0]);
    let mut hear = |news| fleet.handle(10, Event::Listed(news));
    assert_eq!(hear(Listing::One(running(&name(1)))), []);
    assert_eq!(hear(Listing::One(ended(&name(2), "it crashed", None))), [lost(2, "it crashed")]);
    assert_eq!(hear(Listing::Gone(name(2))), []);
    assert_eq!(hear(Listing::Gone(name(3))), [lost(3, "it was deleted")]);
    assert_eq!(hear(Listing::One(running(&name(3)))), []);
}
