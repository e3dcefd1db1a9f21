//! Tests that fill or disturb the cluster, one at a time.

use serde_json::json;

use crate::lab;
use crate::place::ENDLESS;
use crate::support::{User, eventually};

#[test]
fn a_preempted_task_manager_is_replaced_and_costs_no_retry() {
    // With its JobManager this takes 29 of the 32 GiB.
    let user = User::with_job(
        r#"
config: {taskmanager: {count: 4, memory.process.size: 7g}}
stages:
  a: {parallelism: 4, retries: 0, run: 'until [ -e "$gate" ]; do sleep 0.2; done; echo $LAUNCHER_TASK'}
params: {gate: null}"#,
    );
    let run = user.start(&format!("run --id j job.yaml --gate {}", user.path("open").display()));
    user.await_status("j", |status| status["stages"][0]["tasks"]["running"] == 4);
    user.write("urgent.yaml", "stages: {a: {run: echo first}}");
    let urgent = "run -Dyarn.application.queue=urgent -Dtaskmanager.memory.process.size=7g urgent.yaml";
    user.launcher(urgent).exits(0).prints("first\n");
    user.write("open", "");
    run.wait().exits(0).prints("0\n1\n2\n3\n").says("YARN preempted it");
}

#[test]
fn a_job_that_gets_no_room_says_why_and_gives_up() {
    let user = User::with_job(ENDLESS);
    let sizes = "-Djobmanager.memory.process.size=7g -Dtaskmanager.memory.process.size=7g";
    user.launcher(&format!("run -d --id hog {sizes} -Dtaskmanager.count=3 -p 3 job.yaml")).exits(0);
    user.await_status("hog", |status| status["stages"][0]["tasks"]["running"] == 3);
    let run = |id: &str, size: &str| {
        user.start(&format!("run --id {id} -Dslot.request.timeout=15s -D{size}=7g job.yaml"))
    };
    let worker = run("worker", "taskmanager.memory.process.size");
    worker.await_output("stage a RUNNING");
    let master = run("master", "jobmanager.memory.process.size");
    master.await_output("waiting for the JobManager: application_");
    worker
        .wait()
        .exits(1)
        .says("YARN has not granted a container of 7168 MiB and 1 core; the queue root.default has room for");
    master
        .wait()
        .exits(1)
        .says("did not start within `slot.request.timeout` (15 s)")
        .says("is in the queue root.default: ");
    ["worker", "master"].iter().for_each(|id| user.place.await_released(id));
}

#[test]
fn a_resource_manager_that_forgets_a_job_fails_it_and_keeps_an_ended_one_findable() {
    let user = User::with_job(ENDLESS);
    user.write("short.yaml", "stages: {a: {run: 'true'}}");
    user.launcher("run --id ended short.yaml").exits(0);
    let ended = user.place.application_id("ended");
    user.launcher("run -d --id j job.yaml").exits(0);
    user.await_log("j", "begun");
    lab::control("stop rm1");
    lab::control("start rm1");
    eventually("both nodes", || {
        let metrics = lab::rest("GET", "metrics", "");
        (metrics.code == Some(0) && metrics.json()["clusterMetrics"]["activeNodes"] == 2).then_some(())
    });
    user.launcher("status j --follow").exits(1).says("YARN no longer knows application_");
    assert!(!lab::names_in(&user.place.run_folder("j")).contains(&"runtime".into()));
    assert_eq!(user.status(&ended)["id"], "ended");
}

/// Only the whole suite runs what takes long.
mod slow {
    use super::*;

    #[test]
    fn a_node_label_places_the_whole_job() {
        let user = User::with_job("stages: {a: {parallelism: 2, run: echo $NM_PORT}}");
        let node = lab::rest("GET", "nodes", "").exits(0).json()["nodes"]["node"][0]["id"]
            .as_str()
            .unwrap()
            .to_owned();
        let labels = json!({"nodeLabelInfo": [{"name": "fast"}]}).to_string();
        lab::rest("POST", "add-node-labels", &labels).exits(0);
        lab::rest("POST", &format!("nodes/{node}/replace-labels?labels=fast"), "").exits(0);
        let labelled = user.launcher("run --id j -Dyarn.application.node-label=fast job.yaml");
        let plain = user.launcher("run job.yaml");
        lab::rest("POST", &format!("nodes/{node}/replace-labels"), "").exits(0);
        let port = node.split_once(':').unwrap().1;
        labelled.exits(0).prints(&format!("{port}\n{port}\n"));
        assert!(!plain.exits(0).stdout().contains(port));
        assert_eq!(user.place.application("j")["amNodeLabelExpression"], "fast");
    }

    #[test]
    fn a_job_outlasts_a_restart_of_the_name_node() {
        let user = User::with_job(
            r#"
params: {gate: null}
stages:
  a: {run: 'echo begun >&2; until [ -e "$gate" ]; do sleep 0.2; done; echo kept'}"#,
        );
        let run = user.start(&format!("run --id j job.yaml --gate {}", user.path("open").display()));
        user.await_log("j", "begun");
        lab::control("stop namenode");
        user.launcher("status j").exits(3).says("cannot reach HDFS");
        user.write("open", "");
        lab::control("start namenode");
        run.wait().exits(0).prints("kept\n");
        user.place.await_released("j");
    }
}
