//! Tests of the diagnosis, on statuses as the kubelet and the scheduler write them.

use launcher_history::TraceEvent;
use serde_json::{Value, json};

use super::*;
use crate::json::typed;

fn state_of(status: Value) -> InstanceState {
    instance_state(&typed(json!({"status": status})))
}

fn container(name: &str, state: Value) -> Value {
    json!({"name": name, "image": "tasks:1", "imageID": "", "ready": false, "restartCount": 0, "state": state})
}

fn with_main_container(state: Value) -> InstanceState {
    state_of(json!({"containerStatuses": [container(CONTAINER, state)]}))
}

fn exited_with_log(log: &str) -> InstanceState {
    with_main_container(json!({"terminated": {"exitCode": 1, "reason": "Error", "message": log}}))
}

fn ended(cause: &str, exhausted: Option<Exhausted>) -> InstanceState {
    InstanceState::Ended { cause: cause.to_owned(), exhausted }
}

fn evicted(message: &str) -> InstanceState {
    InstanceState::Evicted { cause: format!("it was evicted: {message}") }
}

fn queued(reason: &str) -> InstanceState {
    InstanceState::Queued { reason: reason.to_owned() }
}

fn held_by(obstacle: &str) -> InstanceState {
    InstanceState::Starting { obstacle: Some(obstacle.to_owned()) }
}

fn trace_line() -> String {
    TraceEvent::Sample { stage: "count".to_owned(), halvings: 1 }.to_json()
}

#[test]
fn an_eviction_for_the_pod_s_own_disk_limit_is_blamed_on_its_tasks() {
    for message in [
        "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi",
        r#"Container launcher exceeded its local ephemeral storage limit "1Gi""#,
    ] {
        assert_eq!(
            state_of(json!({"phase": "Failed", "reason": "Evicted", "message": format!("{message}. ")})),
            ended(&format!("it was evicted: {message}"), Some(Exhausted::Disk(message.to_owned())))
        );
    }
}

#[test]
fn an_eviction_for_the_node_s_sake_is_not_blamed_on_the_tasks() {
    for resource in ["memory", "ephemeral-storage"] {
        let message = format!("The node was low on resource: {resource}");
        assert_eq!(
            state_of(json!({"phase": "Failed", "reason": "Evicted", "message": message})),
            evicted(&message)
        );
    }
}

#[test]
fn a_disruption_for_the_node_s_disk_is_not_blamed_on_the_tasks() {
    let message = "The node was low on resource: ephemeral-storage";
    let status = json!({
        "conditions": [{"type": "DisruptionTarget", "status": "True", "message": message}],
        "containerStatuses": [container(CONTAINER, json!({"terminated": {"exitCode": 137}}))],
    });
    assert_eq!(state_of(status), evicted(message));
}

#[test]
fn a_disruption_counts_only_once_the_pod_is_deleted_or_has_exited() {
    let disrupted = |state: Value, deleted_at: Option<&str>| {
        instance_state(&typed(json!({
            "metadata": {"deletionTimestamp": deleted_at},
            "status": {
                "conditions": [{"type": "DisruptionTarget", "status": "True", "message": "Eviction API: evicting"}],
                "containerStatuses": [container(CONTAINER, state)],
            },
        })))
    };
    let leaving = InstanceState::Leaving { cause: "it was evicted: Eviction API: evicting".to_owned() };
    assert_eq!(disrupted(json!({"running": {}}), None), InstanceState::Running);
    assert_eq!(disrupted(json!({"running": {}}), Some("2026-01-01T00:00:00Z")), leaving);
    assert_eq!(disrupted(json!({"terminated": {"exitCode": 143}}), None), evicted("Eviction API: evicting"));
}

#[test]
fn memory_is_surely_exhausted_only_if_the_oom_killer_ended_the_main_process() {
    let exited = |code: i32, reason: &str| {
        with_main_container(json!({"terminated": {"exitCode": code, "reason": reason}}))
    };
    assert_eq!(
        exited(137, "OOMKilled"),
        ended("it exited with code 137 (OOMKilled)", Some(Exhausted::Memory))
    );
    assert_eq!(exited(1, "OOMKilled"), ended("it exited with code 1 (OOMKilled)", None));
    assert_eq!(exited(137, "Error"), ended("it exited with code 137", Some(Exhausted::LikelyMemory)));
}

