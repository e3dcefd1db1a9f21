//! Tests of races and faults that a real cluster does not produce on demand.

use launcher_hadoop::proto::{ContainerStatus, NodeId};

use super::*;

fn container(number: i64, request_id: i64) -> Container {
    let id = ContainerId { number, ..ContainerId::default() };
    let node = NodeId { host: format!("host{number}"), port: 1 };
    Container { id, node, size: None, token: None, request_id }
}

/// Returns a ledger that has sent an ask for each name. The request ids count from 1.
fn asking(names: &[&str]) -> Ledger {
    let mut ledger = Ledger::default();
    for name in names {
        ledger.ask(name, 0, Resource::default(), None, Instant::now());
    }
    assert_eq!(ledger.next_request(0.0).asks.len(), names.len());
    ledger
}

fn grant(ledger: &mut Ledger, granted: Vec<Container>, nodes: i32) -> Vec<String> {
    let starts =
        ledger.on_reply(AllocateReply { granted, nodes, ..AllocateReply::default() }, Instant::now());
    starts.into_iter().map(|(name, _)| name).collect()
}

/// Returns the next request's asks, as request id and count, and the containers that it releases.
fn told(ledger: &mut Ledger) -> (Vec<(i64, i32)>, Vec<i64>) {
    let request = ledger.next_request(0.0);
    let mut releases: Vec<_> = request.releases.iter().map(|id| id.number).collect();
    releases.sort();
    (request.asks.iter().map(|ask| (ask.request_id, ask.count)).collect(), releases)
}

#[test]
fn a_grant_that_nobody_waits_for_is_released() {
    let mut ledger = asking(&["a", "b"]);
    ledger.release("a");
    assert_eq!(grant(&mut ledger, vec![container(7, 1), container(8, 2), container(9, 2)], 2), ["b"]);
    assert_eq!(told(&mut ledger), (vec![(1, 0)], vec![7, 9]));
    assert_eq!(told(&mut ledger), (vec![], vec![]));
}

#[test]
fn a_new_resource_manager_hears_what_is_still_open_and_nothing_else() {
    let mut ledger = asking(&["waits", "released", "confirmed", "runs"]);
    grant(&mut ledger, vec![container(7, 2), container(8, 3), container(9, 4)], 2);
    ledger.release("released");
    ledger.release("confirmed");
    told(&mut ledger);
    let completed = vec![ContainerStatus { id: container(8, 3).id, ..ContainerStatus::default() }];
    ledger.on_reply(AllocateReply { completed, ..AllocateReply::default() }, Instant::now());
    ledger.repeat_all();
    assert_eq!(told(&mut ledger), (vec![(1, 1)], vec![7]));
}

#[test]
fn a_successor_keeps_the_containers_that_have_announced_themselves() {
    let mut ledger = Ledger::default();
    ledger.inherit(vec![container(7, 1), container(8, 2)]);
    assert_eq!(ledger.instances(Instant::now()), None);
    let container_id = container(7, 1).id.to_string();
    ledger.on_announcements(&[Announcement { pool: 0, name: "a".into(), container: container_id, port: 80 }]);
    ledger.inherit(vec![container(7, 1), container(8, 2)]);
    let addresses: Vec<_> = ledger
        .instances(Instant::now())
        .unwrap()
        .into_iter()
        .map(|instance| (instance.name, instance.address))
        .collect();
    assert_eq!(addresses, [("a".to_owned(), Some("host7:80".to_owned()))]);
    assert_eq!(told(&mut ledger), (vec![], vec![8]));
}

#[test]
fn nodes_that_start_nothing_are_avoided_up_to_a_third_of_them_and_until_an_ask_starves() {
    let mut ledger = asking(&["a", "b", "c"]);
    grant(&mut ledger, vec![container(7, 1), container(8, 2), container(9, 3)], 6);
    ledger.fail_slow_starts(Duration::from_secs(60), Instant::now() + Duration::from_secs(61));
    let instances = ledger.instances(Instant::now()).unwrap();
    assert!(instances.iter().all(|instance| matches!(instance.state, InstanceState::Ended { .. })));
    let request = ledger.next_request(0.0);
    assert_eq!(
        (request.blacklist.additions, request.releases.len()),
        (vec!["host7".into(), "host8".into()], 3)
    );

    ledger.ask("d", 0, Resource::default(), None, Instant::now());
    ledger.on_reply(AllocateReply::default(), Instant::now() + 2 * BLACKLIST_TIMEOUT);
    assert_eq!(ledger.next_request(0.0).blacklist.removals, ["host7", "host8"]);
}
