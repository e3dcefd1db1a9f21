//! The charts and the manifests, used as the manual says.

use std::process::Command;

use serde_json::json;

use crate::helm::{OPERATOR_PODS, REPOSITORY};
use crate::place::{GATE, given};
use crate::support::{Running, User, eventually};

const EVERY_KIND: &str = "all,configmaps,secrets,serviceaccounts,roles,rolebindings,leases";

fn run_the_example(user: &User) {
    user.place.kubectl(&format!("apply -f {REPOSITORY}/manifests/examples"));
    let status = user.await_condition("ljob/wordcount", "Complete");
    assert_eq!(status["output"], "and 2\nthe 4\ntide 2\n");
    assert!(user.await_condition("sljob/nightly", "Accepted")["nextScheduleTime"].is_string());
}

#[test]
fn the_manifests_apply_twice_and_run_the_examples() {
    let user = User::new();
    user.install_definitions();
    // Kustomize takes only a relative path.
    let mut copy = Command::new("cp");
    copy.arg("-r").arg(format!("{REPOSITORY}/manifests")).arg(user.path("base"));
    Running::new(copy).wait().exits(0);
    let image = given("IMAGE");
    let (name, tag) = image.rsplit_once(':').unwrap();
    let overlay = json!({"namespace": user.place.namespace, "resources": ["../base"],
        "images": [{"name": "launcher", "newName": name, "newTag": tag}]});
    user.write("overlay/kustomization.yaml", overlay.to_string());
    for _ in 0..2 {
        user.place.kubectl("apply -k overlay");
    }
    user.await_operator();
    run_the_example(&user);

    // An author can follow a job, but cannot go round the operator.
    user.place.kubectl("create rolebinding author --role=launcher-author --user=author");
    user.write("../conf/config.yaml", user.place.config_as("author"));
    user.launcher("logs wordcount").exits(0).prints("and 2\nthe 4\ntide 2\n");
    user.launcher("status wordcount").exits(0);
    user.write("job.yaml", "stages: {a: {run: 'true'}}");
    user.launcher("run job.yaml").exits(3).says("the right to create jobs");

    user.place.kubectl("delete -k overlay");
    assert_eq!(user.resource_status("ljob/wordcount")["state"], "FINISHED");
}

#[test]
fn the_charts_pass_their_values_on_and_refuse_a_misspelt_option() {
    let user = User::new();
    let digest = format!("sha256:{}", "0".repeat(64));
    let render = |chart: &str, mut values: serde_json::Value| {
        values["image"] = json!({"repository": "ours", "tag": "1", "digest": digest});
        user.write("values.json", values.to_string());
        user.helm(&format!("template one {REPOSITORY}/charts/{chart} -f values.json"))
    };
    let monitored = render("launcher-operator", json!({"serviceMonitor": {"enabled": true}}));
    monitored.exits(0).shows("kind: ServiceMonitor");
    for (chart, mut values) in
        [("launcher-operator", json!({})), ("launcher-job", json!({"job": "stages: {}"}))]
    {
        values["serviceAccountAnnotations"] = json!({"role": "reader"});
        values["podSecurityContext"] = json!({"runAsUser": 4242});
        values["flinkConfig"] = json!({"state.backend.type": "rocksdb"});
        values["config"] = json!({"taskmanager": {"count": 2}, "containerized.master.env.NAME": "value"});
        let rendered = render(chart, values.clone()).exits(0);
        rendered.shows(&format!("ours:1@{digest}")).shows("reader").shows("4242").shows("rocksdb");
        values["config"] = json!({"taskmanager": {"cuont": 2}});
        render(chart, values).exits(1).says("unknown option `taskmanager.cuont`");
    }
}

