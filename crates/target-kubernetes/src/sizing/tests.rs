//! Tests of which setting decides a TaskManager's size.

use launcher_model::Needs;
use serde_json::{Value, json};

use super::*;
use crate::json::typed;
use crate::names::CONTAINER;

const OPTIONS: &[&str] = &["kubernetes.taskmanager.cpu.amount=2", "taskmanager.memory.process.size=2 GiB"];

fn template() -> Value {
    json!({"requests": {"cpu": "3", "memory": "3Gi"}, "limits": {"cpu": "8", "memory": "6Gi"}})
}

/// Returns the resources of a TaskManager with two slots.
fn sized(needs: Needs, assignments: &[&str], template: Value) -> Value {
    fitted(needs, assignments, template, &Fit::default())
}

fn fitted(needs: Needs, assignments: &[&str], template: Value, fit: &Fit) -> Value {
    let mut config = Config::default();
    for assignment in assignments {
        config.define(assignment).expect("the option is valid");
    }
    // The planner has already chosen between the stage's memory and the option's.
    let memory = needs.memory.unwrap_or(config.get(&options::TASK_MANAGER_MEMORY).0);
    let pool = Pool {
        needs,
        stage: None,
        slots: 2,
        memory,
        enforces_memory: false,
        is_larger: false,
        engine_master: None,
    };
    let pod = typed(json!({"spec": {"containers": [{"name": CONTAINER, "resources": template}]}}));
    json!(task_manager(&config, &pod, &pool, fit))
}

#[test]
fn the_default_is_half_a_core_for_each_slot_and_limits_only_memory() {
    assert_eq!(
        sized(Needs::default(), &[], json!({})),
        json!({"requests": {"cpu": "1000m", "memory": "1024Mi"}, "limits": {"memory": "1024Mi"}})
    );
}

#[test]
fn a_template_wins_over_the_default() {
    assert_eq!(sized(Needs::default(), &[], template()), template());
}

#[test]
fn a_template_s_limit_alone_keeps_the_default_request_away() {
    assert_eq!(
        sized(Needs::default(), &[], json!({"limits": {"memory": "6Gi"}})),
        json!({"requests": {"cpu": "1000m"}, "limits": {"memory": "6Gi"}})
    );
}

#[test]
fn a_limit_factor_applies_to_a_template_s_request() {
    assert_eq!(
        sized(Needs::default(), &["kubernetes.taskmanager.cpu.limit-factor=2"], template()),
        json!({"requests": {"cpu": "3", "memory": "3Gi"}, "limits": {"cpu": "6000m", "memory": "6Gi"}})
    );
}

#[test]
fn an_option_wins_over_a_template() {
    assert_eq!(
        sized(Needs::default(), OPTIONS, template()),
        json!({"requests": {"cpu": "2000m", "memory": "2048Mi"}, "limits": {"cpu": "8", "memory": "2048Mi"}})
    );
}

