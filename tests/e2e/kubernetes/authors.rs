//! What an author of resources can do, and what the operator's installer can bound.

use serde_json::{Value, json};

use crate::place::GATE;
use crate::support::{User, eventually, unused_address};

const HELLO: &str = "job: {stages: {a: {run: echo hello}}}";

fn become_author(user: &User) {
    user.place.kubectl("create rolebinding author --role=launcher-operator-author --user=author");
    user.write("../conf/config.yaml", user.place.config_as("author"));
}

fn held() -> String {
    format!("{{job: {{stages: {{a: {{run: '{GATE}'}}}}}}}}")
}

#[test]
fn jobs_past_the_limit_wait_in_order_and_an_author_cancels_one_and_keeps_its_log() {
    let user = User::with_operator(json!({"grants": {"limits": {"runningJobs": 1, "taskManagers": 2}}}));
    become_author(&user);
    user.apply_job("a-first", &held());
    user.await_log("a-first", "begun");
    user.apply_job("b-second", &held());
    user.apply_job("c-third", &format!("{{{HELLO}}}"));
    user.apply_job("greedy", "{job: {config: {taskmanager.count: 3}, stages: {a: {run: echo a}}}}");

    assert_eq!(user.await_condition("ljob/greedy", "Ended")["state"], "REFUSED");
    user.launcher("status greedy --follow").exits(1).says("limits.taskManagers");
    user.await_condition("ljob/c-third", "Queued");
    assert!(user.status("c-third")["reason"].as_str().unwrap().contains("it waits its turn"));
    assert_eq!(user.launcher("list -o json").exits(0).json().as_array().unwrap().len(), 4);
    let follower = user.start("status c-third --follow");

    user.launcher("cancel a-first").exits(0);
    assert_eq!(user.await_condition("ljob/a-first", "Ended")["state"], "CANCELED");
    user.launcher("logs a-first").exits(0).prints("[a 0] begun\n");
    user.await_log("b-second", "begun");
    assert_eq!(user.resource_status("ljob/c-third")["state"], "PENDING");
    // A job that has lost its resource still takes its turn.
    user.place.kubectl("delete ljob b-second --cascade=orphan");
    user.apply_job("d-fourth", &format!("{{{HELLO}}}"));
    std::thread::sleep(std::time::Duration::from_secs(4));
    assert_eq!(user.resource_status("ljob/c-third")["state"], "PENDING");
    user.place.kubectl("delete job b-second");
    user.launcher("delete d-fourth").exits(0);
    follower.wait().exits(0);
}

#[test]
fn under_argo_cd_the_operator_makes_its_lease_and_an_expired_resource_stays() {
    let user = User::with_operator(json!({"grants": {"labels": ["team"]}}));
    user.stop_operator();
    user.place.kubectl("delete lease launcher-operator");
    let metadata = json!({"name": "j", "labels": {"team": "data", "app": "web"}, "annotations": {"argocd.argoproj.io/tracking-id": "any"}});
    let spec = json!({"ttlSecondsAfterFinished": 1, "job": {"stages": {"a": {"run": GATE}}}});
    user.place.create(&json!({"apiVersion": "launcher.dev/v1alpha1", "kind": "LauncherJob", "metadata": metadata, "spec": spec}));
    assert_eq!(user.status("j")["reason"], "waiting for the operator");

    user.place.kubectl("scale deployment/launcher-operator --replicas=1");
    user.await_log("j", "begun");
    let labels = user.place.pods("j", "taskmanager")[0]["metadata"]["labels"].take();
    assert_eq!((&labels["team"], &labels["app"]), (&json!("data"), &Value::Null));
    user.place.open_gates("j");
    let ended = user.await_condition("ljob/j", "Complete");
    user.place.kubectl("wait job/j --for=delete --timeout=60s");
    assert_eq!(user.resource_status("ljob/j"), ended);
}