#[test]
fn the_job_chart_runs_a_job_with_no_operator_and_an_uninstall_removes_it() {
    let user = User::new();
    user.place.enforce_restricted();
    let values = |greeting: &str| {
        json!({"job": "params: {greeting: null}\nfiles: [bin]\nstages: {a: {retries: 0, read: in/*, run: bin/greet}}",
            "files": {"bin/greet": "#!/bin/sh\n[ -n \"$greeting\" ] && echo \"$greeting $(cat)\"\n", "in/a": "world\n"},
            "params": {"greeting": greeting}})
    };
    let outcome = |condition: &str| {
        let submitter = "-l app.kubernetes.io/instance=one";
        user.place.kubectl(&format!("wait job {submitter} --for=condition={condition} --timeout=120s"));
        let job = user.place.kubectl(&format!("get job {submitter} -o name"));
        user.place.kubectl(&format!("logs {job}"))
    };
    user.release("one", "launcher-job", values("$(HOME) $$ \"hello\"")).exits(0);
    assert!(outcome("Complete").contains("$(HOME) $$ \"hello\" world\n"));
    user.release("one", "launcher-job", values("")).exits(0);
    assert!(outcome("Failed").contains("exited with code 1"));
    user.release("one", "launcher-job", json!({"jobs": {}})).exits(1).says("'jobs' not allowed");
    let mut detached = values("hi");
    detached["detached"] = true.into();
    user.release("one", "launcher-job", detached).exits(0);
    let submitted = outcome("Complete");
    let id = submitted.lines().find_map(|line| line.split_once("with JobID ")).unwrap().1;
    user.launcher(&format!("logs {id} --follow")).exits(0).prints("hi world\n");
    user.helm("uninstall one").exits(0);
    user.place.await_empty();
}

/// These own the cluster's CRDs, so they run alone.
mod lab {
    use super::*;

    #[test]
    fn the_operator_chart_installs_upgrades_in_mid_job_and_uninstalls_without_a_trace() {
        let (admin, team) = (User::new(), User::new());
        assert!(!given("LAB").is_empty());
        admin.place.kubectl(&format!("delete --ignore-not-found -f {REPOSITORY}/manifests/crds.yaml"));
        let everything = || {
            let outside = admin.place.kubectl("get crds,clusterroles,clusterrolebindings -o name");
            let inside = [&admin, &team].map(|user| user.place.kubectl(&format!("get {EVERY_KIND} -o name")));
            (outside, inside)
        };
        [&admin, &team].iter().for_each(|user| user.place.enforce_restricted());
        let before = everything();

        admin
            .release("launcher", "launcher-operator", json!({"namespaces": ["absent-yet"], "replica": 2}))
            .exits(1)
            .says("'replica' not allowed");
        let namespaces = [&admin.place.namespace, &team.place.namespace];
        admin.release("launcher", "launcher-operator", json!({"namespaces": namespaces})).exits(0);
        admin.await_operator();
        run_the_example(&admin);
        for (role, verb, answer) in
            [("edit", "create", "yes"), ("view", "list", "yes"), ("view", "create", "no")]
        {
            team.place.try_kubectl(&format!("create rolebinding {role} --clusterrole={role} --user={role}"));
            let question = format!("auth can-i {verb} launcherjobs --as={role}");
            eventually(&question, || {
                (team.place.try_kubectl(&question).stdout().trim() == answer).then_some(())
            });
        }
        team.place.kubectl("delete rolebinding edit view");
        team.apply_job(
            "held",
            &format!("{{job: {{stages: {{a: {{run: '{GATE}; echo $LAUNCHER_ATTEMPT'}}}}}}}}"),
        );
        team.await_log("held", "begun");

        let first = admin.place.kubectl(&format!("get pods -o name {OPERATOR_PODS}"));
        let wider = json!({"allNamespaces": true, "crds": {"keep": false}, "grants": {"secrets": ["any"]}});
        admin.release("launcher", "launcher-operator", wider).exits(0);
        admin.await_operator();
        admin.place.kubectl(&format!("wait {first} --for=delete --timeout=60s"));
        team.place.open_gates("held");
        assert_eq!(team.await_condition("ljob/held", "Complete")["output"], "0\n");

        admin.helm("uninstall launcher").exits(0);
        eventually("all to be as it began", || (everything() == before).then_some(()));
    }
}