#[test]
fn a_stage_s_resources_win_over_an_option_and_a_template() {
    let needs = Needs { cpu: Some(0.25), memory: Some(512 << 20), ..Needs::default() };
    for options in [OPTIONS, &[]] {
        assert_eq!(
            sized(needs.clone(), options, template()),
            json!({"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"cpu": "8", "memory": "512Mi"}})
        );
    }
}

#[test]
fn each_resource_is_decided_by_itself() {
    assert_eq!(
        sized(Needs { cpu: Some(4.0), ..Needs::default() }, &[], template()),
        json!({"requests": {"cpu": "4000m", "memory": "3Gi"}, "limits": {"cpu": "8", "memory": "6Gi"}})
    );
}

#[test]
fn a_template_s_limit_is_raised_to_a_larger_request() {
    let resources = sized(Needs { cpu: Some(16.0), ..Needs::default() }, &[], template());
    assert_eq!(resources["requests"]["cpu"], "16000m");
    assert_eq!(resources["limits"]["cpu"], "16000m");
}

#[test]
fn limit_factors_multiply_the_winning_request() {
    let factors =
        ["kubernetes.taskmanager.cpu.limit-factor=2", "kubernetes.taskmanager.memory.limit-factor=1.5"];
    let resources = sized(Needs::default(), &[OPTIONS, &factors[..]].concat(), template());
    assert_eq!(resources["limits"], json!({"cpu": "4000m", "memory": "3072Mi"}));
}

#[test]
fn gpus_follow_the_same_order() {
    let gpus = |gpu: Option<u32>, options: &[&str]| {
        let resources =
            sized(Needs { gpu, ..Needs::default() }, options, json!({"limits": {"nvidia.com/gpu": "3"}}));
        resources["limits"]["nvidia.com/gpu"].clone()
    };
    assert_eq!(gpus(None, &[]), "3");
    assert_eq!(gpus(None, &["external-resource.gpu.amount=2"]), "2");
    assert_eq!(gpus(Some(1), &["external-resource.gpu.amount=2"]), "1");
}

#[test]
fn an_init_container_gets_all_but_the_devices() {
    let options = ["external-resource.gpu.amount=1", "taskmanager.disk.size=4 GiB"];
    let resources = typed(sized(Needs::default(), &options, json!({})));
    assert_eq!(
        json!(without_devices(&resources)),
        json!({
            "requests": {"cpu": "1000m", "memory": "1024Mi", "ephemeral-storage": "4096Mi"},
            "limits": {"memory": "1024Mi", "ephemeral-storage": "4096Mi"},
        })
    );
}

fn under(range: Value) -> Fit {
    let mut item = json!({"type": "Container"});
    item.as_object_mut().unwrap().extend(range.as_object().unwrap().clone());
    Fit { ranges: vec![typed(json!({"spec": {"limits": [item]}}))], limits: Limits::Roomy, ..Fit::default() }
}

fn sizes(requests: [&str; 2], limits: [&str; 2]) -> Value {
    json!({"requests": {"cpu": requests[0], "memory": requests[1]}, "limits": {"cpu": limits[0], "memory": limits[1]}})
}

#[test]
fn defaults_move_into_a_limit_range() {
    for (range, expected) in [
        (json!({}), sizes(["1000m", "1024Mi"], ["2000m", "1024Mi"])),
        (json!({"max": {"cpu": "700m", "memory": "500M"}}), sizes(["700m", "476Mi"], ["700m", "476Mi"])),
        (json!({"min": {"cpu": "3", "memory": "2Gi"}}), sizes(["3000m", "2048Mi"], ["3000m", "2048Mi"])),
        (json!({"maxLimitRequestRatio": {"cpu": "1.5"}}), sizes(["1000m", "1024Mi"], ["1500m", "1024Mi"])),
    ] {
        assert_eq!(fitted(Needs::default(), &[], json!({}), &under(range.clone())), expected, "{range}");
    }
}

#[test]
fn what_the_user_chose_is_never_lowered() {
    let fit = under(json!({"max": {"cpu": "1", "memory": "1Gi"}}));
    assert_eq!(
        fitted(Needs::default(), OPTIONS, json!({}), &fit),
        sizes(["2000m", "2048Mi"], ["2000m", "2048Mi"])
    );
    assert_eq!(fitted(Needs::default(), &[], template(), &fit), template());
}

#[test]
fn a_job_manager_in_a_queue_requests_only_what_the_namespace_demands() {
    let sized = |fit: Fit| {
        json!(job_manager(&Config::default(), None, &Pod::default(), &Fit { is_queued: true, ..fit }))
    };
    assert_eq!(sized(under(json!({}))), sizes(["0m", "0Mi"], ["500m", "512Mi"]));
    let strict = under(json!({"min": {"memory": "64Mi"}, "maxLimitRequestRatio": {"cpu": "3"}}));
    assert_eq!(sized(strict), sizes(["100m", "64Mi"], ["300m", "512Mi"]));
}