#[test]
fn a_schedule_runs_now_and_for_past_days() {
    let user = User::with_operator(json!({}));
    become_author(&user);
    let job = "{params: {day: none}, stages: {a: {run: echo $day}}}";
    let spec = format!(
        "{{schedule: '0 2 1 * *', concurrencyPolicy: Forbid, timeParams: {{day: '%F'}}, jobTemplate: {{spec: {{job: {job}}}}}}}"
    );
    user.try_apply("ScheduledLauncherJob", "monthly", &spec).exits(0);
    user.await_condition("sljob/monthly", "Accepted");
    // The second time finds the runs of the first.
    for _ in 0..2 {
        user.launcher("trigger monthly --from 2024-01-15 --to 2024-03-01").exits(0);
    }
    user.launcher("trigger monthly").exits(0);
    let runs = user.place.kubectl("get ljob -o name --sort-by=.spec.params.day");
    let days: Vec<_> =
        runs.lines().map(|run| user.await_condition(run, "Complete")["output"].take()).collect();
    assert_eq!((&days[..2], days.len()), (&[json!("2024-02-01\n"), json!("2024-03-01\n")][..], 3));
}

/// These need the lab's shared folder, and its route to the pods.
mod lab {
    use super::*;
    use crate::lab::{names, shared_volume};
    use crate::place::given;
    use crate::support::Running;

    #[test]
    fn deleting_a_resource_leaves_no_staged_output() {
        let user = User::new();
        let volume = shared_volume(&user);
        let template: Value = serde_json::from_slice(&std::fs::read(user.path("pod.yaml")).unwrap()).unwrap();
        user.install_operator(json!({"jobPodTemplate": template}));
        let script = format!("echo row; [ $LAUNCHER_TASK = 0 ] || {{ {GATE}; }}");
        let stage = json!({"parallelism": 2, "run": script, "write": volume.path().join("out")});
        user.apply_job("j", &json!({"job": {"stages": {"a": stage}}}).to_string());
        user.await_status("j", |status| status["stages"][0]["tasks"]["finished"] == 1);
        assert_eq!(names(volume.path()).len(), 1);

        user.place.kubectl("delete ljob j");
        user.place.await_released("j");
        assert_eq!(names(volume.path()), [""; 0]);
    }

    #[test]
    fn prometheus_scrapes_the_operator_and_a_job() {
        let user = User::with_operator(json!({"config": {"metrics.port": "9249"}}));
        user.apply_job("j", &held());
        user.await_log("j", "begun");
        let namespace = &user.place.namespace;
        let relabel = json!([
            {"action": "keep", "source_labels": ["__meta_kubernetes_pod_annotation_prometheus_io_scrape"], "regex": "true"},
            {"target_label": "__address__", "separator": ":",
             "source_labels": ["__meta_kubernetes_pod_ip", "__meta_kubernetes_pod_annotation_prometheus_io_port"]},
        ]);
        let pods = json!({"role": "pod", "kubeconfig_file": given("KUBECONFIG"), "namespaces": {"names": [namespace]}});
        let scrape = json!({"job_name": "pods", "scrape_interval": "1s", "kubernetes_sd_configs": [pods], "relabel_configs": relabel});
        user.write("prometheus.yml", json!({"scrape_configs": [scrape]}).to_string());
        let address = unused_address("127.0.0.1");
        let mut command = user.command_of("prometheus");
        command.arg(format!("--web.listen-address={address}"));
        let _prometheus = Running::new(command);

        let running = format!(r#"launcher_operator_jobs{{namespace="{namespace}",state="RUNNING"}} == 1"#);
        for query in
            [running.as_str(), "sum(up) == 2", r#"count({__name__=~"launcher_.*",instance=~".*:9249"})"#]
        {
            let ask = format!(
                "curl -s --noproxy '*' http://{address}/api/v1/query --data-urlencode 'query={query}'"
            );
            eventually(query, || user.script(&[], &ask).stdout().contains("\"value\"").then_some(()));
        }
    }
}