#[test]
fn a_sidecar_s_exit_is_not_the_main_container_s() {
    let sidecar = container("proxy", json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}));
    let main = container(CONTAINER, json!({"running": {}}));
    assert_eq!(state_of(json!({"containerStatuses": [sidecar, main]})), InstanceState::Running);
}

#[test]
fn a_failed_pull_reads_the_same_while_kubernetes_backs_off() {
    for (reason, message) in [
        ("ErrImagePull", "not found"),
        ("ImagePullBackOff", r#"Back-off pulling image "tasks:1": ErrImagePull: not found"#),
    ] {
        assert_eq!(
            with_main_container(json!({"waiting": {"reason": reason, "message": message}})),
            held_by("the image tasks:1 cannot be pulled: not found")
        );
    }
}

#[test]
fn an_ordinary_start_has_no_obstacle() {
    let starting = InstanceState::Starting { obstacle: None };
    assert_eq!(instance_state(&Pod::default()), starting);
    assert_eq!(with_main_container(json!({"waiting": {"reason": "ContainerCreating"}})), starting);
}

#[test]
fn an_unschedulable_pod_gives_only_the_scheduler_s_first_remark() {
    let cause = "0/3 nodes are available: 3 Insufficient memory.";
    for remarks in [
        "",
        " preemption: 0/3 nodes are available: 3 No preemption victims found for incoming pod.",
        " no new claims to deallocate, preemption: 0/3 nodes are available.",
    ] {
        let condition =
            json!({"type": "PodScheduled", "status": "False", "message": format!("{cause}{remarks}")});
        assert_eq!(
            state_of(json!({"phase": "Pending", "conditions": [condition]})),
            queued(&format!("no node fits the pod: {cause}"))
        );
    }
}

#[test]
fn a_termination_message_loses_its_trace_lines_but_no_other_json() {
    let trace = trace_line();
    let json_log = r#"{"level":"ERROR","fields":{"message":"disk full"}}"#;
    assert_eq!(
        exited_with_log(&format!("starting\n{trace}{json_log}\n{trace}")),
        ended(&format!("it exited with code 1: starting\n{json_log}"), None)
    );
    assert_eq!(exited_with_log(&trace), ended("it exited with code 1", None));
}

#[test]
fn a_termination_message_that_the_kubelet_cut_loses_its_partial_first_line() {
    let log = trace_line().repeat(100) + "it broke\n";
    let kept = &log[log.len() - TERMINATION_MESSAGE_BYTES..];
    assert!(!kept.starts_with(['{', '\n']), "the cut must fall within a line");
    assert_eq!(exited_with_log(kept), ended("it exited with code 1: it broke", None));
}

#[test]
fn a_cut_termination_message_of_one_line_keeps_its_end() {
    let line = "x".repeat(TERMINATION_MESSAGE_BYTES) + " it broke";
    let InstanceState::Ended { cause, .. } = exited_with_log(&line[line.len() - TERMINATION_MESSAGE_BYTES..])
    else {
        panic!("the pod has ended");
    };
    assert!(cause.starts_with("it exited with code 1: …x") && cause.ends_with("x it broke"), "{cause}");
    assert!(cause.len() < limits::REASON_BYTES);
}

#[test]
fn only_an_init_container_that_is_not_restarted_ends_its_pod() {
    let with_policy = |policy: Option<&str>| {
        instance_state(&typed(json!({
            "spec": {"containers": [], "initContainers": [{"name": "proxy", "restartPolicy": policy}]},
            "status": {
                "initContainerStatuses": [container("proxy", json!({"terminated": {"exitCode": 1}}))],
                "containerStatuses": [container(CONTAINER, json!({"running": {}}))],
            },
        })))
    };
    assert_eq!(with_policy(Some("Always")), InstanceState::Running);
    assert_eq!(with_policy(None), ended("it exited with code 1", None));
}

#[test]
fn a_gate_and_another_scheduler_are_queues_and_a_missing_claim_is_not() {
    let with_spec = |mut spec: Value| {
        spec["containers"] = json!([]);
        instance_state(&typed(json!({"spec": spec})))
    };
    assert_eq!(
        with_spec(json!({"schedulingGates": [{"name": "g"}]})),
        queued("its pod waits at the scheduling gate `g`")
    );
    assert_eq!(
        with_spec(json!({"schedulerName": "volcano"})),
        queued("its pod waits for the scheduler `volcano`")
    );
    let message = r#"0/2 nodes are available: persistentvolumeclaim "data" not found."#;
    let status = json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]});
    assert_eq!(state_of(status), held_by(&format!("no node fits the pod: {message}")));
}
